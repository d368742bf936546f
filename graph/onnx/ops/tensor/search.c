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

#define SUPPRESSION "center_point_box=0|1"

static const struct importer nonzero_search = {"NonZero", find_nonzero, 1, .most_inputs = 1},
                             compress_search = {"Compress", find_kept, 2, 2, .attrs = "axis"},
                             box_search = {
                                 "NonMaxSuppression",          find_boxes, 2, 5, SUPPRESSION,
                                 .fixed_inputs = FROM_INPUT(2)};

#define AFTER(first) SEARCH_OUTPUTS, SEARCH_OUTPUTS, .search = &(first)

const struct importer search_importers[] = {
    {"NonZero", coordinates, AFTER(nonzero_search), .fixed_inputs = FROM_INPUT(SEARCH_COUNT)},
    {"Compress", compress, AFTER(compress_search), .attrs = "axis",
     .fixed_inputs = 1 << SEARCH_COUNT},
    {"NonMaxSuppression", found_part, AFTER(box_search), .attrs = SUPPRESSION,
     .fixed_inputs = 1 << SEARCH_COUNT},
    {0}};
