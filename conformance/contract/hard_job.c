/* Hard data for a whole job: for each operand, and for the two factors of a product together. */
#include "../chain.h"
#include "../text.h"
#include "hard_values.h"

#include <math.h>

struct hardening {
    struct job *job;
    const struct arithmetic *arithmetic;
    bool is_whole;          /* Every operand is to have whole numbers. */
    bool is_chain;          /* Its links are often left ordinary, or little would be judged. */
    struct tensor *unknown; /* Stands for the results of a chain's links. */
    const char *words;
};

static void store(struct hardening *h, const struct draft *d)
{
    for (struct operand *o = h->job->operands; o->slot; o++) {
        if (o->tensor != d->tensor)
            continue;
        draft_store(d);
        h->words =
            keep_text("%s\n  %s%s: %s", h->words, o->slot, o->role == CONSTANT ? " (constant)" : "",
                      *d->words ? d->words : "ordinary");
        return;
    }
}

/* One to four kinds of pattern, on top of each other. */
static void make_hard(struct draft *d)
{
    const size_t before = strlen(d->words);
    while (strlen(d->words) == before) {
        if (one_in(3))
            (one_in(5) ? make_whole : make_one_signed)(d);
        if (one_in(3))
            spread_magnitudes(d);
        if (one_in(3))
            add_zeros(d);
        if (one_in(4))
            (one_in(2) ? add_huge : add_nonfinite)(d);
    }
}

/* ---- Two factors that are hard together ---- */

/* Whether both are the same place in a sum. With groups, one factor has only some of the places. */
static bool meets(const struct draft *d, int64_t index, int64_t place, int64_t places)
{
    return draft_place(d, index, d->depth_axis) % places == place;
}

static int64_t shared_depth(const struct draft *a, const struct draft *b)
{
    const int64_t own = a->tensor->desc.dims[a->depth_axis],
                  other = b->tensor->desc.dims[b->depth_axis];
    return own < other ? own : other;
}

/* The partners are tiny for every result, for all but one, or for just one. */
static void pair_large_with_tiny(struct draft *large, struct draft *tiny)
{
    const int64_t depth = shared_depth(large, tiny), place = between(0, depth - 1);
    const int64_t odd = between(0, tiny->tensor->desc.dims[tiny->width_axis] - 1),
                  kind = between(0, 2);
    const double scale = draft_span(large, uniform(0.3, 1)), shrink = one_in(2) ? 0 : 1 / scale;
    for (int64_t i = 0; i < large->tensor->count; i++)
        large->values[i] *= meets(large, i, place, depth) ? scale : 1;
    for (int64_t i = 0; i < tiny->tensor->count; i++)
        if (meets(tiny, i, place, depth) &&
            (kind == 0 || (draft_place(tiny, i, tiny->width_axis) == odd) == (kind == 1)))
            tiny->values[i] *= shrink;
    draft_note(large, "one large channel");
    draft_note(tiny, "tiny or 0 where it meets that channel");
}

static void pair_inverse_scales(struct draft *a, struct draft *b)
{
    enum { PERIOD = 61 };
    const int64_t depth = shared_depth(a, b);
    double scales[PERIOD];
    for (int i = 0; i < PERIOD; i++)
        scales[i] = draft_span(a, uniform(-0.5, 0.5));
    for (int64_t i = 0; i < a->tensor->count; i++)
        a->values[i] *= scales[draft_place(a, i, a->depth_axis) % depth % PERIOD];
    for (int64_t i = 0; i < b->tensor->count; i++)
        b->values[i] /= scales[draft_place(b, i, b->depth_axis) % depth % PERIOD];
    draft_note(a, "magnitudes that vary by channel");
    draft_note(b, "the inverse magnitudes");
}

static void pair_one_hot_with_tiny(struct draft *hot, struct draft *tiny)
{
    make_one_hot(hot);
    if (one_in(2))
        add_zeros(hot);
    if (one_in(2))
        shrink_a_few(tiny);
}

/* As a spectrum and its filters are, or a mask and its neighbourhood. */
static void pair_one_signed(struct draft *a, struct draft *b)
{
    make_one_signed(a);
    make_one_signed(b);
    (one_in(2) ? add_zeros : spread_magnitudes)(a);
    if (one_in(2))
        add_zeros(b);
}

static void harden_factors(struct draft *data, struct draft *weights)
{
    static void (*const pairs[])(struct draft *, struct draft *) = {
        pair_large_with_tiny, pair_large_with_tiny, pair_inverse_scales, pair_one_hot_with_tiny,
        pair_one_signed};
    const int64_t kind = between(0, 11);
    const bool swapped = one_in(4);
    if (kind < 3 || kind == 5 || kind == 6)
        make_hard(data);
    if (kind >= 3 && kind <= 6)
        make_hard(weights);
    if (kind == 7)
        add_nonfinite(data);
    if (kind == 8)
        add_nonfinite(weights);
    if (kind > 8)
        PICK(pairs)(swapped ? weights : data, swapped ? data : weights);
}

/* ---- Each kind of operator ---- */

static struct draft draft_of(const struct hardening *h, struct tensor *tensor, int depth, int width)
{
    struct draft d = draft_ordinary(h->arithmetic, tensor, depth, width);
    if (h->is_whole)
        make_whole(&d);
    if (h->is_whole && one_in(2))
        add_zeros(&d);
    return d;
}

static void draw_constancy(const struct hardening *h, const struct tensor *weights)
{
    for (struct operand *o = h->job->operands; o->slot; o++)
        if (o->tensor == weights)
            o->role = h->is_whole || one_in(2) ? CONSTANT : INPUT;
}

