/* Either product is result[channel][column] = factor[channel][term] patches[term][column], where
 * the terms and columns are the depth and the pixels, in some order. A factor that is not finite
 * and meets padding is a suspect, and goes to OpenBLAS as just its sign. Its true products are
 * added afterwards, to the columns that are not padding, and swamp those of the sign. */
#include "padding.h"

#include "../common/finite.h"

enum { BAND = 64 }; /* The channels whose factors are copied together. */

/* A matrix by its logical rows and columns. Steps count elements. */
struct grid {
    void *data;
    int64_t down, across;
    bool doubles;
};

SPECIALIZED double load(const struct grid *g, int64_t row, int64_t column)
{
    const int64_t at = row * g->down + column * g->across;
    return g->doubles ? ((double *)g->data)[at] : ((float *)g->data)[at];
}

SPECIALIZED void store(const struct grid *g, int64_t row, int64_t column, double value)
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

/* A term or a column: one is a pixel and the other a tap. Their two positions add up to that of the
 * input which they share. */
struct place {
    int64_t at[OPD_AXES];
};

static struct place place_of(const opd_conv_params *p, bool is_pixel, int64_t index)
{
    struct place place;
    unravel(index, is_pixel ? p->out : p->kernel, place.at);
    for (int a = 0; a < OPD_AXES; a++)
        place.at[a] =
            is_pixel ? place.at[a] * p->stride[a] - p->pad_before[a] : place.at[a] * p->dilation[a];
    return place;
}

static bool is_inside(const opd_conv_params *p, const struct place *one, const struct place *other)
{
    bool inside = true;
    UNROLL
    for (int a = 0; a < OPD_AXES; a++)
        inside &= (uint64_t)(one->at[a] + other->at[a]) < (uint64_t)p->in[a];
    return inside;
}

/* Of the patches' pixels, or else of their depth. */
static void list_places(const struct patch_product *p, bool pixels, struct place *places)
{
    const opd_conv_params *conv = &p->m->p;
    const struct range range = pixels ? p->pixels : p->depth;
    const int64_t run = !pixels && p->m->channels_last ? conv->in_channels / conv->groups : 1;
    for (int64_t i = range.begin; i < range.end;) {
        const struct place place = place_of(conv, pixels, i / run);
        for (const int64_t end = min64(range.end, (i / run + 1) * run); i < end; i++)
            *places++ = place;
    }
}

/* In scratch, after the copy of a band's factors. */
struct map {
    struct place *terms, *columns;
    uint8_t *padded; /* By term: whether it meets padding anywhere in the layer. */
    int64_t inner;   /* A term that does not, or -1. */
};

