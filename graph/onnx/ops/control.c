/* If and Loop inside one network: the branch that is taken, and the loop unrolled. Also the
 * nodes that the builder puts around the Loop that a Scan becomes. */
#include "../../model/program.h"
#include "../importer.h"

#include <string.h>

static bool holds(struct graph *g, struct value *condition)
{
    need_type(condition, OPD_BOOL);
    if (!is_equal(element_count(&condition->shape), 1))
        refuse("its condition is %s, but must be one bool", shape_text(&condition->shape).text);
    if (!settle(g, condition))
        decline("its condition cannot be worked out beforehand, so the model needs a session");
    return constant_int(condition, 0);
}

static struct value *branch(struct site *s)
{
    struct value **results = import_body(s, s->node->bodies[!holds(s->g, s->in[0])], NULL);
    memcpy(s->out, results, (size_t)s->output_count * sizeof(void *));
    return s->out[0];
}

static void need_room(struct graph *g, const struct source *body, int64_t iterations)
{
    const int64_t nodes = (int64_t)body->node_count + 1;
    if (iterations > g->unroll_budget / nodes)
        decline("it is too long to unroll, so the model needs a session");
}

static struct value *unroll(struct site *s)
{
    struct graph *g = s->g;
    const struct source *body = s->node->bodies[0];
    const int carried = (int)s->node->own_inputs - LOOP_CARRIED;
    const int64_t count = pinned(size_of(s, LOOP_COUNT, INT64_MAX));
    const int number_rank = number_shape(s->node).rank;
    struct list *scans = NEW(g->scope, struct list, s->output_count);
    struct value **state = s->in;
    state[LOOP_CONDITION] =
        state[LOOP_CONDITION] ? state[LOOP_CONDITION] : constant_scalar(g, OPD_BOOL, 1);
    bool goes_on = holds(g, state[LOOP_CONDITION]);
    if (goes_on && never_breaks(s->node))
        need_room(g, body, count);
    for (int64_t number = 0; goes_on && number < count; number++) {
        need_room(g, body, 1);
        g->unroll_budget -= (int64_t)body->node_count + 1;
        state[LOOP_COUNT] =
            align_at(g, constant_scalar(g, OPD_S64, (double)number), number_rank, 0);
        struct value **results = import_body(s, body, state);
        memcpy(state + LOOP_CONDITION, results, (size_t)(1 + carried) * sizeof(void *));
        for (int i = carried; i < s->output_count; i++)
            list_push(&scans[i], g->scope, with_axis(g, results[1 + i], 0));
        goes_on = never_breaks(s->node) || holds(g, results[0]);
    }
    for (int i = 0; i < s->output_count; i++) {
        const struct shape empty =
            shape_of_desc((const opd_desc[]){empty_scan(s->node, (size_t)i)});
        s->out[i] = i < carried      ? state[LOOP_CARRIED + i]
                    : scans[i].count ? concat(g, list_items(&scans[i]), scans[i].count, 0)
                                     : filled(g, &empty, 0);
    }
    return s->out[0];
}

/* ---- Scan. Each of these has an `axis`, and may `reverse` it. ---- */

static int scanned_axis(const struct site *s)
{
    return axis_in(int_attr(s, "axis", 0), s->in[0]->shape.rank);
}

/* Its second input is the length of the earlier ones. */
static struct value *scan_length(struct site *s)
{
    const struct size length = s->in[0]->shape.dims[scanned_axis(s)];
    if (!is_equal(size_of(s, 1, 0), s->in[1] ? length : SIZE(0)))
        refuse("its scanned inputs differ in length");
    return scalar_of(s->g, OPD_S64, length);
}

static struct value *scan_element(struct site *s)
{
    struct value *place = s->in[1];
    if (int_attr(s, "reverse", 0))
        place = binary(s->g, "sub", constant_scalar(s->g, OPD_S64, -1), place);
    return gather(s->g, s->in[0], place, scanned_axis(s));
}

static struct value *scan_result(struct site *s)
{
    const int axis = scanned_axis(s);
    int order[OPD_MAX_RANK];
    for (int i = 0; i < OPD_MAX_RANK; i++)
        order[i] = i == axis ? 0 : i + (i < axis);
    return permute(s->g, int_attr(s, "reverse", 0) ? reverse(s->g, s->in[0], 0) : s->in[0], order);
}

const struct importer scan_length_importer = {"Scan",
                                              scan_length,
                                              1,
                                              2,
                                              "axis reverse",
                                              .fixed_inputs = 1 << 1,
                                              .kind = SHAPE_NODE},
                      scan_element_importer = {"Scan", scan_element, 2, 2, .attrs = "axis reverse"},
                      scan_result_importer = {"Scan", scan_result, 1, 1, .attrs = "axis reverse"};

const struct importer control_importers[] = {
    {"Scan", unroll, 1, ANY_NUMBER,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .kind = MAP_NODE},
    {"SequenceMap", unroll, 1, ANY_NUMBER, "body", "sequences", .kind = MAP_NODE},
    {"If", branch, 1, 1, "then_branch else_branch", .fixed_inputs = 1, .kind = IF_NODE},
    {"Loop", unroll, LOOP_CARRIED, ANY_NUMBER, "body", .fixed_inputs = 3, .kind = LOOP_NODE},
    {0}};
