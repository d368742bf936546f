/* The operators that select, reduce, search, sample and recur. */
#include "problems.h"

#include <math.h>
#include <opdock/ops.h>
#include <string.h>

/* With few distinct values, so that many are equal. */
static struct tensor *with_ties(const struct draw *d, opd_desc desc)
{
    struct tensor *tensor = draw_tensor(d, desc, 8);
    for (int64_t i = 1; i < tensor->count && !(d->real && i > 5000); i++)
        if (one_in(3))
            put(tensor, i, get(tensor, between(0, i - 1)));
    return tensor;
}

static struct tensor *draw_mask(opd_desc desc)
{
    desc.dtype = OPD_BOOL;
    struct tensor *mask = tensor_new(&desc);
    for (int64_t i = 0, rarity = between(1, 6); i < mask->count; i++)
        put(mask, i, one_in(rarity));
    return mask;
}

static void add_output(const struct draw *d, struct job *job, const char *slot, opd_desc desc)
{
    desc = draw_relaid(d, desc);
    job_set(job, slot, OUTPUT, tensor_new(&desc));
}

struct job draw_compare(const struct draw *d)
{
    const opd_desc desc = draw_shape(d);
    struct tensor *a = with_ties(d, desc), *b = draw_tensor(d, draw_narrowed(d, desc, 0), 8);
    for (int64_t i = 0; i < b->count; i += 2)
        put(b, i, get(a, i));
    struct job job = {"compare", "", {{"a", a, INPUT}, {"b", b, one_in(3) ? CONSTANT : INPUT}}};
    add_output(d, &job, "output", retyped(desc, OPD_BOOL));
    draw_function(d, &job, "function");
    if ((d->dtype == OPD_F32 || d->dtype == OPD_F64) && one_in(2))
        put(a, 0, NAN);
    return job;
}

struct job draw_where(const struct draw *d)
{
    const opd_desc desc = draw_shape(d);
    struct job job = {"where", "", {{"yes", draw_tensor(d, desc, 8), INPUT}}};
    job_set(&job, "no", INPUT, draw_tensor(d, draw_narrowed(d, desc, 0), 8));
    job_set(&job, "condition", INPUT, draw_mask(one_in(2) ? desc : draw_narrowed(d, desc, 0)));
    add_output(d, &job, "output", desc);
    if (one_in(3))
        job_set(&job, "output", OUTPUT, job_get(&job, "yes"));
    return job;
}

struct job draw_lines(const struct draw *d)
{
    opd_desc desc = draw_shape(d);
    const int axis = (int)between(0, desc.rank - 1), last = (int)between(axis, desc.rank - 1);
    struct job job = {d->op->name, "", {{"input", with_ties(d, desc), INPUT}}};
    job_attr(&job, "axis=%d", axis);
    if (strcmp(job.op, "top_k") == 0) {
        desc.dims[axis] = one_in(2) ? 1 : between(1, desc.dims[axis] < 20 ? desc.dims[axis] : 20);
        job_attr(&job, "k=%d smallest=%d", (int)desc.dims[axis], one_in(2));
        add_output(d, &job, "values", desc);
        add_output(d, &job, "indices", retyped(desc, OPD_S64));
        return job;
    }
    if (strcmp(job.op, "cumsum") == 0 && draw_uses(d, OPD_FEATURE_PRODUCT, 2))
        job_attr(&job, "product=1");
    if (strcmp(job.op, "reduce") == 0) {
        job_attr(&job, "last_axis=%d", last);
        for (int i = axis; i <= last; i++)
            desc.dims[i] = 1;
        if (*draw_function(d, &job, "function") == 'm')
            draw_nan(d, &job, "input");
    }
    add_output(d, &job, "output", desc);
    return job;
}

