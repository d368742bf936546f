/* Float convolutions, transposed convolutions and gradients. */
#include "../../common/epilogue/bias_grad.h"
#include "../../common/simd/bf16.h"
#include "../kernels.h"
#include "product.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct shape filter_shape(const opd_conv_params *p, enum primitive primitive,
                          const opd_desc *filter)
{
    const struct shape plain = shape_of(filter);
    const int first = p->groups > 1, swaps = primitive == DECONV;
    struct shape shape = {.rank = plain.rank + first,
                          .type = plain.type,
                          .dims = {p->groups},
                          .strides = {plain.dims[0] / p->groups * plain.strides[0]}};
    for (int i = 0; i < plain.rank; i++) {
        const int axis = first + (i < 2 ? i ^ swaps : i);
        shape.dims[axis] = plain.dims[i] / (i == 0 ? p->groups : 1);
        shape.strides[axis] = plain.strides[i];
    }
    return shape;
}

struct request conv_request(const opd_conv_params *p, enum primitive primitive,
                            const opd_desc *filter)
{
    struct request r = {
        primitive,
        {.algorithm = primitive == DECONV ? dnnl_deconvolution_direct : dnnl_convolution_direct},
        .weights = filter_shape(p, primitive, filter)};
    r.weights.tag = dnnl_format_tag_any;
    SET_WINDOW(r, p, r.weights.rank - 2 - (p->groups > 1))
    return r;
}

void request_packing(struct program *program, const struct stage *main, int parts, size_t bytes,
                     opd_packer *packer)
{
    if (program->status != OPD_OK)
        return;
    const uint64_t hash = layout_hash(layout_of(main->desc, DNNL_ARG_WEIGHTS)) +
                          31 * layout_hash(layout_of(program->packing.desc, DNNL_ARG_FROM));
    char format[64];
    snprintf(format, sizeof format, "oneDNN's layout %016" PRIx64 " x %d", hash, parts);
    program->status =
        program->setup->host->pack(program->setup, OPD_CONV_FILTER, format, bytes, packer);
}

/* A pass's three tensors, by their parts in the forward convolution. */
struct pass {
    enum primitive primitive;
    opd_desc *src, *filter, *dst;
    int src_argument, dst_argument;
};

static struct pass find_pass(const opd_setup *setup)
{
    opd_desc *const *in = setup->inputs, *const *out = setup->outputs;
    if (!(setup->features & OPD_FEATURE_ANY_PASS))
        return (struct pass){*(const enum primitive *)setup->kernel->user,
                             in[OPD_CONV_INPUT],
                             in[OPD_CONV_FILTER],
                             out[0],
                             DNNL_ARG_SRC,
                             DNNL_ARG_DST};
    if (pass_of(setup) == OPD_INPUT_GRAD)
        return (struct pass){CONV_DATA,           out[OPD_INPUT_GRAD],
                             in[OPD_CONV_FILTER], in[OPD_CONV_OUTPUT_GRAD],
                             DNNL_ARG_DIFF_SRC,   DNNL_ARG_DIFF_DST};
    return (struct pass){CONV_FILTER,          in[OPD_CONV_INPUT],
                         out[OPD_FILTER_GRAD], in[OPD_CONV_OUTPUT_GRAD],
                         DNNL_ARG_SRC,         DNNL_ARG_DIFF_DST};
}

/* A pointwise layer's stride only picks pixels. Rounding copies the input anyway, so it picks them,
 * and oneDNN sees no stride. */
static bool picks_pixels(const opd_setup *setup, enum primitive primitive)
{
    const opd_conv_params *p = setup->params;
    return rounds_to_bf16(setup) && primitive != CONV_DATA && volume(p->kernel) == 1 &&
           !(setup->features & OPD_FEATURE_PADDING);
}

