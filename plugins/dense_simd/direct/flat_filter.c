/* The filter pass on tiles, whose rows have to be evenly spaced. The output pixels of all the
 * images are laid along one line, with gaps that are wide enough for the padding. The input is laid
 * out alike, once for each phase of the stride. So a tap is a phase and a distance along the line:
 *
 *     gradient   g g g 0 g g g 0 g g g 0 0 0 0 0      A 3x3 filter on a padded map of 3x3. Its taps
 *     input      0 0 0 0 0 x x x 0 x x x 0 x x x      are 0, 1, 2, 4, 5, 6, 8, 9 and 10 further on.
 *
 * A chunk is a stretch of the line, and a unit has a place from each of its halves. The input takes
 * the part of the weights, where a tap moves by whole rows. Only the gradients are turned:
 *
 *     grads[output channel][unit]
 *     input[phase][unit][channel of a panel]
 *
 * The gaps are multiplied as zeros, which is right only for finite operands. */
#include "../../common/loops/transpose.h"
#include "staged_filter.h"

enum {
    FEWEST_UNITS = MOST_UNITS,
    LONGEST = 512,      /* Units of a chunk. With half or twice as many it is no faster. */
    MOST_STAGED = 8192, /* Units of all the phases, which for a panel take 1 MB. */
    TURNED = 32         /* The side of the squares in which the gradients are turned. */
};

/* ---- Planning ---- */

/* Where a tap reads, for the first output. */
struct tap {
    int64_t phase[OPD_AXES], distance;
};

static struct tap tap_of(const struct flat_filter *f, int64_t number)
{
    const opd_conv_params *p = &f->sums.layer.p;
    struct tap tap = {0};
    unravel(number, p->kernel, tap.phase);
    for (int a = 0; a < OPD_AXES; a++) {
        const int64_t offset = tap.phase[a] * p->dilation[a];
        tap.distance = tap.distance * f->sides[a] + offset / p->stride[a];
        tap.phase[a] = offset % p->stride[a];
    }
    return tap;
}

/* The padding after one row may serve as that before the next. */
static int64_t side_of(const opd_conv_params *p, int a)
{
    const int64_t whole = p->out[a] + (p->kernel[a] - 1) * p->dilation[a] / p->stride[a];
    const int64_t filled = ceil_div(p->pad_before[a] + p->in[a], p->stride[a]);
    return clamp64(max64(filled, whole - p->pad_before[a] / p->stride[a]), p->out[a], whole);
}

/* Along an axis, the taps go through the phases in a cycle. */
static void number_phases(struct flat_filter *f)
{
    const opd_conv_params *p = &f->sums.layer.p;
    int64_t cycle[OPD_AXES], at[OPD_AXES];
    for (int a = 0; a < OPD_AXES; a++)
        cycle[a] = min64(p->kernel[a], p->stride[a] / gcd(p->stride[a], p->dilation[a]));
    f->phases = volume(cycle);
    for (int64_t tap = 0; tap < f->sums.layer.taps; tap++) {
        unravel(tap, p->kernel, at);
        for (int a = 0; a < OPD_AXES; a++)
            f->phase_of[tap] = (uint8_t)(f->phase_of[tap] * cycle[a] + at[a] % cycle[a]);
    }
}

static int64_t staged_units(const struct flat_filter *f)
{
    return f->phases * (f->units + f->reach);
}

static double chunk_cycles(const struct flat_filter *f)
{
    const double LISTED_UNIT = 4;
    const struct layer *l = &f->sums.layer;
    const double units = (double)f->units, staged = (double)staged_units(f);
    const double rows = (double)l->group_in, width = (double)f->sums.panels.width;
    return (double)l->taps * format_cycles(l, rows, width / l->blocking.lanes, units) +
           STAGING_ACROSS * staging_cycles(l, staged, width) +
           (double)f->sums.split.shares * (2 * STAGING_ACROSS * staging_cycles(l, units, rows) +
                                           LISTED_UNIT * (units + staged));
}

