/* Either product is result[channel][column] = factor[channel][term] patches[term][column], where
 * the terms and columns are the depth and the pixels, in some order. A factor that is not finite
 * and meets padding goes to OpenBLAS as just its sign. Its true products are added afterwards, to
 * the columns that are not padding, and swamp those of the sign. */
#include "padding.h"

#include "../common/finite.h"

enum { BAND = 32 }; /* The channels whose factors are copied together. */

/* A matrix by its logical rows and columns. Steps count elements. */
struct grid {
    void *data;
    int64_t down, across;
    bool doubles;
};

static double load(const struct grid *g, int64_t row, int64_t column)
{
    const int64_t at = row * g->down + column * g->across;
    return g->doubles ? ((double *)g->data)[at] : ((float *)g->data)[at];
}

static void store(const struct grid *g, int64_t row, int64_t column, double value)
{
    const int64_t at = row * g->down + column * g->across;
    if (g->doubles)
        ((double *)g->data)[at] = value;
    else
        ((float *)g->data)[at] = (float)value;
}

static struct grid grid_of(const struct matrices *m, struct matrix matrix, bool turned)
{
    const bool by_columns = matrix.transposed != turned;
    return (struct grid){(void *)matrix.data, by_columns ? 1 : matrix.stride,
                         by_columns ? matrix.stride : 1, m->dtype == OPD_F64};
}

struct form {
    const struct patch_product *p;
    bool turned; /* OpenBLAS gets the transpose of it all, with the patches first. */
    int64_t channels, terms, columns;
    struct grid factors, patches, results;
};

static struct form form_of(const struct patch_product *p)
{
    const struct product *q = &p->product;
    const bool turned = p->m->channels_last && !p->sums_pixels;
    return (struct form){p,
                         turned,
                         turned ? q->n : q->m,
                         q->k,
                         turned ? q->m : q->n,
                         grid_of(p->m, turned ? q->b : q->a, turned),
                         grid_of(p->m, turned ? q->a : q->b, turned),
                         grid_of(p->m, (struct matrix){q->c, q->c_stride, false}, turned)};
}

/* ---- Where the padding is ---- */

static int64_t tap_at(const struct matrices *m, int64_t depth)
{
    return m->channels_last ? depth / (m->p.in_channels / m->p.groups)
                            : depth % volume(m->p.kernel);
}

static bool is_inside(const opd_conv_params *p, const int64_t *out, const int64_t *tap)
{
    bool inside = true;
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t at = out[a] * p->stride[a] + tap[a] * p->dilation[a] - p->pad_before[a];
        inside &= at >= 0 && at < p->in[a];
    }
    return inside;
}

/* Terms of one place meet the padding in the same columns. It is a pixel or a tap. */
static int64_t place_of(const struct patch_product *p, int64_t term)
{
    return p->sums_pixels ? p->pixels.begin + term : tap_at(p->m, p->depth.begin + term);
}

/* Whether it does so anywhere in the layer. */
static bool meets_padding(const struct patch_product *p, int64_t place)
{
    const opd_conv_params *conv = &p->m->p;
    const int64_t *others = p->sums_pixels ? conv->kernel : conv->out;
    const int64_t first[OPD_AXES] = {0}, last[] = {others[0] - 1, others[1] - 1, others[2] - 1};
    int64_t own[OPD_AXES];
    unravel(place, p->sums_pixels ? conv->out : conv->kernel, own);
    return p->sums_pixels ? !is_inside(conv, own, first) || !is_inside(conv, own, last)
                          : !is_inside(conv, first, own) || !is_inside(conv, last, own);
}

static void mark_real_columns(const struct form *f, int64_t place, bool *real)
{
    const struct patch_product *p = f->p;
    const opd_conv_params *conv = &p->m->p;
    int64_t out[OPD_AXES], tap[OPD_AXES];
    for (int64_t j = 0; j < f->columns; j++) {
        unravel(p->sums_pixels ? place : p->pixels.begin + j, conv->out, out);
        unravel(p->sums_pixels ? tap_at(p->m, p->depth.begin + j) : place, conv->kernel, tap);
        real[j] = is_inside(conv, out, tap);
    }
}

/* ---- The product ---- */

static bool has_padding(const struct matrices *m)
{
    bool any = false;
    for (int a = 0; a < OPD_AXES; a++)
        any |= m->p.pad_before[a] || m->p.pad_after[a];
    return any;
}

size_t padding_scratch_bytes(const struct matrices *m, int64_t terms, int64_t columns)
{
    return has_padding(m) ? (size_t)(BAND * terms) * m->products.width + (size_t)(terms + columns)
                          : 0;
}

static bool is_finite_run(const struct matrices *m, const void *values, int64_t count)
{
    if (m->dtype != OPD_F64)
        return all_below(values, count, INFINITY);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += 0 * ((const double *)values)[i];
    return sum == 0;
}