/* What the pass reads of the caller's input. */
static struct shape input_shape(const opd_setup *setup, struct pass pass)
{
    const opd_conv_params *p = setup->params;
    struct shape shape = shape_of(pass.src);
    for (int i = 0; i < 2 && picks_pixels(setup, pass.primitive); i++) {
        shape.dims[2 + i] = p->out[OPD_H + i];
        shape.strides[2 + i] *= min64(p->stride[OPD_H + i], p->in[OPD_H + i]);
    }
    return shape;
}

static opd_status make_request(const opd_setup *setup, struct pass pass, struct request *r)
{
    const opd_conv_params *p = setup->params;
    *r = conv_request(p, pass.primitive, pass.filter);
    r->src = input_shape(setup, pass);
    r->dst = shape_of(pass.dst);
    if (picks_pixels(setup, pass.primitive)) {
        r->src.tag = dnnl_nhwc;
        r->strides[0] = r->strides[1] = 1;
    }
    if (rounds_to_bf16(setup)) { /* The two tensors that the pass reads. */
        r->src.type = pass.primitive == CONV_DATA ? dnnl_f32 : dnnl_bf16;
        r->weights.type = pass.primitive == CONV_FILTER ? dnnl_f32 : dnnl_bf16;
        r->dst.type = pass.primitive == CONV ? dnnl_f32 : dnnl_bf16;
    }
    if (setup->features & OPD_FEATURE_BIAS)
        r->bias = shape_of(setup->inputs[OPD_CONV_BIAS]);
    TRY(check_window(setup, r));
    /* The brgemm kernels drop the bias or crash where a window is all padding. */
    r->shunned = pass.primitive == CONV && has_empty_window(r) ? "brg" : NULL;
    return OPD_OK;
}

static dnnl_primitive_desc_t describe_pass(const opd_setup *setup, struct pass pass,
                                           struct request *r)
{
    r->src = shape_of(pass.src);
    r->dst = shape_of(pass.dst);
    return describe(setup, r);
}

/* When this kernel cuts a long sum into parts, it reads the sums so far in whole vectors. With
 * channels last, that goes past the end of a tensor whose channels do not fill them. */
static bool overreads(struct pass pass, const_dnnl_primitive_desc_t desc, int64_t groups)
{
    const opd_desc *written = pass.primitive == CONV_DATA ? pass.src : pass.dst;
    return desc && (pass.primitive == CONV_DATA || pass.primitive == DECONV) &&
           written->layout == OPD_NHWC && written->dims[1] / groups % LINE_FLOATS &&
           strstr(implementation_of(desc), "jit:avx512");
}

/* Outside these layers, oneDNN 2.6 and 3.x give wrong sums or read scratch that they have not
 * written: for odd channels, for a map narrower than the filter, and in 3-D. With AMX, their int8
 * twins fail where the stride skips pixels. */
static bool is_sound_in_bf16(const opd_conv_params *p, bool picks)
{
    bool sound = p->in_channels % 16 == 0 && p->out_channels % 16 == 0;
    for (int a = OPD_H; a <= OPD_W; a++) {
        const int64_t reach = (p->kernel[a] - 1) * p->dilation[a] + 1;
        sound &= (picks || p->stride[a] <= p->kernel[a]) && p->in[a] >= reach &&
                 max64(p->pad_before[a], p->pad_after[a]) <= reach / 2;
    }
    return sound;
}

static struct product_size size_of(const opd_conv_params *p, enum primitive primitive)
{
    const int64_t taps = volume(p->kernel);
    if (primitive == CONV_DATA)
        return (struct product_size){p->batch * volume(p->in), p->out_channels * taps,
                                     p->in_channels};
    return (struct product_size){p->batch * volume(p->out), p->in_channels * taps, p->out_channels};
}