/* It turns gather's output into the updates. */
struct job draw_scatter(const struct draw *d)
{
    static const char *const functions[] = {
        [OPD_ADD] = "add", [OPD_MUL] = "mul", [OPD_MAX] = "max", [OPD_MIN] = "min"};
    struct job job = draw_gather(d);
    struct tensor *input = job_get(&job, "input");
    const int function = (int)between(OPD_ADD, OPD_MIN);
    job.op = "scatter";
    opd_desc updates = job_get(&job, "output")->desc;
    memset(updates.strides, 0, sizeof updates.strides);
    job_set(&job, "updates", INPUT, draw_tensor(d, updates, 2));
    add_output(d, &job, "output", input->desc);
    if (one_in(3))
        job_set(&job, "output", OUTPUT, input);
    if (functions[function] && draw_uses(d, OPD_FEATURE_FUNCTION(function), 1))
        job_attr(&job, "function=%s", functions[function]);
    return job;
}

static struct job with_found(const struct draw *d, struct job job, const opd_desc *found)
{
    add_output(d, &job, "found", *found);
    add_output(d, &job, "count", *OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 1));
    return job;
}

struct job draw_nonzero(const struct draw *d)
{
    struct tensor *mask = draw_mask(draw_shape(d));
    return with_found(d, (struct job){"nonzero", "", {{"input", mask, INPUT}}},
                      OPD_DESC(OPD_S64, OPD_ROW_MAJOR, mask->count));
}

/* The corners are whole, so that no rounding decides an overlap. */
struct job draw_suppress(const struct draw *d)
{
    const int64_t images = draw_size(d, 2), classes = draw_size(d, 3),
                  count = d->real ? between(200, 400) : draw_size(d, 90);
    const int64_t limit = one_in(2) ? count : between(1, count);
    struct tensor *boxes = draw_tensor(d, *OPD_DESC(d->dtype, OPD_ROW_MAJOR, images, count, 4), 12);
    for (int64_t i = 0; !is_short_float(d->dtype) && i < boxes->count; i++)
        put(boxes, i, round(get(boxes, i)));
    const opd_desc scores = *OPD_DESC(d->dtype, draw_layout(d), images, classes, count);
    struct job job = {"suppress", "", {{"boxes", boxes, INPUT}}};
    job_set(&job, "scores", INPUT, with_ties(d, scores));
    job_attr(&job, "limit=%d iou_threshold=%g", (int)limit, (double)between(0, 8) / 8);
    if (one_in(2))
        job_attr(&job, "score_threshold=%d", (int)between(-4, 8));
    return with_found(d, job, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, images * classes * limit, 3));
}

static opd_desc draw_image(const struct draw *d, int axes)
{
    opd_desc image = *OPD_DESC(d->dtype, draw_layout(d), draw_size(d, 2),
                               d->real ? 32 * between(1, 8) : draw_channels(d));
    while (image.rank < 2 + axes)
        image.dims[image.rank++] = d->real && axes == 2 ? between(20, 50) : draw_size(d, 9);
    return image;
}

struct job draw_grid_sample(const struct draw *d)
{
    static const char *const outsides[] = {"zeros", "border", "reflection"};
    const int axes = one_in(2) ? 2 : (int)between(1, 3);
    const opd_desc image = draw_image(d, axes);
    opd_desc grid = image, output = image;
    for (int a = 0; a < axes; a++)
        output.dims[2 + a] = grid.dims[1 + a] = draw_size(d, axes < 3 ? 12 : 4);
    grid.dims[1 + axes] = axes;
    struct job job = {"grid_sample", "", {{"input", draw_tensor(d, image, 8), INPUT}}};
    job_set(&job, "grid", INPUT, draw_tensor(d, grid, one_in(3) ? 6 : 1.2));
    add_output(d, &job, "output", output);
    job_attr(&job, "outside=%s align_corners=%d", PICK(outsides), one_in(2));
    draw_function(d, &job, "interpolation");
    draw_nan(d, &job, "grid");
    return job;
}

