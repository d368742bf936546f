/* Sequences. A session runs their operators between its networks, as session/sequences.c does. But
 * where the builder sees what a sequence is made from, its readers take those tensors instead. */
#include "../../importer.h"

#include <inttypes.h>

static struct value *needs_session(struct site *s)
{
    (void)s;
    decline("it works on a sequence, so the model needs a session");
}

static struct size position_among(const struct site *s, struct size count)
{
    const struct size position = size_of(s, 0, 0);
    if (is_less(position, minus(0, count)) || !is_less(position, count))
        refuse("there is no position %" PRId64 " in a sequence of %" PRId64, position.now,
               count.now);
    return is_less(position, 0) ? plus(position, count) : position;
}

/* ---- On SplitToSequence's inputs, which start at `first` ---- */

struct pieces {
    int axis;
    struct size count, size; /* The size is that of all but the last, unless they are listed. */
    struct size_list listed;
};

static struct pieces pieces_of(const struct site *s, int first)
{
    const struct shape *shape = &s->in[first]->shape;
    struct pieces p = {.axis = axis_in(int_attr(s, "axis", 0), shape->rank)};
    struct size total = SIZE(0);
    if (!s->in[first + 1] || !s->in[first + 1]->shape.rank) {
        p.size = size_of(s, first + 1, 1);
        if (is_less(p.size, 1))
            refuse("its split is %" PRId64 ", but must be positive", p.size.now);
        p.size = least(p.size, OPD_MAX_ELEMENTS);
        p.count = over(plus(shape->dims[p.axis], minus(p.size, 1)), p.size);
        return p;
    }
    p.listed = sizes_of(s, first + 1, NULL);
    p.count = SIZE(p.listed.count);
    bool fit = true;
    for (int64_t i = 0; i < p.listed.count && fit; i++) {
        fit = !is_less(p.listed.at[i], 0) &&
              !is_less(minus(shape->dims[p.axis], total), p.listed.at[i]);
        total = plus(total, p.listed.at[i]);
    }
    if (!fit || !is_equal(total, shape->dims[p.axis]))
        refuse("its split does not add up to axis %d of %s", p.axis, shape_text(shape).text);
    return p;
}

static struct value *split_length(struct site *s)
{
    return scalar_of(s->g, OPD_S64, pieces_of(s, 0).count);
}

static struct value *split_at(struct site *s)
{
    struct value *x = s->in[1];
    const struct pieces p = pieces_of(s, 1);
    const struct size position = position_among(s, p.count);
    if (!s->in[2] && !int_attr(s, "keepdims", 1))
        return gather(s->g, x, scalar_of(s->g, OPD_S64, position), p.axis);
    struct size start = times(position, p.size);
    for (int64_t i = 0; p.listed.given && i < pinned(position); i++)
        start = plus(start, p.listed.at[i]);
    return slice(s->g, x, p.axis, start, 1,
                 p.listed.given ? p.listed.at[pinned(position)]
                                : least(p.size, minus(x->shape.dims[p.axis], start)));
}

/* ---- On a sequence's items ---- */

static struct value *item_count(struct site *s)
{
    return scalar_of(s->g, OPD_S64, SIZE(s->input_count));
}

static struct value *item_at(struct site *s)
{
    return s->in[1 + pinned(position_among(s, SIZE(s->input_count - 1)))];
}

static struct value *item_concat(struct site *s)
{
    const bool stacks = int_attr(s, "new_axis", 0);
    if (!has_attr(s, "axis"))
        refuse("it needs the attribute axis");
    const int axis = axis_in(int_attr(s, "axis", 0), s->in[0]->shape.rank + stacks);
    for (int i = 0; stacks && i < s->input_count; i++) {
        need_rank(s->in[i], s->in[0]->shape.rank - (i > 0), s->in[0]->shape.rank - (i > 0));
        s->in[i] = with_axis(s->g, s->in[i], axis);
    }
    return concat(s->g, s->in, s->input_count, axis);
}

/* ---- An optional value is there unless its input is omitted ---- */

static struct value *has_element(struct site *s)
{
    return constant_scalar(s->g, OPD_BOOL, s->in[0] != NULL);
}

static struct value *element(struct site *s)
{
    if (!s->in[0])
        decline("an optional value that is empty is not supported");
    return s->in[0];
}

#define SPLIT "axis keepdims"
#define CONCAT "axis new_axis"
#define STAGE(name, least, most, attrs, operation)                           \
    {                                                                        \
        name, needs_session, least, most, attrs, .kind = SEQUENCE_NODE,      \
                                                 .on_sequences = (operation) \
    }

const struct importer
    split_at_importer = {"SequenceAt", split_at, 2, 3, SPLIT, .fixed_inputs = 1 | 1 << 2},
    split_length_importer = {"SequenceLength",       split_length,      1, 2, SPLIT,
                             .fixed_inputs = 1 << 1, .kind = SHAPE_NODE},
    item_at_importer = {"SequenceAt", item_at, 1, ANY_NUMBER, .fixed_inputs = 1},
    item_count_importer = {"SequenceLength", item_count, 0, ANY_NUMBER, .kind = SHAPE_NODE},
    item_concat_importer = {"ConcatFromSequence", item_concat, 1, ANY_NUMBER, .attrs = CONCAT},
    map_length_importer = STAGE("SequenceMap", 1, ANY_NUMBER, "", SEQUENCE_LENGTH),
    map_element_importer = STAGE("SequenceMap", 2, 2, "", SEQUENCE_AT),
    sequence_presence_importer = STAGE("OptionalHasElement", 1, 1, "", SEQUENCE_IS_THERE),
    sequence_copy_importer = STAGE("Identity", 1, 1, "type", SEQUENCE_COPY);

const struct importer sequence_importers[] = {
    STAGE("SequenceEmpty", 0, 0, "dtype", SEQUENCE_MAKE),
    STAGE("SequenceConstruct", 1, ANY_NUMBER, "", SEQUENCE_MAKE),
    STAGE("SequenceInsert", 2, 3, "", SEQUENCE_INSERT),
    STAGE("SequenceErase", 1, 2, "", SEQUENCE_ERASE),
    STAGE("SplitToSequence", 1, 2, SPLIT, SEQUENCE_SPLIT),
    STAGE("SequenceAt", 2, 2, "", SEQUENCE_AT),
    STAGE("SequenceLength", 1, 1, "", SEQUENCE_LENGTH),
    STAGE("ConcatFromSequence", 1, 1, CONCAT, SEQUENCE_CONCAT),
    {"OptionalHasElement", has_element, 0, 1, .kind = SHAPE_NODE},
    {"OptionalGetElement", element, 1, .most_inputs = 1},
    {"Optional", element, 0, 1, .attrs = "type"},
    {0}};
