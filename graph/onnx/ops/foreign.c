/* A node that one of the context's operators runs as it is, such as a plugin's. Its inputs and
 * outputs go by position, and its attributes by name. */
#include "../../model/trial.h"
#include "../importer.h"

const char *passed_over(struct scope *scope, const struct source_node *node, const char *why)
{
    return scope_print(scope, "%s is not run by %s's operator %s: %.500s", node->type,
                       node->op->backend, own_name(node->op), why);
}

void warn_once(struct derived *derived, struct scope *model, const struct source_node *node,
               const char *remark)
{
    if (list_has(&derived->warned_of, node->op))
        return;
    opd_context_warn(model->context, "node '%s': %s", printable(node->name).text, remark);
    list_push(&derived->warned_of, model, node->op);
}

/* The node, offered to its operator with f16 and bf16 inputs in their own types or as f32. */
struct offer {
    const struct site *site;
    bool in_own_types;
    struct node *node;
};

static struct value *input_for(const struct offer *offer, int input)
{
    const struct site *s = offer->site;
    const opd_slot *slot = input_slot(s->node->op, input);
    struct value *x =
        offer->in_own_types ? cast(s->g, s->in[input], type_in_file(s, input)) : s->in[input];
    if (!slot || !(slot->flags & OPD_SLOT_CONSTANT))
        return x;
    if (!settle(s->g, x))
        fixed(s, input); /* It declines, and says why. */
    /* The schema reads its values, so a view is copied. */
    return desc_of(x).layout == OPD_ROW_MAJOR
               ? x
               : node_emit(s->g, node_of(s->g, "reorder", x), &x->shape);
}

static bool is_asked_for(const struct site *s, int output)
{
    const uint32_t flags = s->node->op->outputs[output]->flags;
    return output == 0 || !(flags & OPD_SLOT_OPTIONAL) || names_output(s, output) ||
           (flags & OPD_SLOT_TRUE_SHAPE && is_asked_for(s, output - 1));
}

/* Making a plan asks the schema for the outputs' shapes, and shows that some kernel can run it. */
static void make_offer(void *arg)
{
    struct offer *offer = arg;
    const struct site *s = offer->site;
    const opd_op_info *info = s->node->op;
    struct node *node = offer->node = node_new(s->g, COMPUTE, s->input_count);
    node->op = own_name(info);
    node->foreign = info;
    node->is_random = s->node->is_random;
    node->attrs = s->node->attrs;
    node->remark = s->node->remark;
    node->output_count = count_pointers(info->outputs);
    node->outputs = NEW(s->g->scope, struct value *, node->output_count);
    for (int i = 0; i < s->input_count; i++)
        node->inputs[i] = s->in[i] ? input_for(offer, i) : NULL;
    for (int i = node->output_count; i < s->output_count; i++)
        if (is_wanted(s, i))
            refuse("it has no output number %d", i);

    for (int i = 0; i < node->output_count; i++)
        node->outputs[i] = is_asked_for(s, i) ? NEW(s->g->scope, struct value, 1) : NULL;
    infer_outputs(s->g, node);
}

static bool is_refusal(opd_status status)
{
    return status == OPD_DECLINED || status == OPD_INVALID_ARGUMENT;
}

static struct value *fall_back(struct site *s)
{
    s->g->remark = passed_over(s->g->scope, s->node, opd_last_error());
    warn_once(s->g->derived, s->g->model_scope, s->node, s->g->remark);
    check_arity(s->node, s->node->fallback);
    s->ours = s->node->fallback->ours;
    return s->node->fallback->lower(s);
}

/* Inputs go in the file's own types first if that rounds nothing. What has been computed in f32 is
 * only rounded for an operator that does not take f32. */
static struct value *lower(struct site *s)
{
    bool has_halves = false, would_round = false;
    for (int i = 0; i < s->input_count; i++)
        if (s->in[i] && is_half(type_in_file(s, i))) {
            has_halves = true;
            would_round |= !s->in[i]->half;
        }
    struct offer offer = {s, .in_own_types = !would_round};
    opd_status status = attempt(make_offer, &offer);
    offer.in_own_types = would_round;
    status = has_halves && is_refusal(status) ? attempt(make_offer, &offer) : status;
    if (is_refusal(status) && s->node->fallback)
        return fall_back(s);
    must(status);
    for (int i = 1; i < offer.node->output_count && i < s->output_count; i++)
        s->out[i] = offer.node->outputs[i];
    return node_emit(s->g, offer.node, &offer.node->outputs[0]->shape);
}

static struct value *cut(struct site *s)
{
    const struct size_list dims = sizes_of(s, 1, NULL);
    const struct shape shape = shape_of(OPD_U8, dims.count, dims.at);
    if (is_less(element_count(&s->in[0]->shape), element_count(&shape)))
        refuse("its kernel gave the shape %s, but had room for only %s", shape_text(&shape).text,
               shape_text(&s->in[0]->shape).text);
    struct value *all = flattened(s->g, s->in[0]);
    return reshape(s->g, slice(s->g, all, 0, 0, 1, element_count(&shape)), dims.count, dims.at);
}

const struct importer foreign_importer = {"", lower, 1, .most_inputs = OPD_MAX_SLOTS},
                      cut_importer = {"true shape", cut, 2, 2, .fixed_inputs = 1 << 1};