/* Channels last stays if oneDNN is fast in it. Otherwise oneDNN chooses. */
static opd_status query(opd_setup *setup, struct pass pass)
{
    const int64_t groups = ((const opd_conv_params *)setup->params)->groups;
    const bool channels_last = setup->key->layout == OPD_NHWC;
    if (rounds_to_bf16(setup) &&
        !is_sound_in_bf16(setup->params, picks_pixels(setup, pass.primitive)))
        return setup->host->fail(
            OPD_DECLINED,
            "takes channels in sixteens, and a filter that fits the map and skips none of it");
    if (!is_native(pass.filter) || is_blocked(pass.filter))
        set_form(pass.filter, CHANNELS_FIRST);
    if (setup->features & OPD_FEATURE_BIAS)
        set_form(setup->inputs[OPD_CONV_BIAS], CHANNELS_FIRST);
    set_form(pass.src, CHANNELS_LAST);
    set_form(pass.dst, CHANNELS_LAST);
    struct request r;
    TRY(make_request(setup, pass, &r));
    dnnl_primitive_desc_t desc =
        channels_last || rounds_to_bf16(setup) ? describe(setup, &r) : NULL;
    if (rounds_to_bf16(setup))
        return judge_bf16(setup, desc, size_of(setup->params, pass.primitive));
    if (!is_fast(desc) || overreads(pass, desc, groups)) {
        dnnl_primitive_desc_destroy(desc);
        r.src.tag = r.dst.tag = dnnl_format_tag_any;
        dnnl_primitive_desc_t any = describe(setup, &r);
        if (any) {
            adopt_layout(pass.src, layout_of(any, pass.src_argument));
            adopt_layout(pass.dst, layout_of(any, pass.dst_argument));
        }
        dnnl_primitive_desc_destroy(any);
        desc = describe_pass(setup, pass, &r);
    }
    if (!desc || overreads(pass, desc, groups)) {
        dnnl_primitive_desc_destroy(desc);
        set_form(pass.src, CHANNELS_FIRST);
        set_form(pass.dst, CHANNELS_FIRST);
        desc = describe_pass(setup, pass, &r);
    }
    return judge(setup, desc);
}

/* The most terms of one result, in any pass but the filter's. */
static int64_t count_terms(const opd_conv_params *p, enum primitive primitive)
{
    int64_t terms = (primitive == CONV_DATA ? p->out_channels : p->in_channels) / p->groups;
    const int64_t *source = primitive == CONV_DATA ? p->out : p->in;
    for (int a = 0; a < OPD_AXES; a++)
        terms *= min64(p->kernel[a], source[a]);
    return terms;
}

/* A filter gradient as oneDNN sees it, which is one of its pieces. */
struct piece_setup {
    opd_setup setup;
    opd_conv_params params;
    opd_desc input, grads, *inputs[OPD_CONV_OUTPUT_GRAD + 1];
};

static opd_setup *pose_piece(struct piece_setup *piece, const opd_setup *whole)
{
    *piece = (struct piece_setup){
        *whole,
        piece_params(whole->params),
        *whole->inputs[OPD_CONV_INPUT],
        *whole->inputs[OPD_CONV_OUTPUT_GRAD],
        {[OPD_CONV_INPUT] = &piece->input, [OPD_CONV_OUTPUT_GRAD] = &piece->grads}};
    piece->setup.params = &piece->params;
    piece->setup.inputs = piece->inputs;
    piece->setup.input_count = OPD_CONV_OUTPUT_GRAD + 1;
    piece->input.dims[0] = piece->grads.dims[0] = piece->params.batch;
    for (int i = 2, rank = piece->input.rank; i < rank; i++) {
        piece->input.dims[i] = piece->params.in[OPD_AXES - rank + i];
        piece->grads.dims[i] = piece->params.out[OPD_AXES - rank + i];
    }
    return &piece->setup;
}

static opd_status query_filter_pass(opd_setup *setup)
{
    TRY(check_sizes(setup));
    struct piece_setup piece;
    pose_piece(&piece, setup);
    TRY(query(&piece.setup, find_pass(&piece.setup)));
    set_form_like(setup->inputs[OPD_CONV_INPUT], &piece.input);
    set_form_like(setup->inputs[OPD_CONV_OUTPUT_GRAD], &piece.grads);
    setup->reluctance = piece.setup.reluctance;
    return OPD_OK;
}

