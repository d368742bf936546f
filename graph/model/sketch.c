#include "sketch.h"

#include "frozen.h"

#include <opdock/ops.h>
#include <string.h>

struct question {
    struct graph *g;
    const struct node *node;
    uint64_t retyped;
    opd_dtype dtype;
    const opd_kernel_info *kernel;
    opd_layout layout; /* Of its images. */
    struct scope scope;
    struct sketch answer;
};

double typical_elements(const struct shape *shape)
{
    double elements = 1;
    for (int i = 0; i < shape->rank; i++)
        elements *= is_fixed(shape->dims[i])    ? (double)pinned(shape->dims[i])
                    : i == 0 && shape->rank > 3 ? 1
                                                : 64;
    return elements;
}

bool is_image(const struct value *value)
{
    bool has_pixels = false;
    for (int i = 2; value && i < value->shape.rank; i++)
        has_pixels |= !is_surely(value->shape.dims[i], 1);
    return has_pixels && !is_known(value) && !is_surely(value->shape.dims[1], 1);
}

/* One image, whose side shrinks as its channels grow, or 64 rows of anything else. */
static int64_t typical(const struct node *node, struct size size)
{
    enum { MOST = 64, LEAST = 8, SIDE_TIMES_CHANNELS = 4096 };
    const struct shape *first = &node->inputs[0]->shape;
    if (is_fixed(size) || first->rank < 4)
        return is_fixed(size) ? pinned(size) : MOST;
    if (is_surely(size, first->dims[0]))
        return 1;
    const int64_t channels = is_fixed(first->dims[1]) ? pinned(first->dims[1]) : 0;
    const int64_t side = channels ? SIDE_TIMES_CHANNELS / channels : MOST;
    return side > MOST ? MOST : side < LEAST ? LEAST : side;
}

static const struct attr *typical_attrs(struct question *q)
{
    struct attr *attrs = keep_attrs(&q->scope, q->node->attrs);
    for (struct attr *attr = attrs; attr; attr = attr->next) {
        if (attr->sizes && attr->bits_of)
            decline("no value is typical of %s", attr->name);
        attr->ints = attr->sizes ? NEW(&q->scope, int64_t, attr->count) : attr->ints;
        for (int i = 0; attr->sizes && i < attr->count; i++)
            attr->ints[i] = typical(q->node, attr->sizes[i]);
    }
    return attrs;
}

/* The schema infers the outputs' shapes. */
static opd_desc *typical_desc(struct question *q, int index)
{
    const struct value *value = operand(q->node, index);
    if (!value)
        return NULL;
    opd_desc desc = {sizeof desc, value->shape.dtype, is_image(value) ? q->layout : OPD_ANY,
                     .rank = value->shape.rank};
    for (int i = 0; i < desc.rank; i++)
        desc.dims[i] = typical(q->node, value->shape.dims[i]);
    desc = is_constant(value) ? desc_of(value) : quantized(&desc, &value->quantization);
    desc.dtype = q->retyped >> index & 1 ? q->dtype : desc.dtype;
    desc.rank = index < q->node->input_count ? desc.rank : OPD_INFER_RANK;
    return KEEP(&q->scope, desc);
}

static void release_blank(void *weights)
{
    opd_weights_release(weights);
}

/* A strided layer's residual has the sizes of its output, which are not the typical ones. */
static void fit_residual(struct question *q, struct binding *b)
{
    const opd_slot *slot =
        b->input_count > OPD_CONV_RESIDUAL ? input_slot(b->op, OPD_CONV_RESIDUAL) : NULL;
    opd_desc *residual = (opd_desc *)b->inputs[OPD_CONV_RESIDUAL], output = {.size = sizeof output};
    if (!slot || strcmp(slot->name, "residual") != 0 || !residual || b->weights[OPD_CONV_RESIDUAL])
        return;
    b->inputs[OPD_CONV_RESIDUAL] = NULL;
    must(opd_op_infer(bind_op(&q->scope, b), b->op->outputs[0]->name, &output));
    memcpy(residual->dims, output.dims, sizeof output.dims);
    b->inputs[OPD_CONV_RESIDUAL] = residual;
}

