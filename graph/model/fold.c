/* Constant folding, on the same kernels that would otherwise run the node. */
#include "ir.h"

static const char *data_of(const struct value *value, struct scope *scope)
{
    return value ? blob_data(value->blob, scope) + value->offset : NULL;
}

static void run_once(const opd_op *op, const void *const *inputs, void *output,
                     opd_context *context)
{
    opd_plan *plan = NULL;
    must(opd_plan_create(op, &plan));
    opd_status status = opd_plan_execute(plan, NULL, inputs, (void *[OPD_MAX_SLOTS]){output});
    status = status ? status : opd_context_synchronize(context);
    opd_plan_destroy(plan);
    must(status);
}

struct folding {
    struct scope scope;
    const struct node *node;
    char *result;
};

static void compute(void *arg)
{
    struct folding *f = arg;
    const struct node *node = f->node;
    const opd_op_info *info = find_op(f->scope.context, node->op);
    const opd_desc result = quantized(&node->outputs[0]->desc, &node->output_quantization);
    const void *inputs[OPD_MAX_SLOTS] = {NULL};
    opd_op *op = scope_op(&f->scope, node->op);
    bind_node(op, info, node);
    must(opd_op_set_tensor(op, info->outputs[0]->name, &result));
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = data_of(node->inputs[i], &f->scope);
    run_once(op, inputs, f->result, f->scope.context);
}

/* A reshape is a concatenation of one piece. */
static void copy_pieces(void *arg)
{
    struct folding *f = arg;
    const struct node *node = f->node;
    opd_op *op = scope_op(&f->scope, "reorder");
    for (int64_t i = 0, start = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        opd_desc piece = shape_compact(&input->desc, OPD_ROW_MAJOR);
        const ptrdiff_t offset =
            node->kind == CONCAT ? concat_piece(&piece, &node->outputs[0]->desc, node->axis, start)
                                 : 0;
        start += input->desc.dims[node->axis];
        must(opd_op_set_tensor(op, "input", &input->desc));
        must(opd_op_set_tensor(op, "output", &piece));
        run_once(op, (const void *[]){data_of(input, &f->scope)}, f->result + offset,
                 f->scope.context);
    }
}

static bool fold_view(const struct node *node)
{
    const struct value *input = node->inputs[0];
    struct value *output = node->outputs[0];
    opd_desc view = output->desc;
    if (!input)
        return false;
    if (node->kind == REMAP)
        output->offset = view_remap(&view, &input->desc, node->remap);
    else if (node->kind != RESHAPE || !view_reshape(&view, &input->desc))
        return false;
    output->desc = view;
    output->blob = input->blob;
    output->offset += input->offset;
    return true;
}

bool fold(struct graph *g, const struct node *node)
{
    bool constant = node->kind != OUTPUT && node->output_count == 1, per_shape = false;
    for (int i = 0; i < node->input_count; i++) {
        constant &= !node->inputs[i] || is_constant(node->inputs[i]);
        per_shape |= node->inputs[i] && node->inputs[i]->per_shape;
    }
    struct value *output = node->outputs[0];
    output->per_shape = constant && per_shape;
    if (!constant)
        return false;
    if (fold_view(node))
        return true;
    const size_t bytes = shape_bytes(&output->desc);
    if (bytes > g->fold_budget)
        return false;
    g->fold_budget -= bytes;

    void *result = NULL;
    output->blob = constant_new(g, &output->desc, &result)->blob;
    struct folding folding = {{.context = g->scope->context}, node, result};
    const opd_status status = attempt(node->kind == COMPUTE ? compute : copy_pieces, &folding);
    scope_release(&folding.scope);
    must(status);
    return true;
}