static void harden_product(struct hardening *h, const struct job *job, bool stays_ordinary)
{
    struct tensor *input = job_get(job, "input"), *filter = job_get(job, "filter"),
                  *gradient = job_get(job, "output_grad"), *a = job_get(job, "a"),
                  *b = job_get(job, "b");
    struct draft data, weights;
    if (a) {
        data = draft_of(h, a, a->desc.rank - 1, a->desc.rank - 2);
        weights = draft_of(h, b, b->desc.rank - 2, b->desc.rank - 1);
    } else if (job_get(job, "filter_grad")) {
        const int depth = one_in(2) ? 1 : (int)between(0, input->desc.rank - 1);
        data = draft_of(h, input, depth, depth != 1);
        weights = draft_of(h, gradient, depth, depth != 1);
    } else {
        const bool is_backward = (gradient != NULL) != (strstr(job->op, "transpose") != NULL);
        data = draft_of(h, gradient ? gradient : input, 1, 0);
        weights = draft_of(h, filter, !is_backward, is_backward);
    }
    if (!job_get(job, "filter_grad"))
        draw_constancy(h, weights.tensor);
    if (!h->is_whole && !stays_ordinary)
        harden_factors(&data, &weights);
    store(h, &data);
    store(h, &weights);
}

/* Often zeros, since an addend of ordinary size hides the error of a small sum. */
static void harden_addend(struct hardening *h, struct tensor *tensor)
{
    if (!tensor)
        return;
    struct draft d = draft_of(h, tensor, 1, 0);
    if (one_in(2))
        make_zero(&d);
    else if (!h->is_whole && one_in(3))
        make_hard(&d);
    for (int64_t i = 0; h->is_whole && i < tensor->count; i++)
        d.values[i] = 2 * trunc(d.values[i] / 2); /* A residual may be halved. */
    store(h, &d);
}

/* A chain's `binary`, which scales or masks. */
static void harden_arithmetic(struct hardening *h, const struct job *link, bool stays_ordinary)
{
    const bool divides = job_says(link, "function", "div");
    const bool scales = divides || job_says(link, "function", "mul");
    const double scale = pow(10, uniform(-0.7, 0.7) * log10(h->arithmetic->largest));
    const bool is_rescaled = scales && link->operands[0].tensor != h->unknown && one_in(2);
    EACH_OPERAND (o, link) {
        const int last = o->tensor->desc.rank - 1;
        const bool is_first = o == link->operands;
        const bool is_added = !is_first && (!scales || strcmp(o->slot, "bias") == 0);
        struct draft d = draft_ordinary(h->arithmetic, o->tensor, last, last - 1);
        if (is_added && !one_in(4))
            make_score_mask(&d);
        else if (!stays_ordinary && (is_first || one_in(4)))
            make_hard(&d);
        for (int64_t i = 0; is_rescaled && !is_added && i < o->tensor->count; i++)
            d.values[i] *= is_first || divides ? scale : 1 / scale;
        if (is_rescaled && !is_added)
            draft_note(&d, "far from 1, which the other factor undoes");
        store(h, &d);
    }
}

static struct tensor *harden_step(void *arg, struct job *job)
{
    struct hardening *h = arg;
    const bool stays_ordinary = h->is_chain && one_in(2);
    struct tensor *gradient = job_get(job, "output_grad");
    if (strcmp(job->op, "binary") == 0) {
        harden_arithmetic(h, job, stays_ordinary);
        return h->unknown;
    }
    if (job_get(job, "b") || job_get(job, "filter_grad") ||
        (job_get(job, "filter") && !job_get(job, "bias_grad"))) {
        harden_product(h, job, stays_ordinary);
    } else {
        struct draft d = draft_of(h, gradient ? gradient : job->operands[0].tensor, 1, 0);
        if (!stays_ordinary)
            make_hard(&d);
        store(h, &d);
    }
    EACH_OPERAND (o, job)
        if (o->role == OUTPUT ? job_is_set(job, "accumulate")
                              : is_among(o->slot, " bias residual "))
            harden_addend(h, o->tensor);
    return h->unknown;
}

/* Some parts are left ordinary, or little would be judged. */
static void harden_attention(struct hardening *h)
{
    const bool has_past = job_get(h->job, "past_key") && one_in(2);
    struct draft query = draft_of(h, job_get(h->job, "query"), 3, 2),
                 key = draft_of(h, job_get(h->job, has_past ? "past_key" : "key"), 3, 2),
                 value = draft_of(h, job_get(h->job, has_past ? "past_value" : "value"), 2, 3);
    if (one_in(2))
        harden_factors(&query, &key);
    if (one_in(2))
        make_hard(&value);
    store(h, &query);
    store(h, &key);
    store(h, &value);
    struct tensor *mask = job_get(h->job, "mask");
    if (mask && mask->desc.rank) {
        struct draft d =
            draft_ordinary(h->arithmetic, mask, mask->desc.rank - 1, mask->desc.rank - 2);
        make_score_mask(&d);
        store(h, &d);
    }
}

const char *harden(opd_context *context, struct job *job, const struct arithmetic *arithmetic)
{
    struct hardening h = {job, arithmetic, one_in(10), job_is_chain(context, job), .words = ""};
    h.unknown = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, 1), 1);
    EACH_OPERAND (o, job)
        if (!o->tensor->count)
            return "";
    if (h.is_chain)
        chain_visit(context, job, harden_step, &h);
    else if (is_plain_attention(job))
        harden_attention(&h);
    else
        harden_step(&h, job);
    return h.words;
}