static struct sums sums_of(const opd_setup *setup, struct pass pass)
{
    const opd_conv_params *p = setup->params;
    const struct image src = image_of(pass.src), dst = image_of(pass.dst);
    if (pass.primitive == CONV_FILTER)
        return (struct sums){CONV_FILTER, *p, src, image_of(pass.filter), .grads = dst};
    if (pass.primitive == CONV_DATA)
        return (struct sums){CONV_DATA, opd_conv_reversed(p), .source = dst, .result = src};
    return (struct sums){pass.primitive, *p, .source = src, .result = dst};
}

static opd_status prepare(opd_setup *setup, struct pass whole)
{
    struct piece_setup piece;
    const opd_setup *posed = whole.primitive == CONV_FILTER ? pose_piece(&piece, setup) : setup;
    const struct pass pass = find_pass(posed);
    const struct sums sums = sums_of(setup, whole);
    struct request r;
    TRY(make_request(posed, pass, &r));
    return product_prepare(setup, &sums, &r, input_shape(posed, pass),
                           filter_shape(posed->params, pass.primitive, pass.filter));
}

/* oneDNN sums the bias only along with the filter, which another backend may have got. */
static bool is_bias_pass(const opd_setup *setup)
{
    return setup->features & OPD_FEATURE_PASS(OPD_BIAS_GRAD);
}

static opd_status query_pass(opd_setup *setup)
{
    if (is_bias_pass(setup)) {
        set_form(setup->inputs[OPD_CONV_OUTPUT_GRAD],
                 setup->key->layout == OPD_NCHW ? CHANNELS_FIRST : CHANNELS_LAST);
        set_form(setup->outputs[OPD_BIAS_GRAD], CHANNELS_FIRST);
        return OPD_OK;
    }
    const struct pass pass = find_pass(setup);
    if (pass.primitive == CONV_FILTER)
        return query_filter_pass(setup);
    TRY(query(setup, pass));
    if (setup->features & OPD_FEATURE_RESIDUAL)
        set_form_like(setup->inputs[OPD_CONV_RESIDUAL], pass.dst);
    return check_terms(setup, count_terms(setup->params, pass.primitive));
}

static opd_status prepare_pass(opd_setup *setup)
{
    if (!is_bias_pass(setup))
        return prepare(setup, find_pass(setup));
    snprintf(setup->detail, sizeof setup->detail, "channel sums, outside oneDNN");
    return program_begin(setup, sizeof(struct program)) ? OPD_OK : OPD_OUT_OF_MEMORY;
}

static opd_status execute(const opd_call *call)
{
    return is_bias_pass(call->setup) ? bias_grad_execute(call) : product_execute(call);
}

#define HOOKS PROGRAM_KERNEL, .query = query_pass, .prepare = prepare_pass, .execute = execute

const opd_kernel conv_kernel = {HOOKS, .name = "convolution", .user = &(const enum primitive){CONV},
                                .features = OPD_FEATURE_ANY_GEOMETRY | FUSIONS};
const opd_kernel deconv_kernel = {HOOKS, .name = "deconvolution",
                                  .user = &(const enum primitive){DECONV},
                                  .features = OPD_FEATURE_ANY_GEOMETRY | FUSIONS};
const opd_kernel conv_grad_kernel = {HOOKS, .name = "convolution",
                                     .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_PASS};

#define IN_BF16 HOOKS, .name = "bf16_convolution", .accuracy = OPD_ACCURACY_BF16
#define UNGROUPED (OPD_FEATURE_ANY_GEOMETRY & ~OPD_FEATURE_GROUPS)

const opd_kernel bf16_conv_kernel = {IN_BF16, .user = &(const enum primitive){CONV},
                                     .features = UNGROUPED | FUSIONS};
const opd_kernel bf16_conv_grad_kernel = {IN_BF16, .features = UNGROUPED |
                                                               OPD_FEATURE_PASS(OPD_INPUT_GRAD) |
                                                               OPD_FEATURE_PASS(OPD_FILTER_GRAD)};