static bool is_finite_column(const struct grid *g, int64_t rows, int64_t column)
{
    bool all = true;
    for (int64_t i = 0; i < rows; i++)
        all &= isfinite(load(g, i, column)) != 0;
    return all;
}

static bool has_finite_factors(const struct form *f)
{
    const struct matrices *m = f->p->m;
    const bool by_rows = f->factors.across == 1;
    const int64_t lines = by_rows ? f->channels : f->terms,
                  length = by_rows ? f->terms : f->channels;
    const int64_t step = by_rows ? f->factors.down : f->factors.across;
    if (step == length)
        return is_finite_run(m, f->factors.data, lines * length);
    if (length == 1)
        return is_finite_column(&(struct grid){f->factors.data, step, 0, f->factors.doubles}, lines,
                                0);
    for (int64_t i = 0; i < lines; i++)
        if (!is_finite_run(m, element_at(m, f->factors.data, i * step), length))
            return false;
    return true;
}

/* In scratch, after the copy of a band's factors. */
struct marks {
    bool *padded; /* By term. */
    bool *real;   /* By column, for the terms of `place`. */
    int64_t place;
};

static void multiply_signs(const struct form *f, struct range band, const struct marks *marks)
{
    const struct matrices *m = f->p->m;
    const struct grid copy = {f->p->scratch, f->terms, 1, f->factors.doubles};
    for (int64_t c = band.begin; c < band.end; c++)
        for (int64_t k = 0; k < f->terms; k++) {
            const double x = load(&f->factors, c, k);
            store(&copy, c - band.begin, k, marks->padded[k] && !isfinite(x) ? copysign(1, x) : x);
        }
    struct product product = f->p->product;
    *(f->turned ? &product.b : &product.a) = (struct matrix){copy.data, f->terms, f->turned};
    *(f->turned ? &product.n : &product.m) = range_size(band);
    product.c = element_at(m, product.c, band.begin * f->results.down);
    blas_multiply(&product);
}

static bool is_all_nan(const struct form *f, int64_t channel)
{
    for (int64_t j = 0; j < f->columns; j++)
        if (!isnan(load(&f->results, channel, j)))
            return false;
    return true;
}

/* Nothing changes a NaN, so data that is full of them soon leaves nothing to do. */
struct band {
    struct range channels;
    bool is_settled[BAND];      /* All of a channel's results are NaN. */
    int64_t place_of_nan[BAND]; /* Of the latest NaN that was added. */
    int64_t unsettled;
};

static struct band band_of(const struct form *f, struct range channels)
{
    struct band band = {.channels = channels};
    for (int64_t i = 0; i < range_size(channels); i++) {
        band.is_settled[i] = is_all_nan(f, channels.begin + i);
        band.place_of_nan[i] = -1;
        band.unsettled += !band.is_settled[i];
    }
    return band;
}

static void add_true_products(const struct form *f, struct band *band, int64_t term,
                              struct marks *marks)
{
    const int64_t place = place_of(f->p, term);
    for (int64_t i = 0, c = band->channels.begin; c < band->channels.end; i++, c++) {
        if (band->is_settled[i] || band->place_of_nan[i] == place ||
            isfinite(load(&f->factors, c, term)))
            continue;
        const double x = load(&f->factors, c, term);
        if (marks->place != place)
            mark_real_columns(f, marks->place = place, marks->real);
        for (int64_t j = 0; j < f->columns; j++)
            if (marks->real[j])
                store(&f->results, c, j, load(&f->results, c, j) + x * load(&f->patches, term, j));
        band->place_of_nan[i] = isnan(x) ? place : -1;
        band->is_settled[i] = is_all_nan(f, c);
        band->unsettled -= band->is_settled[i];
    }
}

void multiply_patches(const struct patch_product *p)
{
    const struct form f = form_of(p);
    if (!has_padding(p->m) || has_finite_factors(&f)) {
        blas_multiply(&p->product);
        return;
    }
    struct marks marks = {element_at(p->m, p->scratch, BAND * f.terms), .place = -1};
    marks.real = marks.padded + f.terms;
    bool is_marked = false;
    FOR_EACH_TILE (channels, ((struct range){0, f.channels}), BAND) {
        if (p->product.accumulate && !band_of(&f, channels).unsettled)
            continue;
        for (int64_t k = 0; !is_marked && k < f.terms; k++)
            marks.padded[k] = meets_padding(p, place_of(p, k));
        is_marked = true;
        multiply_signs(&f, channels, &marks);
        struct band band = band_of(&f, channels);
        for (int64_t k = 0; k < f.terms && band.unsettled; k++)
            if (marks.padded[k])
                add_true_products(&f, &band, k, &marks);
    }
}

/* A factor that is not finite shows in every column of its channel. */
bool try_multiply_patches(const struct patch_product *p)
{
    const struct form f = form_of(p);
    blas_multiply(&p->product);
    return !has_padding(p->m) || is_finite_column(&f.results, f.channels, 0) ||
           has_finite_factors(&f);
}
