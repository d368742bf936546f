/* resize: a row of the output at a time, with the channels innermost where they do not change. */
#include "../int8/bytes.h"
#include "../kernels.h"

#include <math.h>

/* Each output column's inputs are in a table, unless the row is so long that the table would
 * outweigh a tensor of few rows. Those of a longer row are worked out a piece at a time. */
enum { LONGEST_TABLE = 1 << 16, PIECE = 512 };

struct resize {
    bool channels_last;
    int64_t rows, row_block, width, channels;
    struct share columns[][2];
};

/* An output is input[index], and `fraction` of the way to the next if that is not 0. */
struct sample {
    int64_t index;
    double fraction;
};

static struct sample resize_sample(const opd_resize_params *p, int axis, int64_t out,
                                   int64_t in_size)
{
    const double exact =
        ((double)out + p->offset[axis]) * p->numerator[axis] / p->denominator[axis] +
        p->shift[axis];
    const double at = fmin(fmax(exact, 0), (double)(in_size - 1)), fraction = at - floor(at);
    const bool up = p->sampling == OPD_NEAREST_TIES_DOWN ? fraction > 0.5
                    : p->sampling == OPD_NEAREST_TIES_UP ? fraction >= 0.5
                                                         : p->sampling == OPD_ABOVE && fraction > 0;
    return (struct sample){(int64_t)at + up, p->sampling == OPD_LINEAR ? fraction : 0};
}

static bool keeps_channels(const opd_setup *setup)
{
    const opd_resize_params *p = setup->params;
    return setup->inputs[0]->rank > 2 && setup->inputs[0]->dims[1] == setup->outputs[0]->dims[1] &&
           p->numerator[1] == p->denominator[1];
}

static opd_status query(opd_setup *setup)
{
    opd_desc *input = setup->inputs[0];
    const bool channels_last = keeps_channels(setup);
    keep_bf16(setup, 1, true);
    /* Floats go straight into their part of a concatenation. */
    if (!channels_last || !is_channels_last(setup->outputs[0]) || setup->key->dtype != OPD_F32)
        setup->outputs[0]->layout = channels_last ? OPD_NHWC : OPD_ROW_MAJOR;
    if (channels_last && !is_channels_last(input))
        input->layout = OPD_NHWC;
    return input->rank ? OPD_OK : setup->host->fail(OPD_DECLINED, "a scalar has no rows");
}

/* The two inputs of an output along one axis. */
static void share_out(const opd_setup *setup, int axis, int64_t out, struct share shares[2])
{
    const opd_desc *input = setup->inputs[0];
    const struct sample sample = resize_sample(setup->params, axis, out, input->dims[axis]);
    shares[0] = (struct share){sample.index * input->strides[axis], (float)(1 - sample.fraction)};
    shares[1] = (struct share){shares[0].at + input->strides[axis], (float)sample.fraction};
}

/* It can run band by band if it only repeats each row a whole number of times. Every way of placing
 * the rows but one is then the same in any band, and that one has a ratio of other sizes. */
static void declare_rows(opd_setup *setup)
{
    enum { AXIS = 2 };
    const opd_resize_params *p = setup->params;
    const int64_t in = setup->inputs[0]->dims[AXIS], out = setup->outputs[0]->dims[AXIS];
    if (setup->inputs[0]->rank != 4 || in < 2 || out % in || p->sampling == OPD_LINEAR ||
        p->numerator[AXIS] * (double)out != p->denominator[AXIS] * (double)in)
        return;
    const int64_t factor = out / in;
    if (resize_sample(p, AXIS, factor - 1, in).index == 0 &&
        resize_sample(p, AXIS, factor, in).index == 1) {
        setup->rows->step = 1;
        setup->rows->outputs = factor;
    }
}

static opd_status prepare(opd_setup *setup)
{
    const opd_desc *output = setup->outputs[0];
    const int64_t width = output->dims[output->rank - 1];
    const int64_t listed = width <= LONGEST_TABLE ? width : 0;
    struct resize *r = setup->data =
        setup->host->plan_allocate(setup, sizeof *r + (size_t)listed * sizeof *r->columns);
    if (!r)
        return OPD_OUT_OF_MEMORY;
    r->width = width;
    r->channels_last = keeps_channels(setup);
    r->channels = r->channels_last ? output->dims[1] : 1;
    r->rows = opd_element_count(output) / width / r->channels;
    r->row_block = ceil_div(TASK_ELEMENTS, width * r->channels);
    setup->tasks = listed ? ceil_div(r->rows, r->row_block) : ceil_div(width, PIECE);
    declare_rows(setup);
    for (int64_t x = 0; x < listed; x++)
        share_out(setup, output->rank - 1, x, r->columns[x]);
    return OPD_OK;
}