static opd_op *typical_op(struct question *q)
{
    const struct node *node = q->node;
    struct binding b = {op_of(q->scope.context, node), typical_attrs(q), NULL, node->input_count,
                        .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++) {
        if (!(b.inputs[i] = typical_desc(q, i)) || !is_constant(node->inputs[i]))
            continue;
        if (input_slot(b.op, i)->flags & OPD_SLOT_CONSTANT) {
            b.weights[i] = weights_of(q->g, node->inputs[i]);
        } else {
            must(opd_weights_create_blank(q->scope.context, b.inputs[i], &b.weights[i]));
            scope_own(&q->scope, b.weights[i], release_blank);
        }
    }
    for (int i = 0; i < node->output_count; i++)
        b.outputs[i] = typical_desc(q, node->input_count + i);
    fit_residual(q, &b);
    opd_op *op = bind_op(&q->scope, &b);
    must(opd_op_set_precision(op, precision_of(q->g, node)));
    return op;
}

static const opd_kernel_info *kernel_of(const opd_context *context, const opd_plan_info *plan)
{
    const opd_op_info *op = find_op(context, plan->op_info->backend, plan->op);
    for (const opd_kernel_info *const *at = op ? op->kernels : NULL; at && *at; at++)
        if (strcmp((*at)->backend, plan->backend) == 0 && strcmp((*at)->name, plan->kernel) == 0)
            return *at;
    return NULL;
}

static void ask(void *arg)
{
    struct question *q = arg;
    opd_op *op = typical_op(q);
    opd_plan *made = NULL;
    must(opd_op_set_backends(
        op, q->kernel ? scope_print(&q->scope, "%s:%s", q->kernel->backend, q->kernel->name)
                      : q->g->backends));
    must(opd_plan_create(op, &made));
    scope_own(&q->scope, made, release_plan);
    const opd_plan_info *plan = opd_plan_describe(made);
    q->answer.kernel = plan->is_reluctant ? NULL : kernel_of(q->scope.context, plan);
    for (const opd_step_info *const *step = plan->steps; *step; step++)
        q->answer.converts |=
            !(*step)->once && *(*step)->purpose && strcmp((*step)->op, "reorder") == 0;
    for (const opd_verdict *const *verdict = plan->verdicts; *verdict; verdict++)
        q->answer.cost += (*verdict)->outcome == OPD_CHOSEN ? (*verdict)->cost : 0;
    for (int i = 0, inputs = q->node->input_count; i < operand_count(q->node); i++) {
        if (!is_image(operand(q->node, i)))
            continue;
        const opd_desc *desc =
            opd_plan_tensor(made, i < inputs ? slot_name(&q->scope, plan->op_info, i)
                                             : plan->op_info->outputs[i - inputs]->name);
        q->answer.channels_last |= (uint64_t)(desc && is_channels_last(desc)) << i;
        q->answer.is_private |= desc && !has_host_strides(desc);
    }
}

static void describe(struct key *key, const struct question *q)
{
    const intptr_t asked[] = {(intptr_t)sketch_of, (intptr_t)q->retyped, q->dtype,
                              (intptr_t)q->kernel, q->layout};
    KEY_ADD(key, asked);
    key_add_operator(q->g, key, q->node);
    for (int i = 0; i < operand_count(q->node); i++) {
        const struct value *value = operand(q->node, i);
        const int64_t kind[] = {value ? value->shape.dtype : 0, value ? value->shape.rank : 0,
                                value && is_constant(value), value ? value->quantization.count : 0,
                                is_image(value)};
        KEY_ADD(key, kind);
        for (int axis = 0; axis < kind[1]; axis++)
            key_add(key, &(int64_t){typical(q->node, value->shape.dims[axis])}, sizeof(int64_t));
    }
}

/* A model's layers repeat, and each question is asked once. */
static struct sketch answer(struct question q)
{
    struct graph *g = q.g;
    q.scope.context = g->scope->context;
    struct key key = {.scope = g->scope};
    describe(&key, &q);
    const struct lru_key wanted = LRU_KEY(&key);
    const struct sketch *known = lru_find(g->trials, &wanted);
    if (!known) {
        const opd_status status = attempt(ask, &q);
        scope_release(&q.scope);
        if (status == OPD_OUT_OF_MEMORY)
            give_up(status);
        lru_add(g->trials, scope_array(g->scope, wanted.entry_bytes, 1), &wanted,
                KEEP(g->scope, q.answer), 0);
    }
    scope_free(g->scope, key.bytes);
    return known ? *known : q.answer;
}

struct sketch sketch_of(struct graph *g, const struct node *node, uint64_t retyped, opd_dtype dtype,
                        const opd_kernel_info *kernel)
{
    return answer((struct question){g, node, retyped, dtype, kernel, .layout = OPD_ANY});
}

struct sketch sketch_in(struct graph *g, const struct node *node, opd_layout layout)
{
    return answer((struct question){g, node, .layout = layout});
}