struct flat_filter flat_filter_plan(const struct layer *l)
{
    const opd_conv_params *p = &l->p;
    struct flat_filter f = {.sums.layer = *l};
    double places = (double)p->batch, reach = 0;
    for (int a = 0; a < OPD_AXES; a++) {
        f.sides[a] = side_of(p, a);
        places *= (double)f.sides[a];
        reach = reach * (double)f.sides[a] +
                floor((double)((p->kernel[a] - 1) * p->dilation[a]) / (double)p->stride[a]);
    }
    if (!l->format->takes_whole_tiles || p->groups > 1 || l->taps > MOST_BF16_TAPS ||
        reach > MOST_STAGED || places > 4 * (double)(p->batch * volume(p->out)))
        return f;
    f.reach = (int64_t)reach;
    number_phases(&f);

    struct partials *sums = &f.sums;
    sums->layer.transposed = true;
    sums->layer.group_in = l->group_out;
    sums->layer.group_out = l->group_in;
    sums->panels = panels_of(&sums->layer);
    const int64_t most =
        clamp64(floats_in(l->blocking.input) / l->group_out, FEWEST_UNITS, LONGEST);
    const int64_t all = ceil_div((int64_t)places, 2);
    /* Chunks may be short so that each thread gets a part, but a part has as few as it can. */
    sums->chunks = ceil_div(all, min64(most, max64(FEWEST_UNITS, all / (2L * l->threads))));
    partials_split(sums);
    sums->chunks = round_up(ceil_div(all, most), sums->split.blocks);
    f.units = round_up(ceil_div(all, sums->chunks), l->format->step);
    f.cycles = (double)sums->chunks * chunk_cycles(&f);
    sums->chunks *= staged_units(&f) <= MOST_STAGED;
    return f;
}

/* ---- Running ---- */

struct worker {
    float *grads, *input;
    ptrdiff_t *grad_at, *in_at; /* The pixels of each unit. */
    ptrdiff_t *row_at, *sum_at; /* For each row of the product. */
};

static int64_t grad_floats(const struct flat_filter *f)
{
    const struct layer *l = &f->sums.layer;
    return round_up(l->group_in, l->format->tile_rows) * odd_lines(f->units);
}

static int64_t input_floats(const struct flat_filter *f)
{
    return staged_units(f) * f->sums.panels.widest;
}

size_t flat_filter_worker_bytes(const struct flat_filter *f)
{
    const int64_t offsets = 2 * (f->units + staged_units(f) + f->sums.layer.group_in);
    return (size_t)(grad_floats(f) + input_floats(f)) * sizeof(float) +
           (size_t)offsets * sizeof(ptrdiff_t);
}

static struct worker worker_in(const struct flat_filter *f, float *scratch)
{
    struct worker w = {scratch, .input = scratch + grad_floats(f)};
    w.grad_at = (ptrdiff_t *)(w.input + input_floats(f));
    w.in_at = w.grad_at + 2 * f->units;
    w.row_at = w.in_at + 2 * staged_units(f);
    w.sum_at = w.row_at + f->sums.layer.group_in;
    return w;
}

/* Writes every second entry of `at`: the pixels at some places, in that phase of the input, or with
 * NULL in the gradient. */
static void list_places(const struct flat_filter *f, const int64_t *phase, struct range places,
                        ptrdiff_t *at)
{
    const struct layer *l = &f->sums.layer;
    const opd_conv_params *p = &l->p;
    const struct strides *strides = phase ? &l->in : &l->out;
    const int64_t *size = phase ? p->in : p->out, step = phase ? p->stride[OPD_W] : 1;
    while (places.begin < places.end) {
        int64_t position[OPD_AXES];
        unravel(places.begin, f->sides, position);
        const int64_t image = places.begin / volume(f->sides);
        const int64_t count = min64(range_size(places), f->sides[OPD_W] - position[OPD_W]);
        for (int a = 0; phase && a < OPD_AXES; a++)
            position[a] = position[a] * p->stride[a] + phase[a] - p->pad_before[a];
        const int64_t z = position[OPD_D], y = position[OPD_H];
        const bool exists =
            image < p->batch && z >= 0 && z < size[OPD_D] && y >= 0 && y < size[OPD_H];
        const ptrdiff_t row =
            exists ? image * strides->image + z * strides->axis[OPD_D] + y * strides->axis[OPD_H]
                   : 0;
        const int64_t end = exists ? size[OPD_W] : 0;
        for (int64_t i = 0, x = position[OPD_W]; i < count; i++, x += step, at += 2)
            *at = x >= 0 && x < end ? row + x * strides->axis[OPD_W] : ZERO_ROW;
        places.begin += count;
    }
}

