/* A node that names one of the context's operators, such as a plugin's. Its inputs and outputs go
 * by position, and its attributes by name. */
#include "../importer.h"

static void copy_attr(const struct site *s, struct node *node, const Onnx__AttributeProto *attr)
{
    const char *name = or_empty(attr->name);
    double *floats = NEW(s->g->scope, double, attr->n_floats);
    for (size_t i = 0; i < attr->n_floats; i++)
        floats[i] = attr->floats[i];
    if (attr->has_s || is_blank(attr))
        set_text(s->g, node, name, text_attr(s, name, ""));
    else if (attr->n_ints)
        set_ints(s->g, node, name, (int)attr->n_ints, attr->ints);
    else if (attr->n_floats)
        set_floats(s->g, node, name, (int)attr->n_floats, floats);
    else if (attr->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__FLOAT)
        set_float(s->g, node, name, attr->f);
    else
        set_int(s->g, node, name, int_attr(s, name, 0));
}

static bool is_asked_for(const struct site *s, const opd_op_info *info, int output)
{
    return output == 0 || !(info->outputs[output]->flags & OPD_SLOT_OPTIONAL) ||
           (output < s->output_count && *s->proto->output[output]);
}

/* Only the operator's schema knows the shapes, and a plan is the way to ask it. */
static void infer(const struct site *s, const opd_op_info *info, struct node *node,
                  opd_desc *results)
{
    opd_op *op = scope_op(s->g->scope, info->name);
    bind_node(op, info, node);
    for (int i = 0; i < node->output_count; i++)
        if (is_asked_for(s, info, i))
            must(opd_op_set_tensor(op, info->outputs[i]->name,
                                   &(opd_desc){sizeof(opd_desc), .rank = OPD_INFER_RANK}));
    opd_plan *plan = NULL;
    must(opd_plan_create(op, &plan));
    for (int i = 0; i < node->output_count; i++)
        if (is_asked_for(s, info, i))
            results[i] = *opd_plan_tensor(plan, info->outputs[i]->name);
    opd_plan_destroy(plan);
}

static struct value *lower(struct site *s)
{
    const opd_op_info *info = s->node->op;
    struct node *node = node_new(s->g, COMPUTE, OPD_MAX_SLOTS);
    node->op = info->name;
    node->foreign = true;
    for (int i = 0; i < s->input_count; i++)
        node->inputs[i] = s->in[i];
    for (size_t i = 0; i < s->proto->n_attribute; i++)
        copy_attr(s, node, s->proto->attribute[i]);
    while (info->outputs[node->output_count])
        node->output_count++;
    node->outputs = NEW(s->g->scope, struct value *, node->output_count);

    opd_desc *results = NEW(s->g->scope, opd_desc, node->output_count);
    infer(s, info, node, results);
    for (int i = 1; i < node->output_count; i++) {
        node->outputs[i] = results[i].size ? value_new(s->g, &results[i]) : NULL;
        if (i < s->output_count)
            s->out[i] = node->outputs[i];
    }
    return node_emit(s->g, node, &results[0]);
}

const struct importer foreign_importer = {"", lower, 1, .most_inputs = OPD_MAX_SLOTS};