/* The rows of the input that go into one of the output. Returns how many there are, and adds that
 * one's offset to `*at`. */
static int64_t list_rows(const opd_call *call, int64_t row, struct share *rows, ptrdiff_t *at)
{
    const struct resize *r = call->data;
    const opd_desc *output = call->setup->outputs[0];
    int64_t count = 1;
    rows[0] = (struct share){0, 1};
    for (int axis = output->rank - 2; axis >= 0; axis--) {
        if (axis == 1 && r->channels_last)
            continue;
        struct share pair[2];
        const int64_t place = take_digit(&row, output->dims[axis]);
        share_out(call->setup, axis, place, pair);
        *at += place * output->strides[axis];
        for (int64_t i = 0; i < count; i++) {
            rows[count + i] =
                (struct share){rows[i].at + pair[1].at, rows[i].weight * pair[1].weight};
            rows[i] = (struct share){rows[i].at + pair[0].at, rows[i].weight * pair[0].weight};
        }
        count *= pair[1].weight != 0 ? 2 : 1;
    }
    return count;
}

/* Writes some `pixels` of a row of the output, given their columns' inputs. Bytes are blended as
 * they are stored, whatever their zero point. */
static void blend_row(const opd_call *call, int64_t row, struct range pixels,
                      const struct share (*columns)[2])
{
    const struct resize *r = call->data;
    struct share rows[1 << (OPD_MAX_RANK - 1)];
    const opd_desc *output = call->setup->outputs[0];
    const ptrdiff_t step = output->strides[output->rank - 1];
    ptrdiff_t at = pixels.begin * step;
    const int64_t row_count = list_rows(call, row, rows, &at);
    const struct blend blend = {call->inputs[0],
                                (char *)call->outputs[0] + at * opd_element_bytes(output->dtype),
                                range_size(pixels),
                                r->channels,
                                row_count,
                                rows,
                                columns,
                                step,
                                ((const opd_resize_params *)call->params)->sampling != OPD_LINEAR,
                                is_bf16(call->setup->inputs[0]),
                                is_bf16(output)};
    const opd_isa isa = call->setup->backend->isa;
    const opd_dtype dtype = call->setup->key->dtype;
    if (dtype == OPD_F32) {
        ISA_PICK(window_kernels, isa)->blend(&blend);
    } else {
        const struct byte_form form = byte_form_of(&(opd_desc){.dtype = dtype});
        ISA_PICK(byte_kernels, isa)
            ->blend(&blend, &(struct byte_ends){blend.in, blend.out, form, form});
    }
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct resize *r = call->data;
    const struct range rows = take_block(&task, r->rows, r->row_block);
    for (int64_t row = rows.begin; row < rows.end; row++)
        blend_row(call, row, (struct range){0, r->width}, r->columns);
}

static void run_piece(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct resize *r = call->data;
    const struct range pixels = take_block(&task, r->width, PIECE);
    struct share columns[PIECE][2];
    for (int64_t x = pixels.begin; x < pixels.end; x++)
        share_out(call->setup, call->setup->outputs[0]->rank - 1, x, columns[x - pixels.begin]);
    for (int64_t row = 0; row < r->rows; row++)
        blend_row(call, row, pixels, columns);
}

static opd_status execute(const opd_call *call)
{
    const struct resize *r = call->data;
    if (r->width > LONGEST_TABLE)
        call->host->parallel_for(call, ceil_div(r->width, PIECE), run_piece, call);
    else
        call->host->parallel_for(call, ceil_div(r->rows, r->row_block), run_task, call);
    return OPD_OK;
}

const opd_kernel resize_list[] = {
    VECTOR_KERNEL("resize", "rows", .features = OPD_FEATURE_ANY_SAMPLING, .query = query,
                  .prepare = prepare, .execute = execute, STORES_BF16),
    BYTE_KERNEL("resize", "byte_rows", .features = OPD_FEATURE_ANY_SAMPLING, .query = query,
                .prepare = prepare, .execute = execute),
    {0}};
