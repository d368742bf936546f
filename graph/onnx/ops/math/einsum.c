/* Einsum, as matrix products from left to right. An axis of size 1 is dropped at the start and put
 * back at the end, which is all that broadcasting takes. */
#include "../../importer.h"

#include <string.h>

/* The letters in the order of their codes, and then the axes of an ellipsis, its last one last. */
enum { LETTERS = 52, LABELS = LETTERS + OPD_MAX_RANK };

struct term {
    struct value *value;
    int rank, labels[OPD_MAX_RANK];
};

struct equation {
    struct graph *g;
    const char *text;
    struct size sizes[LABELS];
    int uses[LABELS];
};

static uint64_t labels_of(const struct term *term)
{
    uint64_t labels = 0;
    for (int i = 0; i < term->rank; i++)
        labels |= UINT64_C(1) << term->labels[i];
    return labels;
}

static void add_label(const struct equation *e, struct term *term, int label)
{
    if (term->rank == OPD_MAX_RANK)
        decline("the equation '%.100s' takes over %d axes", e->text, OPD_MAX_RANK);
    term->labels[term->rank++] = label;
}

/* Reads up to a comma, an arrow or the end. An input's ellipsis takes the axes that its letters
 * leave. */
static struct term read_term(const struct equation *e, const char **at, struct value *value,
                             int ellipsis)
{
    struct term term = {.value = value};
    const char *end = *at + strcspn(*at, ",-");
    for (const char *c = *at; value && c < end; c++)
        ellipsis -= *c != ' ' && *c != '.';
    for (; *at < end; ++*at) {
        const char c = **at;
        if (strncmp(*at, "...", 3) == 0 && ellipsis >= 0) {
            for (int i = LABELS - ellipsis; i < LABELS; i++)
                add_label(e, &term, i);
            ellipsis = -1;
            *at += 2;
        } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
            add_label(e, &term, c < 'a' ? c - 'A' : c - 'a' + LETTERS / 2);
        } else if (c != ' ') {
            refuse("the equation '%.100s' is not valid, or does not suit the inputs", e->text);
        }
    }
    if (value && term.rank != value->shape.rank)
        refuse("the equation '%.100s' has %d axes for an input of %s", e->text, term.rank,
               shape_text(&value->shape).text);
    return term;
}

static void note_sizes(struct equation *e, const struct term *term)
{
    for (int i = 0; i < term->rank; i++) {
        const struct size size = term->value->shape.dims[i];
        struct size *both = &e->sizes[term->labels[i]];
        if (!broadcast_size(e->uses[term->labels[i]] ? *both : size, size, both))
            refuse("in the equation '%.100s', axis %d of %s differs from another of its label",
                   e->text, i, shape_text(&term->value->shape).text);
        e->uses[term->labels[i]]++;
    }
}

/* Without an arrow, the result has the ellipsis, and then the letters that are used once. */
static struct term read_result(const struct equation *e, const char *at)
{
    int ellipsis = 0;
    while (ellipsis < OPD_MAX_RANK && e->uses[LABELS - 1 - ellipsis])
        ellipsis++;
    struct term result = {0};
    if (strncmp(at, "->", 2) == 0) {
        at += 2;
        result = read_term(e, &at, NULL, ellipsis);
    } else {
        for (int i = LETTERS; i < LABELS + LETTERS; i++)
            if (i < LABELS ? e->uses[i] : e->uses[i - LABELS] == 1)
                add_label(e, &result, i % LABELS);
    }
    bool is_valid = !*at && __builtin_popcountll(labels_of(&result)) == result.rank;
    for (int i = 0; i < result.rank; i++)
        is_valid &= e->uses[result.labels[i]] > 0;
    if (!is_valid)
        refuse("the equation '%.100s' is not valid, or does not suit the inputs", e->text);
    return result;
}

/* Keeps the axes that have a bit in `axes`. The others have the size 1. */
static struct term keep_axes(struct graph *g, const struct term *term, unsigned axes)
{
    struct term kept = {0};
    struct size dims[OPD_MAX_RANK];
    for (int i = 0; i < term->rank; i++)
        if (axes >> i & 1) {
            dims[kept.rank] = term->value->shape.dims[i];
            kept.labels[kept.rank++] = term->labels[i];
        }
    kept.value = reshape(g, term->value, kept.rank, dims);
    return kept;
}

/* Two axes with one label go last, and become one by a step of their size and 1. */
static struct term take_diagonal(struct graph *g, const struct term *term, int first, int second)
{
    struct term result = {0};
    int order[OPD_MAX_RANK];
    for (int i = 0; i < term->rank; i++)
        if (i != first && i != second) {
            order[result.rank] = i;
            result.labels[result.rank++] = term->labels[i];
        }
    order[result.rank] = first;
    order[result.rank + 1] = second;
    struct value *x = permute(g, term->value, order);
    struct shape merged = x->shape;
    const int64_t size = pinned(merged.dims[result.rank]);
    merged.dims[result.rank] = SIZE(size * size);
    result.value =
        slice(g, reshape(g, x, result.rank + 1, merged.dims), result.rank, 0, size + 1, size);
    result.labels[result.rank++] = term->labels[first];
    return result;
}

