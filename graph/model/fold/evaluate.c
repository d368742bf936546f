/* Runs a node on constants, with the same kernels that would run it in a network. */
#include "../ir.h"

static const char *data_of(const struct value *value, struct scope *scope)
{
    return value ? blob_data(value->blob, scope) + value->offset : NULL;
}

static const opd_desc *kept_desc(const struct value *value, struct scope *scope)
{
    return value ? scope_copy(scope, (const opd_desc[]){desc_of(value)}, sizeof(opd_desc)) : NULL;
}

static void run_once(const opd_op *op, const void *const *inputs, void *const *outputs,
                     opd_context *context)
{
    opd_plan *plan = NULL;
    must(opd_plan_create(op, &plan));
    opd_status status = opd_plan_execute(plan, NULL, inputs, outputs);
    status = status ? status : opd_context_synchronize(context);
    opd_plan_destroy(plan);
    must(status);
}

struct evaluation {
    struct scope scope;
    const struct node *node;
    void *const *results;
};

static void compute(void *arg)
{
    struct evaluation *e = arg;
    const struct node *node = e->node;
    const void *inputs[OPD_MAX_SLOTS] = {NULL};
    struct binding binding = {op_of(e->scope.context, node), node->attrs,
                              .input_count = node->input_count, .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = data_of(node->inputs[i], &e->scope);
        binding.inputs[i] = kept_desc(node->inputs[i], &e->scope);
        /* A plugin's schema or kernel may need to know that its inputs are constant. */
        if (node->foreign && node->inputs[i])
            binding.weights[i] = scope_weights(&e->scope, binding.inputs[i], inputs[i], OPD_BORROW);
    }
    for (int i = 0; i < node->output_count; i++)
        binding.outputs[i] = kept_desc(node->outputs[i], &e->scope);
    opd_op *op = bind_op(&e->scope, &binding);
    must(opd_op_set_precision(op, OPD_F32)); /* It runs once, so bf16 would gain nothing. */
    run_once(op, inputs, e->results, e->scope.context);
}

/* A reshape is a concatenation of one piece. */
static void copy_pieces(void *arg)
{
    struct evaluation *e = arg;
    const struct node *node = e->node;
    opd_op *op = scope_op(&e->scope, "opdock:reorder");
    const opd_desc whole = pinned_desc(&node->outputs[0]->shape);
    for (int64_t i = 0, start = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        opd_desc source = desc_of(input), piece = desc_compact(&source, OPD_ROW_MAJOR);
        const ptrdiff_t offset =
            node->kind == CONCAT ? view_piece(&piece, &whole, node->axis, start) : 0;
        start += source.dims[node->axis];
        opd_drop_quantization(&source); /* A copy moves integers, whatever they stand for. */
        must(opd_op_set_tensor(op, "input", &source));
        must(opd_op_set_tensor(op, "output", &piece));
        run_once(op, (const void *[]){data_of(input, &e->scope)},
                 (void *[]){(char *)*e->results + offset}, e->scope.context);
    }
}

void evaluate(opd_context *context, const struct node *node, void *const *results)
{
    struct evaluation evaluation = {{.context = context}, node, results};
    const opd_status status = attempt(node->kind == COMPUTE ? compute : copy_pieces, &evaluation);
    scope_release(&evaluation.scope);
    must(status);
}
