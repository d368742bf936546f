/* Runs a node on constants, with the same kernels that would run it in a network. */
#include "ir.h"

static const char *data_of(const struct value *value, struct scope *scope)
{
    return value ? blob_data(value->blob, scope) + value->offset : NULL;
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
    /* A plugin's schema or kernel may need to know that its inputs are constant. */
    opd_op *op = bind_node(&e->scope, node, OPD_ROW_MAJOR, node->foreign ? borrowed_weights : NULL,
                           &e->scope);
    must(opd_op_set_precision(op, OPD_F32)); /* It runs once, so bf16 would gain nothing. */
    for (int i = 0; !node->foreign && i < node->input_count; i++)
        inputs[i] = data_of(node->inputs[i], &e->scope);
    run_once(op, inputs, e->results, e->scope.context);
}

/* A reshape is a concatenation of one piece. */
static void copy_pieces(void *arg)
{
    struct evaluation *e = arg;
    const struct node *node = e->node;
    opd_op *op = scope_op(&e->scope, "opdock:reorder");
    for (int64_t i = 0, start = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        opd_desc piece = desc_compact(&input->desc, OPD_ROW_MAJOR);
        const ptrdiff_t offset =
            node->kind == CONCAT ? concat_piece(&piece, &node->outputs[0]->desc, node->axis, start)
                                 : 0;
        start += input->desc.dims[node->axis];
        must(opd_op_set_tensor(op, "input", &input->desc));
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
