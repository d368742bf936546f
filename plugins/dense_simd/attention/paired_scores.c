#include "paired_scores.h"

#include "../../common/simd/blocking.h"

#include <math.h>
#include <string.h>

enum { WIDEST_PANEL = PAIRED_VECTORS * LINE_FLOATS };

static int64_t pitch_of(const struct paired_scores *s)
{
    return round_up(s->keys.depth, s->width / PAIRED_VECTORS);
}

static float *panel_at(const struct paired_scores *s, int64_t first_row)
{
    return s->panels + first_row * (PANEL_HEAD + pitch_of(s));
}

int64_t paired_scores_open(struct paired_scores *s, const opd_setup *setup, int64_t rows,
                           float *scratch)
{
    const opd_attention_params *p = setup->params;
    *s = (struct paired_scores){
        ISA_PICK(paired_kernels, setup->backend->isa), adders_of(setup->backend).folds,
        (int64_t)PAIRED_VECTORS * blocking_of(setup->backend).lanes,
        .keys = {.depth = p->depth, .chunk = MOST_PAIRED_DEPTH, .is_output_near = true}};
    const int64_t keys = round_up(p->keys, LINE_FLOATS), depth = round_up(p->depth, LINE_FLOATS);
    float **const buffers[] = {&s->keys.values, &s->keys.scales, &s->keys.terms, &s->keys.spreads,
                               &s->ones,        &s->signs,       &s->panels};
    const int64_t sizes[] = {keys * depth,
                             keys,
                             keys,
                             keys,
                             depth,
                             depth,
                             round_up(rows, s->width) * (PANEL_HEAD + depth)};
    int64_t floats = 0;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; floats += sizes[i++])
        *buffers[i] = scratch ? scratch + floats : NULL;
    s->keys.partial = s->keys.values; /* One chunk has all the terms, so it is never used. */
    for (int64_t k = 0; scratch && k < p->depth; k++)
        s->ones[k] = 1;
    for (ptrdiff_t i = 0; i < MOST_KEYS; i++)
        s->score_at[i] = i * ROW_PITCH;
    if (scratch)
        s->kernels->sign_inputs(s->ones, p->depth, s->signs);
    return floats;
}

static struct paired_rows keys_from(const struct paired_scores *s, int64_t first)
{
    struct paired_rows rows = s->keys;
    rows.values += first * pitch_of(s);
    rows.scales += first;
    rows.terms += first;
    rows.spreads += first;
    return rows;
}

void paired_scores_stage(struct paired_scores *s, struct matrix keys, int64_t count)
{
    if (s->staged_from == keys.at)
        return;
    s->staged_from = keys.at;
    ptrdiff_t at[MOST_KEYS];
    for (int i = 0; i < MOST_KEYS; i++)
        at[i] = i * keys.pitch;
    float largest = 0;
    for (int64_t first = 0; first < count; first += MOST_KEYS) {
        const struct paired_rows rows = keys_from(s, first);
        const struct product p = {min64(MOST_KEYS, count - first),
                                  .in = keys.at + first * keys.pitch, .in_at = at};
        if (!(s->kernels->stage(&p, s->ones, s->signs, &rows) > 0))
            largest = INFINITY;
        for (int64_t i = 0; i < p.rows; i++)
            largest = rows.scales[i] > largest ? rows.scales[i] : largest;
    }
    s->largest_key = 1.6F * PAIRED_NORM * largest;
}

/* A score errs by under 2e-7 of the product of its norms, and so a weight by under 4e-4. */
bool paired_scores_take(struct paired_scores *s, struct matrix turned, int64_t rows, double scale)
{
    const double MOST_NORMS = 1000;
    const int64_t lanes = s->width / PAIRED_VECTORS;
    for (int64_t first = 0; first < rows; first += s->width) {
        float *weights = memset(panel_at(s, first) + PANEL_HEAD * s->width, 0,
                                (size_t)(pitch_of(s) * s->width) * sizeof(float));
        const int64_t columns = min64(s->width, round_up(rows - first, lanes));
        float norms[WIDEST_PANEL] = {0}, sizes[WIDEST_PANEL] = {0};
        for (int64_t k = 0; k < s->keys.depth; k++)
            for (int64_t c = 0; c < columns; c++) {
                const float x = weights[k * s->width + c] = turned.at[k * turned.pitch + first + c];
                norms[c] += x * x;
                sizes[c] += fabsf(x);
            }
        for (int64_t c = 0; c < columns; c++) {
            norms[c] = sqrtf(norms[c]);
            /* The second test fails if the squares have underflowed. */
            if (!(norms[c] * scale * s->largest_key <= MOST_NORMS) ||
                sizes[c] > MOST_PAIRED_DEPTH * norms[c])
                return false;
        }
        if (!s->kernels->scale(panel_at(s, first), s->keys.depth, s->signs, norms))
            return false;
    }
    return true;
}

void paired_scores_run(const struct paired_scores *s, struct range keys, int64_t rows, float *to)
{
    const struct paired_rows staged = keys_from(s, keys.begin);
    for (int64_t first = 0; first < rows; first += s->width)
        s->kernels->multiply(
            &(struct product){range_size(keys),
                              min64(s->width, round_up(rows - first, s->width / PAIRED_VECTORS)),
                              .out = to + first, .out_at = s->score_at,
                              .weights = panel_at(s, first), .ahead = staged.values},
            &staged, s->folds);
}
