/* Which importer or operator a node's domain and type name. */
#include "importer.h"

#include <ctype.h>
#include <string.h>

bool is_standard(const char *domain)
{
    return !*or_empty(domain) || strcmp(domain, "ai.onnx") == 0;
}

const char *domain_name(const char *domain)
{
    return is_standard(domain) ? "ai.onnx" : domain;
}

int64_t opset_among(Onnx__OperatorSetIdProto *const *imports, size_t count, int64_t otherwise)
{
    for (size_t i = count; i-- > 0;)
        if (is_standard(imports[i]->domain))
            return imports[i]->version;
    return otherwise;
}

static const struct importer *find_in(const struct importer *family, const char *type)
{
    while (family->name && strcmp(family->name, type) != 0)
        family++;
    return family->name ? family : NULL;
}

const struct importer *standard_importer(const char *type)
{
    static const struct importer *const families[] = {
        window_importers,  elementwise_importers, norm_importers,           linear_importers,
        shape_importers,   slice_importers,       resize_importers,         quantize_importers,
        logic_importers,   reduce_importers,      index_importers,          search_importers,
        sample_importers,  recurrent_importers,   einsum_importers,         attention_importers,
        control_importers, random_importers,      integer_product_importers};
    const struct importer *found = NULL;
    for (size_t i = 0; !found && i < COUNT(families); i++)
        found = find_in(families[i], type);
    return found;
}

/* That domain also has the two conversions, for types that ONNX's once lacked. */
static const struct importer *microsoft_importer(const char *type)
{
    const bool is_shared =
        strcmp(type, "QuantizeLinear") == 0 || strcmp(type, "DequantizeLinear") == 0;
    return is_shared ? standard_importer(type) : find_in(microsoft_importers, type);
}

/* Whatever the letter case and underscores. */
static bool is_spelling_of(const char *ours, const char *theirs)
{
    for (;; ours++, theirs++) {
        ours += strspn(ours, "_");
        theirs += strspn(theirs, "_");
        if (!*ours || tolower((unsigned char)*ours) != tolower((unsigned char)*theirs))
            return !*ours && !*theirs;
    }
}

static bool answers_to(const opd_op_info *op, const char *domain, const char *type)
{
    return (op->onnx_domain ? strcmp(domain_name(op->onnx_domain), domain_name(domain)) == 0
                            : !is_standard(domain)) &&
           (op->onnx_type ? strcmp(op->onnx_type, type) == 0 : is_spelling_of(op->name, type));
}

bool find_importer(const opd_context *context, struct source_node *node)
{
    const char *domain = node->proto->domain, *type = or_empty(node->proto->op_type);
    node->importer = is_standard(domain) ? standard_importer(type) : NULL;
    if (node->importer)
        return true;
    for (const opd_op_info *const *op = opd_context_describe(context)->ops; *op; op++)
        if (answers_to(*op, domain, type) &&
            (!node->op || ((*op)->onnx_domain && !node->op->onnx_domain)))
            node->op = *op;
    if (node->op)
        node->importer = &foreign_importer;
    else if (strcmp(or_empty(domain), "com.microsoft") == 0)
        node->importer = microsoft_importer(type);
    return node->op && node->op->onnx_domain;
}
