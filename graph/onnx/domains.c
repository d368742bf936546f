/* Which importer or operator a node's domain and type name. */
#include "importer.h"

#include <ctype.h>
#include <string.h>

static const struct importer *find_in(const struct importer *const *families, const char *type)
{
    for (; *families; families++)
        for (const struct importer *importer = *families; importer->name; importer++)
            if (*importer->name == *type && strcmp(importer->name, type) == 0)
                return importer;
    return NULL;
}

const struct importer *standard_importer(const char *type)
{
    static const struct importer *const families[] = {window_importers,
                                                      sequence_importers,
                                                      place_importers,
                                                      move_importers,
                                                      loss_importers,
                                                      signal_importers,
                                                      elementwise_importers,
                                                      norm_importers,
                                                      linear_importers,
                                                      shape_importers,
                                                      slice_importers,
                                                      range_importers,
                                                      resize_importers,
                                                      quantize_importers,
                                                      logic_importers,
                                                      reduce_importers,
                                                      index_importers,
                                                      search_importers,
                                                      sample_importers,
                                                      recurrent_importers,
                                                      einsum_importers,
                                                      attention_importers,
                                                      control_importers,
                                                      random_importers,
                                                      integer_product_importers,
                                                      NULL};
    return find_in(families, type);
}

/* com.microsoft has its own QuantizeLinear and DequantizeLinear, which mean what ONNX's do. */
static const struct importer *microsoft_importer(const char *type)
{
    static const struct importer *const families[] = {
        microsoft_importers, fused_attention_importers, fused_importers, block_importers, NULL};
    const bool is_shared =
        strcmp(type, "QuantizeLinear") == 0 || strcmp(type, "DequantizeLinear") == 0;
    return is_shared ? standard_importer(type) : find_in(families, type);
}

/* Whether two names are the same but for letter case and underscores. */
static bool is_spelling_of(const char *ours, const char *theirs)
{
    for (;; ours++, theirs++) {
        ours += strspn(ours, "_");
        theirs += strspn(theirs, "_");
        if (!*ours || tolower((unsigned char)*ours) != tolower((unsigned char)*theirs))
            return !*ours && !*theirs;
    }
}

/* The first operator to declare such nodes, with plugins before the standard operators. Or else the
 * first with a like name and no domain, or NULL. */
static const opd_op_info *claimant(const opd_context *context, const char *domain, const char *type)
{
    const opd_op_info *const *ops = opd_context_describe(context)->ops, *found = NULL;
    int i = count_pointers(ops);
    while (i-- > 0 && is_plugins(ops[i])) { /* The standard operators are the first in the list. */
        const opd_op_info *op = ops[i];
        if ((op->onnx_type ? strcmp(op->onnx_type, type) == 0
                           : is_spelling_of(own_name(op), type)) &&
            (op->onnx_domain ? strcmp(domain_name(op->onnx_domain), domain) == 0
                             : !found || !found->onnx_domain))
            found = op;
    }
    for (; i >= 0 && strcmp(domain, "opdock") == 0 && !(found && found->onnx_domain); i--)
        found = is_spelling_of(own_name(ops[i]), type) ? ops[i] : found;
    return found;
}

const char *objection(struct scope *scope, const opd_op_info *op, const struct source_node *node)
{
    for (size_t i = 0; i < node->attribute_count; i++) {
        const char *name = node->attributes[i].name, *kind = impossible_kind(&node->attributes[i]);
        if (kind || !declared_attr(op, name))
            return scope_print(scope, "it takes no %s%sattribute '%.60s'", or_empty(kind),
                               kind ? " " : "", printable(name).text);
    }
    return node->input_count ? NULL : "it needs an input";
}

/* Whether an importer can take a node back from a plugin after the model is cut into stages. */
static bool can_step_in(const struct importer *importer)
{
    return importer && importer->lower && !importer->search &&
           (importer->kind == PLAIN_NODE || importer->kind == SHAPE_NODE);
}

bool find_importer(struct scope *scope, struct source_node *node, bool has_function)
{
    const char *domain = node->domain, *type = node->type;
    const bool is_onnx = is_standard(domain);
    const struct importer *ours = is_onnx                                ? standard_importer(type)
                                  : strcmp(domain, "com.microsoft") == 0 ? microsoft_importer(type)
                                                                         : NULL;
    node->importer = ours = is_onnx && !ours ? unary_importer(scope, type) : ours;
    node->is_random =
        is_onnx && (strncmp(type, "Random", 6) == 0 || strcmp(type, "Bernoulli") == 0 ||
                    strcmp(type, "Multinomial") == 0);
    const opd_op_info *op = node->op = claimant(scope->context, domain, type);
    if (!op)
        return is_onnx && ours;
    const bool is_other_opset = node->opset < op->onnx_first_opset ||
                                (op->onnx_last_opset && node->opset > op->onnx_last_opset);
    const char *why_not =
        is_onnx && !op->onnx_domain ? "its schema does not set onnx_domain = \"ai.onnx\""
        : is_onnx && is_other_opset ? "the model's opset is outside its schema's range"
        : ours || has_function      ? objection(scope, op, node)
                                    : NULL;
    if (why_not) {
        node->remark = passed_over(scope, node, why_not);
        return is_onnx && ours;
    }
    if (is_plugins(op))
        node->remark = scope_print(scope, "%s is run by %s's operator %s%s", type, op->backend,
                                   own_name(op), ours ? ", in place of opdock's" : "");
    node->fallback = can_step_in(ours) && is_supported(node) ? ours : NULL;
    node->importer = &foreign_importer;
    node->is_random |= op->is_random;
    return op->onnx_domain;
}
