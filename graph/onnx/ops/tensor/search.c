/* Operators whose result has a length that depends on the values. Each is two nodes: a search with
 * room for the most that it can find, and one that needs the count and cuts the result to it. */
#include "../../importer.h"

static struct value *emit_search(struct site *s, struct node *node, const struct shape *found)
{
    const struct shape *count = SHAPE(OPD_S64, 1);
    const bool finds_nothing = is_empty(found);
    add_outputs(s->g, node, 1, &count);
    s->out[SEARCH_COUNT] = finds_nothing ? filled(s->g, count, 0) : node->outputs[1];
    return finds_nothing ? filled(s->g, found, 0) : node_emit(s->g, node, found);
}

static struct value *found_part(struct site *s)
{
    return slice(s->g, s->in[SEARCH_FOUND], 0, 0, 1, size_of(s, SEARCH_COUNT, 0));
}

static struct value *find_true(struct site *s, struct value *x)
{
    const struct shape found = shape_of(OPD_S64, 1, SIZES(element_count(&x->shape)));
    return emit_search(s, node_of(s->g, "nonzero", cast(s->g, x, OPD_BOOL)), &found);
}

/* Its third output is the input's shape. */
static struct value *find_nonzero(struct site *s)
{
    const struct shape *x = &s->in[0]->shape;
    s->out[SEARCH_EXTRA] = value_of_sizes(s->g, x->rank, x->dims);
    return find_true(s, s->in[0]);
}

static struct value *coordinates(struct site *s)
{
    struct graph *g = s->g;
    const struct size_list dims = sizes_of(s, SEARCH_EXTRA, NULL);
    const struct shape x = shape_of(OPD_S64, dims.count, dims.at);
    struct size strides[OPD_MAX_RANK];
    for (int i = 0; i < x.rank; i++)
        strides[i] = span(&x, i + 1, x.rank);
    struct value *divisors = with_axis(g, value_of_sizes(g, x.rank, strides), 1);
    if (x.rank == 1)
        return with_axis(g, found_part(s), 0);
    return binary(g, "mod", binary(g, "div", found_part(s), divisors),
                  with_axis(g, s->in[SEARCH_EXTRA], 1));
}

/* Its third output is the input. */
static struct value *find_kept(struct site *s)
{
    need_rank(s->in[1], 1, 1);
    s->out[SEARCH_EXTRA] = s->in[0];
    return find_true(s, s->in[1]);
}

static struct value *compress(struct site *s)
{
    struct value *x =
        has_attr(s, "axis") ? s->in[SEARCH_EXTRA] : flattened(s->g, s->in[SEARCH_EXTRA]);
    return gather(s->g, x, found_part(s), axis_in(int_attr(s, "axis", 0), x->shape.rank));
}

static struct value *corners_of_centred(struct graph *g, struct value *boxes)
{
    struct value *centres = slice(g, boxes, 2, 0, 1, 2),
                 *reach = with_scalar(g, "div", slice(g, boxes, 2, 2, 1, 2), 2);
    return concat(
        g, (struct value *[]){binary(g, "sub", centres, reach), binary(g, "add", centres, reach)},
        2, 2);
}

/* It has no use for a third output. */
static struct value *find_boxes(struct site *s)
{
    struct graph *g = s->g;
    struct value *boxes = s->in[0];
    const struct shape *scores = &s->in[1]->shape;
    need_rank(s->in[1], 3, 3);
    if (!is_equal_shape(&boxes->shape, SHAPE(0, scores->dims[0], scores->dims[2], 4)))
        refuse("the boxes are %s, but the scores %s", shape_text(&boxes->shape).text,
               shape_text(scores).text);
    const struct size limit = least(most(size_of(s, 2, 0), 0), scores->dims[2]);
    struct node *node = node_of(
        g, "suppress", int_attr(s, "center_point_box", 0) ? corners_of_centred(g, boxes) : boxes,
        s->in[1]);
    set_sizes(g, node, "limit", 1, &limit);
    set_float(g, node, "iou_threshold", number_of(s, 3, 0));
    if (s->in[4])
        set_float(g, node, "score_threshold", number_of(s, 4, 0));
    s->out[SEARCH_EXTRA] = constant_scalar(g, OPD_S64, 0);
    return emit_search(s, node, SHAPE(OPD_S64, times(span(scores, 0, 2), limit), 3));
}

/* ---- Unique. It sorts the slices along the axis, and finds where each run of equals starts. ----
 */

enum { RUN_STARTS, SORTED_ORDER, RUN_NUMBERS, UNIQUE_ROWS };

static struct value *unique_input(const struct site *s, struct value *x, int *axis)
{
    x = has_attr(s, "axis") ? x : flattened(s->g, x);
    *axis = axis_in(int_attr(s, "axis", 0), x->shape.rank);
    return x;
}

/* The places of a list's elements, from the smallest up. Equal ones keep their order. */
static struct value *sorted_order(struct graph *g, struct value *list)
{
    struct value *order = NULL;
    top_k(g, list, 0, list->shape.dims[0], true, &order);
    return order;
}

/* values[i] goes to places[i], which has each place once. */
static struct value *put_at(struct graph *g, struct value *values, struct value *places)
{
    return scatter(g, "replace", filled(g, &values->shape, 0), places, values);
}

