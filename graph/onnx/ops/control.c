/* If and Loop inside one network: the branch that is taken, and the loop unrolled. */
#include "../../model/program.h"
#include "../importer.h"

#include <string.h>
#include <sys/param.h>

static bool holds(const struct value *condition)
{
    need_type(condition, OPD_BOOL);
    if (opd_element_count(&condition->desc) != 1)
        refuse("its condition is %s, but must be one bool", shape_text(&condition->desc).text);
    if (!is_constant(condition))
        decline("its condition cannot be worked out beforehand, so the model needs a session");
    return constant_int(condition, 0);
}

static struct value *branch(struct site *s)
{
    struct value **results = import_body(s, s->node->bodies[!holds(s->in[0])], NULL);
    memcpy(s->out, results, (size_t)s->output_count * sizeof(void *));
    return s->out[0];
}

/* A Loop with no condition as an input ignores the one that its body gives. */
bool never_breaks(const struct source_node *node)
{
    const struct source *body = node->bodies[0];
    const struct symbol *condition = body->outputs[0];
    while (condition->producer && strcmp(condition->producer->importer->name, "Identity") == 0)
        condition = condition->producer->inputs[0];
    while (condition->outer && condition != node->inputs[LOOP_CONDITION])
        condition = condition->outer;
    const struct value *known = &condition->constant;
    return !node->inputs[LOOP_CONDITION] || condition == body->formals.items[LOOP_CONDITION] ||
           condition == node->inputs[LOOP_CONDITION] ||
           (is_number(known) && known->desc.dtype == OPD_BOOL && constant_int(known, 0));
}

/* A scalar, unless the body asks for a list of one. */
opd_desc number_shape(const struct source_node *node)
{
    const Onnx__TensorShapeProto *shape =
        tensor_type(node->bodies[0]->graph->input[LOOP_COUNT])->shape;
    return shape_of(OPD_S64, shape && shape->n_dim == 1, (const int64_t[]){1});
}

/* A size that the body leaves open is 0. */
opd_desc empty_scan(const struct source_node *node, size_t index)
{
    const Onnx__TypeProto__Tensor *type = tensor_type(node->bodies[0]->graph->output[1 + index]);
    const Onnx__TensorShapeProto *shape = type->shape;
    const opd_dtype dtype = dtype_of(type->elem_type);
    int64_t dims[OPD_MAX_RANK] = {0}, rank = 1;
    for (; shape && (size_t)rank <= shape->n_dim && rank < OPD_MAX_RANK; rank++)
        dims[rank] = MAX(declared_size(shape->dim[rank - 1]), 0);
    return shape_of(dtype && !is_half(dtype) ? dtype : OPD_F32, rank, dims);
}

static void need_room(struct graph *g, const struct source *body, int64_t iterations)
{
    const int64_t nodes = (int64_t)body->node_count + 1;
    if (iterations > g->unroll_budget / nodes) {
        g->unroll_budget = -1;
        decline("it is too long to unroll, so the model needs a session");
    }
}

static struct value *unroll(struct site *s)
{
    struct graph *g = s->g;
    const struct source *body = s->node->bodies[0];
    const int carried = (int)s->node->own_inputs - LOOP_CARRIED;
    const int64_t count = integer_of(s, LOOP_COUNT, INT64_MAX);
    const opd_desc shape = number_shape(s->node);
    struct list *scans = NEW(g->scope, struct list, s->output_count);
    struct value **state = s->in;
    state[LOOP_CONDITION] =
        state[LOOP_CONDITION] ? state[LOOP_CONDITION] : constant_scalar(g, OPD_BOOL, 1);
    bool goes_on = holds(state[LOOP_CONDITION]);
    if (goes_on && never_breaks(s->node))
        need_room(g, body, count);
    for (int64_t number = 0; goes_on && number < count; number++) {
        need_room(g, body, 1);
        g->unroll_budget -= (int64_t)body->node_count + 1;
        state[LOOP_COUNT] =
            reshape(g, constant_scalar(g, OPD_S64, (double)number), shape.rank, shape.dims);
        struct value **results = import_body(s, body, state);
        memcpy(state + LOOP_CONDITION, results, (size_t)(1 + carried) * sizeof(void *));
        for (int i = carried; i < s->output_count; i++)
            list_push(&scans[i], g->scope, with_axis(g, results[1 + i], 0));
        goes_on = never_breaks(s->node) || holds(results[0]);
    }
    for (int i = 0; i < s->output_count; i++) {
        const opd_desc empty = empty_scan(s->node, (size_t)i);
        s->out[i] = i < carried      ? state[LOOP_CARRIED + i]
                    : scans[i].count ? concat(g, list_items(&scans[i]), scans[i].count, 0)
                                     : filled(g, &empty, 0);
    }
    return s->out[0];
}

const struct importer control_importers[] = {
    {"If", branch, 1, 1, "then_branch else_branch", .fixed_inputs = 1, .kind = IF_NODE},
    {"Loop", unroll, LOOP_CARRIED, ANY_NUMBER, "body", .fixed_inputs = 3, .kind = LOOP_NODE},
    {0}};
