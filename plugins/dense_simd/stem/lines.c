#include "lines.h"

#include <math.h>
#include <string.h>

static bool is_planar(const opd_desc *input)
{
    return input->strides[3] == 1 || input->dims[3] == 1;
}

opd_status lines_settle(opd_setup *setup)
{
    const opd_conv_params *p = setup->params;
    opd_desc *input = setup->inputs[OPD_CONV_INPUT];
    if (p->in_channels > MOST_STEM_CHANNELS || volume(p->kernel) > LONGEST_SUM / p->in_channels)
        return setup->host->fail(OPD_DECLINED, "takes small windows on up to 4 channels");
    for (int a = OPD_H; a <= OPD_W; a++)
        if (max64(p->stride[a], p->dilation[a]) > MOST_STEM_STRIDE)
            return setup->host->fail(OPD_DECLINED, "takes strides and dilations of up to 4");
    if (!is_planar(input) && (p->in_channels * p->stride[OPD_W] > MOST_LINES ||
                              input->strides[1] != 1 || input->strides[3] != p->in_channels))
        opd_set_layout(input, OPD_NCHW);
    layer_settle_layouts(setup, true);
    return OPD_OK;
}

struct lines lines_plan(const opd_setup *setup, int64_t most)
{
    struct lines s = {.layer = layer_of(setup)};
    const opd_conv_params *p = &s.layer.p;
    s.panels = panels_of(&s.layer);
    s.inner = is_planar(setup->inputs[OPD_CONV_INPUT]) ? 1 : p->in_channels;
    s.segments = ceil_div(p->out[OPD_W], most);
    s.segment = ceil_div(p->out[OPD_W], s.segments);
    s.pitch = odd_lines(s.segment + (p->kernel[OPD_W] - 1) * p->dilation[OPD_W] / p->stride[OPD_W]);
    s.row = p->in_channels * p->stride[OPD_W] * s.pitch;
    return s;
}

/* A vector takes a load, a store, and some shuffles for each halving of the row. */
double lines_staging_cycles(const struct lines *s)
{
    const struct layer *l = &s->layer;
    const double START = 30, vector = 2 + log2((double)(l->p.stride[OPD_W] * s->inner));
    return l->costs[COST_STEM_SORT] * (vector * (double)s->row / l->blocking.lanes +
                                       START * (double)l->p.in_channels / (double)s->inner);
}

void lines_stage(const struct lines *s, const float *in, struct window w, float *to)
{
    const struct layer *l = &s->layer;
    const int64_t stride = l->p.stride[OPD_W],
                  first = w.outputs.begin * stride - l->p.pad_before[OPD_W];
    const struct range inside = range_inside(first, 1, s->pitch * stride, l->p.in[OPD_W]);
    struct sorting sorting = {.inside = {inside.begin * s->inner, inside.end * s->inner},
                              .count = (int)(stride * s->inner),
                              .pitch = s->pitch};
    for (int64_t y = w.rows.begin; y < w.rows.end; y++, to += s->row) {
        if (y < 0 || y >= l->p.in[OPD_H] || !range_size(inside)) {
            memset(to, 0, (size_t)s->row * sizeof *to);
            continue;
        }
        for (int64_t c = 0; c < l->p.in_channels; c += s->inner) {
            sorting.from = in + w.image * l->in.image + c * l->in.channel + y * l->in.axis[OPD_H] +
                           (first + inside.begin) * s->inner;
            ISA_PICK(line_sorter, l->isa)->run(&sorting, to + c * stride * s->pitch);
        }
    }
}

struct span *lines_list_row(const struct lines *s, struct span first, struct span *steps)
{
    const opd_conv_params *p = &s->layer.p;
    for (int64_t tap = 0; tap < p->kernel[OPD_W]; tap++) {
        int64_t shift = tap * p->dilation[OPD_W];
        const int64_t phase = take_digit(&shift, p->stride[OPD_W]);
        for (int64_t c = 0; c < p->in_channels; c++) {
            const int64_t line = s->inner > 1 ? phase * s->inner + c : c * p->stride[OPD_W] + phase;
            *steps++ = (struct span){first.in + line * s->pitch + shift, first.weight++};
        }
    }
    return steps;
}