/* With each label once, no axis of size 1, and the sum over the labels that are not `needed`. */
static struct term simplify(struct graph *g, struct term term, uint64_t needed)
{
    unsigned axes = 0;
    for (int i = 0; i < term.rank; i++)
        axes |= (unsigned)!is_surely(term.value->shape.dims[i], 1) << i;
    term = keep_axes(g, &term, axes);
    for (int i = 0; i < term.rank; i++)
        for (int j = 0; j < i; j++)
            if (term.labels[i] == term.labels[j])
                return simplify(g, take_diagonal(g, &term, j, i), needed);
    axes = 0;
    for (int i = 0; i < term.rank; i++)
        axes |= (unsigned)(needed >> term.labels[i] & 1) << i;
    term.value = reduce(g, "sum", term.value, ((1U << term.rank) - 1) & ~axes);
    return keep_axes(g, &term, axes);
}

/* Three axes, each of the labels in one set. Those go in the order that `model` has them. */
static struct value *as_matrices(const struct equation *e, const struct term *term,
                                 const uint64_t sets[3], const struct term *const models[3])
{
    int order[OPD_MAX_RANK], next = 0;
    struct size dims[] = {SIZE(1), SIZE(1), SIZE(1)};
    for (int set = 0; set < 3; set++)
        for (int i = 0; i < models[set]->rank; i++)
            for (int axis = 0; axis < term->rank; axis++)
                if (term->labels[axis] == models[set]->labels[i] &&
                    sets[set] >> term->labels[axis] & 1) {
                    order[next++] = axis;
                    dims[set] = times(dims[set], e->sizes[term->labels[axis]]);
                }
    return reshape(e->g, permute(e->g, term->value, order), 3, dims);
}

static struct term contract(const struct equation *e, const struct term *a, const struct term *b,
                            uint64_t needed)
{
    const uint64_t shared = labels_of(a) & labels_of(b), batch = shared & needed,
                   depth = shared & ~needed;
    const uint64_t sets[] = {batch, labels_of(a) & ~shared, labels_of(b) & ~shared};
    struct value *left =
        as_matrices(e, a, (uint64_t[]){batch, sets[1], depth}, (const struct term *[]){a, a, a});
    struct value *right =
        as_matrices(e, b, (uint64_t[]){batch, depth, sets[2]}, (const struct term *[]){a, a, b});
    struct value *x = depth ? product(e->g, left, right) : binary(e->g, "mul", left, right);
    struct term result = {0};
    struct size dims[OPD_MAX_RANK];
    for (int set = 0; set < 3; set++) {
        const struct term *from = set < 2 ? a : b;
        for (int i = 0; i < from->rank; i++)
            if (sets[set] >> from->labels[i] & 1) {
                add_label(e, &result, from->labels[i]);
                dims[result.rank - 1] = e->sizes[from->labels[i]];
            }
    }
    result.value = reshape(e->g, x, result.rank, dims);
    return result;
}

static struct value *arrange(const struct equation *e, const struct term *term,
                             const struct term *result)
{
    int order[OPD_MAX_RANK], next = 0;
    struct size dims[OPD_MAX_RANK];
    for (int i = 0; i < result->rank; i++) {
        dims[i] = e->sizes[result->labels[i]];
        for (int axis = 0; axis < term->rank; axis++)
            if (term->labels[axis] == result->labels[i])
                order[next++] = axis;
    }
    return reshape(e->g, permute(e->g, term->value, order), result->rank, dims);
}

static struct value *einsum(struct site *s)
{
    struct equation e = {s->g, .text = text_attr(s, "equation", "")};

    struct term *terms = NEW(s->g->scope, struct term, s->input_count);
    const char *at = e.text;
    for (int i = 0; i < s->input_count; i++) {
        if (i && *at++ != ',')
            refuse("the equation '%.100s' has fewer terms than the %d inputs", e.text,
                   s->input_count);
        terms[i] = read_term(&e, &at, s->in[i], s->in[i]->shape.rank);
        note_sizes(&e, &terms[i]);
    }
    const struct term result = read_result(&e, at);
    uint64_t *later = NEW(s->g->scope, uint64_t, s->input_count); /* What is needed after each. */
    for (int i = s->input_count - 1; i >= 0; i--)
        later[i] =
            i == s->input_count - 1 ? labels_of(&result) : later[i + 1] | labels_of(&terms[i + 1]);
    struct term sum = simplify(s->g, terms[0], later[0]);
    for (int i = 1; i < s->input_count; i++) {
        const struct term next = simplify(s->g, terms[i], later[i] | labels_of(&sum));
        sum = simplify(s->g, sum, later[i] | labels_of(&next));
        sum = contract(&e, &sum, &next, later[i]);
    }
    return arrange(&e, &sum, &result);
}

const struct importer einsum_importers[] = {{"Einsum", einsum, 1, ANY_NUMBER, .attrs = "equation"},
                                            {0}};