static void list_chunk(const struct flat_filter *f, int64_t chunk, const struct worker *w)
{
    const int64_t length = f->units + f->reach;
    for (int64_t half = 0, first = 2 * chunk * f->units; half < 2; half++, first += f->units) {
        list_places(f, NULL, (struct range){first, first + f->units}, w->grad_at + half);
        for (int64_t tap = 0, phase = 0; phase < f->phases; tap++)
            if (f->phase_of[tap] == phase)
                list_places(f, tap_of(f, tap).phase, (struct range){first, first + length},
                            w->in_at + 2 * length * phase++ + half);
    }
}

static void turn_grads(const opd_call *call, const struct flat_filter *f, const struct worker *w)
{
    const struct layer *l = &f->sums.layer;
    const ptrdiff_t pitch = odd_lines(f->units);
    _Alignas(64) float square[TURNED * TURNED];
    for (int64_t unit = 0; unit < f->units; unit += TURNED)
        for (int64_t c = 0; c < l->group_in; c += TURNED) {
            const int64_t units = min64(TURNED, f->units - unit);
            const struct rows rows = {2 * units, min64(TURNED, l->group_in - c),
                                      .at = w->grad_at + 2 * unit};
            make_units(call, OPD_CONV_OUTPUT_GRAD, c, rows, square, TURNED);
            ISA_PICK(transposer, l->isa)
                ->run(&(struct transposition){rows.length, units, w->grads + c * pitch + unit,
                                              square, pitch, TURNED});
        }
}

static void add_panel(const opd_call *call, const struct flat_filter *f, const struct worker *w,
                      struct filter_block sums, bool adds)
{
    const struct layer *l = &f->sums.layer;
    const int64_t width = sums.panel->width;
    make_units(call, OPD_CONV_INPUT, sums.panel->first,
               (struct rows){2 * staged_units(f), sums.panel->columns, .at = w->in_at}, w->input,
               width);
    for (int64_t r = 0; r < l->group_in; r++)
        w->sum_at[r] = r * width;
    struct product p = {l->group_in,
                        width,
                        .in = w->grads,
                        .in_at = w->row_at,
                        .out_at = w->sum_at,
                        .count = 1,
                        .runs = &(struct run){.depth = (int32_t)f->units},
                        .fusion.addend_weight = 1,
                        .pitch = odd_lines(f->units)};
    for (int64_t tap = 0; tap < l->taps; tap++) {
        const int64_t unit = f->phase_of[tap] * (f->units + f->reach) + tap_of(f, tap).distance;
        p.weights = w->input + unit * width;
        p.out = sums.memory + tap * sums.tap_stride;
        p.fusion.addend = adds ? p.out : NULL;
        l->format->multiply(&p);
    }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const struct flat_filter *f = &((const struct staged_filter *)call->data)->flat;
    const struct partials *sums = &f->sums;
    const struct range rows = {0, sums->layer.group_in};
    const int64_t part = take_digit(&task, sums->split.blocks);
    const struct range chunks = split_evenly(sums->chunks, sums->split.blocks, part);
    const struct range share = split_evenly(sums->panels.count, sums->split.shares, task);
    const struct worker w = worker_in(f, scratch);
    for (int64_t r = 0; r < rows.end; r++)
        w.row_at[r] = r * odd_lines(f->units);
    format_enter(sums->layer.format);
    for (int64_t chunk = chunks.begin; chunk < chunks.end; chunk++) {
        list_chunk(f, chunk, &w);
        turn_grads(call, f, &w);
        for (int64_t i = share.begin; i < share.end; i++) {
            const struct filter_block block =
                partials_block(call, sums, part, &sums->panels.at[i], rows);
            add_panel(call, f, &w, block, chunk > chunks.begin);
            if (sums->split.blocks == 1 && chunk + 1 == chunks.end)
                partials_emit(call, sums, block);
        }
    }
    format_leave(sums->layer.format);
}

bool flat_filter_run(const opd_call *call)
{
    const struct flat_filter *f = &((const struct staged_filter *)call->data)->flat;
    const opd_conv_params *p = &f->sums.layer.p;
    partials_run(call, &f->sums, run_task);
    const bool has_gaps =
        f->sums.layer.taps > 1 || volume(p->stride) > 1 || volume(p->in) != volume(p->out);
    return !has_gaps || partials_are_finite(call, &f->sums);
}
