#include "pieces.h"

#include "../kernels.h"

#include <string.h>

static const int slots[] = {[PIECE_INPUT] = OPD_CONV_INPUT, [PIECE_GRADS] = OPD_CONV_OUTPUT_GRAD};

/* At most `most`, and a divisor of `total` if there is a large one. */
static int64_t piece_size(int64_t total, int64_t most)
{
    if (total <= most)
        return total;
    for (int64_t size = most; 2 * size >= most; size--)
        if (total % size == 0)
            return size;
    return ceil_div(total, ceil_div(total, most));
}

opd_conv_params piece_params(const opd_conv_params *whole)
{
    opd_conv_params p = *whole;
    int64_t most = LONGEST_SUM;
    for (int a = OPD_AXES - 1; a >= 0; a--) {
        p.out[a] = piece_size(whole->out[a], most);
        most = p.out[a] < whole->out[a] ? 1 : most / max64(1, p.out[a]);
        if (p.out[a] == whole->out[a])
            continue;
        const int64_t reach = (p.kernel[a] - 1) * p.dilation[a] + 1;
        p.in[a] = (p.out[a] - 1) * p.stride[a] + max64(reach, p.stride[a]);
        p.pad_before[a] = p.pad_after[a] = 0;
    }
    p.batch = piece_size(whole->batch, most);
    return p;
}

static const int64_t *sizes_of(const opd_conv_params *p, int tensor)
{
    return tensor == PIECE_INPUT ? p->in : p->out;
}

/* Of one piece of the input or of the output's gradient. */
static struct image piece_image(const opd_setup *setup, const opd_conv_params *piece, int tensor)
{
    struct image image = image_of(setup->inputs[slots[tensor]]);
    image.batch = piece->batch;
    image.pixels = volume(sizes_of(piece, tensor));
    return image;
}

struct pieces pieces_plan(struct program *program)
{
    const opd_setup *setup = program->setup;
    const opd_conv_params *whole = setup->params, piece = piece_params(whole);
    struct pieces pieces = {piece, .count = ceil_div(whole->batch, piece.batch)};
    for (int a = 0; a < OPD_AXES; a++) {
        pieces.count *= ceil_div(whole->out[a], piece.out[a]);
        pieces.overhangs |= whole->out[a] % piece.out[a] != 0;
    }
    const bool copies = volume(piece.out) < volume(whole->out) || whole->batch % piece.batch;
    for (int tensor = 0; copies && tensor < 2; tensor++) {
        const struct image image = piece_image(setup, &piece, tensor);
        pieces.copies[tensor] =
            program_reserve(program, (size_t)image_elements(&image) * sizeof(float));
    }
    if (pieces.count > 1)
        pieces.totals = program_reserve(
            program, (size_t)opd_element_count(setup->outputs[OPD_FILTER_GRAD]) * sizeof(double));
    return pieces;
}

/* A box of an image's pixels, which may reach outside it. A plane is one block of one image. */
struct box {
    const float *from; /* The box's first plane. */
    float *to;
    int64_t planes, lanes; /* The planes that the tensor has from there on. */
    const int64_t *whole, *sizes;
    int64_t start[OPD_AXES];
};

static void copy_row(const void *arg, int64_t row, void *scratch)
{
    (void)scratch;
    const struct box *b = arg;
    const size_t pixel_bytes = (size_t)b->lanes * sizeof(float);
    float *to = b->to + row * b->sizes[OPD_W] * b->lanes;
    const int64_t h = b->start[OPD_H] + take_digit(&row, b->sizes[OPD_H]);
    const int64_t d = b->start[OPD_D] + take_digit(&row, b->sizes[OPD_D]);
    const bool exists =
        row < b->planes && h >= 0 && h < b->whole[OPD_H] && d >= 0 && d < b->whole[OPD_D];
    const struct range inside =
        range_inside(b->start[OPD_W], 1, exists ? b->sizes[OPD_W] : 0, b->whole[OPD_W]);
    memset(to, 0, (size_t)inside.begin * pixel_bytes);
    memset(to + inside.end * b->lanes, 0, (size_t)(b->sizes[OPD_W] - inside.end) * pixel_bytes);
    if (!range_size(inside))
        return;
    const int64_t first = ((row * b->whole[OPD_D] + d) * b->whole[OPD_H] + h) * b->whole[OPD_W] +
                          b->start[OPD_W] + inside.begin;
    memcpy(to + inside.begin * b->lanes, b->from + first * b->lanes,
           (size_t)range_size(inside) * pixel_bytes);
}

/* Whole images are read where they are, and other pieces from a copy. */
static void *fetch(const opd_call *call, const struct pieces *pieces, int64_t number, int tensor)
{
    const opd_conv_params *whole = call->params, *piece = &pieces->params;
    const struct image image = image_of(call->setup->inputs[slots[tensor]]);
    struct box box = {
        .lanes = image.lanes, .whole = sizes_of(whole, tensor), .sizes = sizes_of(piece, tensor)};
    for (int a = OPD_AXES - 1; a >= 0; a--) {
        box.start[a] = piece->out[a] * take_digit(&number, ceil_div(whole->out[a], piece->out[a]));
        if (tensor == PIECE_INPUT && piece->out[a] < whole->out[a])
            box.start[a] = box.start[a] * whole->stride[a] - whole->pad_before[a];
    }
    const int64_t first = number * piece->batch;
    box.from = (const float *)call->inputs[slots[tensor]] + image_at(&image, first, 0, 0);
    if (volume(piece->out) == volume(whole->out) && first + piece->batch <= whole->batch)
        return (void *)box.from;
    box.to = (float *)((char *)call->scratch + pieces->copies[tensor].index);
    box.planes = (whole->batch - first) * image_blocks(&image);
    call->host->parallel_for(
        call, piece->batch * image_blocks(&image) * box.sizes[OPD_D] * box.sizes[OPD_H], copy_row,
        &box);
    return box.to;
}

opd_status pieces_run(const opd_call *call, const struct pieces *pieces)
{
    const int64_t weights = opd_element_count(call->setup->outputs[OPD_FILTER_GRAD]);
    float *result = call->outputs[OPD_FILTER_GRAD];
    for (int64_t number = 0; number < pieces->count; number++) {
        void *movable[] = {[PIECE_INPUT] = fetch(call, pieces, number, PIECE_INPUT),
                           [PIECE_GRADS] = fetch(call, pieces, number, PIECE_GRADS)};
        TRY(program_run(call, 0, movable));
        if (pieces->count == 1)
            break;
        double *totals = (double *)((char *)call->scratch + pieces->totals.index);
        for (int64_t i = 0; i < weights; i++) {
            totals[i] = number ? totals[i] + result[i] : result[i];
            result[i] = (float)totals[i];
        }
    }
    return OPD_OK;
}