struct job draw_roi_align(const struct draw *d)
{
    const opd_desc image = draw_image(d, 2);
    const int64_t count = draw_size(d, 5), height = draw_size(d, 7), width = draw_size(d, 7);
    struct tensor *images = tensor_new(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, count));
    struct tensor *boxes = draw_tensor(d, *OPD_DESC(d->dtype, draw_layout(d), count, 4), 8);
    for (int64_t i = 0; i < 4 * count; i++) {
        put(images, i / 4, (double)between(0, image.dims[0] - 1));
        if (!is_short_float(d->dtype))
            put(boxes, i,
                i % 4 < 2 ? uniform(-4, 10)
                          : get(boxes, i - 2) + uniform(-1, 3 * (double)image.dims[3]));
    }
    struct job job = {"roi_align", "", {{"input", draw_tensor(d, image, 8), INPUT}}};
    job_set(&job, "boxes", INPUT, boxes);
    job_set(&job, "images", INPUT, images);
    add_output(d, &job, "output",
               *OPD_DESC(d->dtype, image.layout, count, image.dims[1], height, width));
    const bool takes_max = draw_uses(d, OPD_FEATURE_MAX, d->features & OPD_FEATURE_AVERAGE ? 2 : 1);
    job_attr(&job, "sizes=%d,%d scale=0.5 samples=%d half_pixel=%d mode=%s", (int)height,
             (int)width, (int)between(0, 2), one_in(2), takes_max ? "max" : "avg");
    return job;
}

struct job draw_recurrent(const struct draw *d)
{
    struct job job = {.op = "recurrent"};
    const char *kind = draw_function(d, &job, "kind");
    const int64_t gates = *kind == 'l' ? 4 : *kind == 'g' ? 3 : 1;
    const int64_t steps = draw_size(d, 6), batch = draw_size(d, d->real ? 2 : 7);
    const int64_t units = d->real ? 64 * between(2, 5) : draw_channels(d);
    const opd_desc state = *OPD_DESC(d->dtype, OPD_ROW_MAJOR, batch, units);
    job_attr(&job, "reverse=%d", one_in(2));
    if (draw_uses(d, OPD_FEATURE_CLIP, 3))
        job_attr(&job, "clip=0.75");
    job_set(&job, "gates", INPUT,
            draw_tensor(d, *OPD_DESC(d->dtype, draw_layout(d), steps, batch, gates * units), 2));
    job_set(&job, "weights", one_in(4) ? INPUT : CONSTANT,
            draw_tensor(d, *OPD_DESC(d->dtype, draw_layout(d), gates * units, units),
                        1.5 / sqrt((double)units)));
    job_set(&job, "hidden", INPUT, one_in(2) ? draw_tensor(d, state, 1) : NULL);
    job_set(&job, "cell", INPUT, gates == 4 && one_in(2) ? draw_tensor(d, state, 2) : NULL);
    if (strcmp(kind, "gru_after") == 0 && !one_in(3))
        job_set(&job, "bias", CONSTANT,
                draw_tensor(d, *OPD_DESC(d->dtype, OPD_ROW_MAJOR, units), 1));
    struct tensor *lengths =
        job_set(&job, "lengths", INPUT,
                one_in(2) ? tensor_new(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, batch)) : NULL);
    for (int64_t i = 0; lengths && i < batch; i++)
        put(lengths, i, (double)between(0, steps));
    add_output(d, &job, "output", *OPD_DESC(d->dtype, OPD_ROW_MAJOR, steps, batch, units));
    add_output(d, &job, "last_hidden", state);
    if (gates == 4 && !one_in(3))
        add_output(d, &job, "last_cell", state);
    return job;
}

struct job draw_random(const struct draw *d)
{
    const int64_t count = d->real ? between(10000, 100000) : draw_size(d, 70);
    struct job job = {
        "random", "", {{"key", tensor_random(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2)), INPUT}}};
    job_attr(&job, "count=%d stream=%d", (int)count, d->number);
    draw_function(d, &job, "distribution");
    add_output(d, &job, "output", *OPD_DESC(OPD_F32, OPD_ROW_MAJOR, count));
    return job;
}