/* What it finds has UNIQUE_ROWS, and its third output is the input. */
static struct value *find_unique(struct site *s)
{
    enum { WIDEST = 4096 };
    struct graph *g = s->g;
    int axis = 0;
    struct value *x = unique_input(s, s->out[SEARCH_EXTRA] = s->in[0], &axis);
    const struct size n = x->shape.dims[axis], outer = span(&x->shape, 0, axis),
                      inner = span(&x->shape, axis + 1, x->shape.rank);
    const int64_t width = pinned(times(outer, inner));
    if (width > WIDEST)
        decline("it takes slices of up to %d elements", WIDEST);
    if (is_equal(n, 0))
        return emit_search(s, node_of(g, "nonzero", x), SHAPE(OPD_S64, UNIQUE_ROWS, 0));
    x = x->shape.dtype == OPD_BOOL ? cast(g, x, OPD_U8) : x;
    x = RESHAPE_TO(g, permute(g, RESHAPE_TO(g, x, outer, n, inner), (const int[]){1, 0, 2}), n,
                   width);
    struct value *order = steps_of(g, n, 1);
    for (int64_t column = width - 1; column >= 0; column--)
        order = gather(
            g, order,
            sorted_order(g, gather(g, flattened(g, slice(g, x, 1, column, 1, 1)), order, 0)), 0);
    x = gather(g, x, order, 0);
    struct value *differs =
        compare(g, "unequal", slice(g, x, 0, 1, 1, minus(n, 1)), slice(g, x, 0, 0, 1, minus(n, 1)));
    struct value *starts =
        concat(g,
               (struct value *[]){filled(g, SHAPE(OPD_BOOL, 1), 1),
                                  flattened(g, reduce(g, "max", differs, 1 << 1))},
               2, 0);
    struct node *counting = node_of(g, "cumsum", cast(g, starts, OPD_S64));
    struct value *numbers = with_scalar(g, "sub", node_emit(g, counting, SHAPE(OPD_S64, n)), 1);
    struct value *rows[] = {[RUN_STARTS] = find_true(s, starts),
                            [SORTED_ORDER] = order,
                            [RUN_NUMBERS] = put_at(g, numbers, order)};
    return RESHAPE_TO(g, concat(g, rows, UNIQUE_ROWS, 0), UNIQUE_ROWS, n);
}

static struct value *unique(struct site *s)
{
    enum { FIRSTS = 1, NUMBERS, COUNTS };
    struct graph *g = s->g;
    int axis = 0;
    struct value *x = unique_input(s, s->in[SEARCH_EXTRA], &axis), *rows[UNIQUE_ROWS];
    const struct size runs = size_of(s, SEARCH_COUNT, 0);
    for (int i = 0; i < UNIQUE_ROWS; i++)
        rows[i] = flattened(g, slice(g, s->in[SEARCH_FOUND], 0, i, 1, 1));
    struct value *starts = slice(g, rows[RUN_STARTS], 0, 0, 1, runs);
    struct value *bounds =
        concat(g, (struct value *[]){starts, value_of_sizes(g, 1, x->shape.dims + axis)}, 2, 0);
    s->out[FIRSTS] = gather(g, rows[SORTED_ORDER], starts, 0);
    s->out[NUMBERS] = rows[RUN_NUMBERS];
    s->out[COUNTS] = binary(g, "sub", slice(g, bounds, 0, 1, 1, runs), starts);
    if (!int_attr(s, "sorted", 1) && !is_equal(runs, 0)) {
        struct value *order = sorted_order(g, s->out[FIRSTS]);
        s->out[FIRSTS] = gather(g, s->out[FIRSTS], order, 0);
        s->out[NUMBERS] = gather(g, put_at(g, steps_of(g, runs, 1), order), s->out[NUMBERS], 0);
        s->out[COUNTS] = gather(g, s->out[COUNTS], order, 0);
    }
    return gather(g, x, s->out[FIRSTS], axis);
}

#define SUPPRESSION "center_point_box=0|1"

static const struct importer nonzero_search = {"NonZero", find_nonzero, 1, .most_inputs = 1},
                             unique_search = {"Unique", find_unique, 1, 1, .attrs = "axis sorted"},
                             compress_search = {"Compress", find_kept, 2, 2, .attrs = "axis"},
                             box_search = {
                                 "NonMaxSuppression",          find_boxes, 2, 5, SUPPRESSION,
                                 .fixed_inputs = FROM_INPUT(2)};

#define AFTER(first) SEARCH_OUTPUTS, SEARCH_OUTPUTS, .search = &(first)

const struct importer search_importers[] = {
    {"NonZero", coordinates, AFTER(nonzero_search), .fixed_inputs = FROM_INPUT(SEARCH_COUNT)},
    {"Unique", unique, AFTER(unique_search), .attrs = "axis sorted",
     .fixed_inputs = 1 << SEARCH_COUNT},
    {"Compress", compress, AFTER(compress_search), .attrs = "axis",
     .fixed_inputs = 1 << SEARCH_COUNT},
    {"NonMaxSuppression", found_part, AFTER(box_search), .attrs = SUPPRESSION,
     .fixed_inputs = 1 << SEARCH_COUNT},
    {0}};