static struct map map_of(const struct form *f)
{
    const struct patch_product *p = f->p;
    const opd_conv_params *conv = &p->m->p;
    char *end = element_at(p->m, p->scratch, BAND * f->terms);
    struct map map = {(struct place *)(end + -(uintptr_t)end % sizeof(int64_t)), .inner = -1};
    map.columns = map.terms + f->terms;
    map.padded = (uint8_t *)(map.columns + f->columns);
    list_places(p, p->sums_pixels, map.terms);
    list_places(p, !p->sums_pixels, map.columns);
    const struct place first = place_of(conv, !p->sums_pixels, 0);
    const struct place last =
        place_of(conv, !p->sums_pixels, volume(p->sums_pixels ? conv->kernel : conv->out) - 1);
    for (int64_t k = 0; k < f->terms; k++) {
        map.padded[k] =
            !is_inside(conv, &map.terms[k], &first) || !is_inside(conv, &map.terms[k], &last);
        map.inner = map.padded[k] ? map.inner : k;
    }
    return map;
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
    const size_t map_bytes = (size_t)(terms + columns) * (sizeof(struct place) + sizeof(uint8_t));
    return has_padding(m) ? sizeof(int64_t) + (size_t)(BAND * terms) * m->products.width + map_bytes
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

/* The first of a channel's factors, from term `k` on, that is not finite and meets padding. If
 * there is none, it is the number of terms. */
static int64_t next_suspect(const struct form *f, const struct map *map, int64_t channel, int64_t k)
{
    enum { RUN = 32 };
    const void *row = element_at(f->p->m, f->factors.data, channel * f->factors.down);
    for (; k < f->terms; k++) {
        while (k % RUN == 0 && k + RUN < f->terms && f->factors.across == 1 &&
               is_finite_run(f->p->m, element_at(f->p->m, row, k), RUN))
            k += RUN;
        if (map->padded[k] && !isfinite(load(&f->factors, channel, k)))
            break;
    }
    return k;
}

static bool is_all_nan(const struct form *f, int64_t channel)
{
    for (int64_t j = 0; j < f->columns; j++)
        if (!isnan(load(&f->results, channel, j)))
            return false;
    return true;
}

/* Copies a channel's factors, with signs in the place of the suspects. Returns the first of those.
 * If all the channel's results are bound to be NaN, the padding can do no harm, and none counts. */
static int64_t copy_with_signs(const struct form *f, const struct map *map, int64_t channel,
                               const struct grid *copy, int64_t row)
{
    const struct matrices *m = f->p->m;
    if (f->factors.across == 1)
        memcpy(element_at(m, copy->data, row * f->terms),
               element_at(m, f->factors.data, channel * f->factors.down),
               (size_t)f->terms * m->products.width);
    for (int64_t k = 0; f->factors.across != 1 && k < f->terms; k++)
        store(copy, row, k, load(&f->factors, channel, k));
    if (map->inner >= 0 && isnan(load(copy, row, map->inner)))
        return f->terms;
    const int64_t first = next_suspect(f, map, channel, 0), terms = f->terms;
    if (copy->doubles) {
        for (int64_t k = first; k < terms; k = next_suspect(f, map, channel, k + 1))
            store(copy, row, k, copysign(1, load(copy, row, k)));
        return first;
    }
    int32_t __attribute__((may_alias)) *bits = element_at(m, copy->data, row * terms);
    const uint8_t *padded = map->padded;
#pragma omp simd
    for (int64_t k = first; k < terms; k++) /* An exponent of all ones becomes that of 1. */
        bits[k] &= ~((padded[k] & ((bits[k] & 0x7f800000) == 0x7f800000)) << 30);
    return first;
}

/* Adds one term's true products. Returns whether the channel's results are all NaN then. */
SPECIALIZED bool add_term(struct form f, const struct map *map, int64_t channel, int64_t k,
                          bool doubles)
{
    const opd_conv_params conv = f.p->m->p;
    const struct place term = map->terms[k];
    const double factor = load(&f.factors, channel, k);
    bool all_nan = true;
    f.patches.doubles = f.results.doubles = doubles;
    for (int64_t j = 0; j < f.columns; j++) {
        double sum = load(&f.results, channel, j);
        if (is_inside(&conv, &term, &map->columns[j]))
            store(&f.results, channel, j, sum += factor * load(&f.patches, k, j));
        all_nan &= isnan(sum) != 0;
    }
    return all_nan;
}

/* After a NaN, the terms that share its place have nothing to add. */
static void add_true_products(const struct form *f, const struct map *map, int64_t channel,
                              int64_t first)
{
    for (int64_t k = first; k < f->terms; k = next_suspect(f, map, channel, k + 1)) {
        if (f->factors.doubles ? add_term(*f, map, channel, k, true)
                               : add_term(*f, map, channel, k, false))
            return;
        const bool is_nan = isnan(load(&f->factors, channel, k));
        while (is_nan && k + 1 < f->terms &&
               !memcmp(&map->terms[k], &map->terms[k + 1], sizeof(struct place)))
            k++;
    }
}

void multiply_patches(const struct patch_product *p)
{
    const struct form f = form_of(p);
    if (!has_padding(p->m) || has_finite_factors(&f)) {
        blas_multiply(&p->product);
        return;
    }
    int64_t settled =
        0; /* Nothing changes a NaN, so data that is full of them soon ends the work. */
    while (p->product.accumulate && settled < f.channels && is_all_nan(&f, settled))
        settled++;
    if (settled == f.channels)
        return;
    const struct map map = map_of(&f);
    const struct grid copy = {p->scratch, f.terms, 1, f.factors.doubles};
    struct product product = p->product;
    *(f.turned ? &product.b : &product.a) = (struct matrix){copy.data, f.terms, f.turned};
    FOR_EACH_TILE (band, ((struct range){settled, f.channels}), BAND) {
        int64_t first[BAND];
        for (int64_t i = 0; i < range_size(band); i++)
            first[i] = copy_with_signs(&f, &map, band.begin + i, &copy, i);
        *(f.turned ? &product.n : &product.m) = range_size(band);
        product.c = element_at(p->m, p->product.c, band.begin * f.results.down);
        blas_multiply(&product);
        for (int64_t i = 0; i < range_size(band); i++)
            add_true_products(&f, &map, band.begin + i, first[i]);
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
