/* oneDNN 2.x or 3.x, called directly, with weights packed. The variant is "nhwc", or "any" for
 * oneDNN's own layout. The only reorder that is timed is a filter gradient's, to OIHW. */
#include "harness.h"

#include <dnnl.h>
#include <stdio.h>
#include <string.h>

enum { SRC, WEIGHTS, DST, BIAS, TENSORS };

static const int arguments[][TENSORS] = {
    [FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS},
    [DATA] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    [FILTER] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST}};
static const int results[] = {[FORWARD] = DST, [DATA] = SRC, [FILTER] = WEIGHTS};

static enum pass pass;
static dnnl_engine_t engine;
static dnnl_stream_t stream;
static dnnl_primitive_t convolution, delivery;
static dnnl_memory_t plain[TENSORS];
static dnnl_exec_arg_t args[TENSORS];

static void must(dnnl_status_t status)
{
    if (status != dnnl_success)
        die("a oneDNN call failed");
}

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t layout;

static layout describe(int rank, const dnnl_dims_t dims, dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t desc = NULL;
    must(dnnl_memory_desc_create_with_tag(&desc, rank, dims, dnnl_f32, tag));
    return desc;
}

static dnnl_primitive_desc_t plan(const layout *t, const dnnl_dims_t strides,
                                  const dnnl_dims_t gaps, const dnnl_dims_t pads)
{
    dnnl_primitive_desc_t result = NULL;
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    if (pass == FORWARD)
        must(dnnl_convolution_forward_primitive_desc_create(
            &result, engine, dnnl_forward_inference, direct, t[SRC], t[WEIGHTS], t[BIAS], t[DST],
            strides, gaps, pads, pads, NULL));
    else if (pass == DATA)
        must(dnnl_convolution_backward_data_primitive_desc_create(&result, engine, direct, t[SRC],
                                                                  t[WEIGHTS], t[DST], strides, gaps,
                                                                  pads, pads, NULL, NULL));
    else
        must(dnnl_convolution_backward_weights_primitive_desc_create(
            &result, engine, direct, t[SRC], t[WEIGHTS], NULL, t[DST], strides, gaps, pads, pads,
            NULL, NULL));
    return result;
}
#else
typedef const dnnl_memory_desc_t *layout;

static layout describe(int rank, const dnnl_dims_t dims, dnnl_format_tag_t tag)
{
    static dnnl_memory_desc_t descs[2 * TENSORS], *next = descs;
    must(dnnl_memory_desc_init_by_tag(next, rank, dims, dnnl_f32, tag));
    return next++;
}

static dnnl_primitive_desc_t plan(const layout *t, const dnnl_dims_t strides,
                                  const dnnl_dims_t gaps, const dnnl_dims_t pads)
{
    dnnl_convolution_desc_t desc;
    dnnl_primitive_desc_t result = NULL;
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    if (pass == FORWARD)
        must(dnnl_dilated_convolution_forward_desc_init(&desc, dnnl_forward_inference, direct,
                                                        t[SRC], t[WEIGHTS], t[BIAS], t[DST],
                                                        strides, gaps, pads, pads));
    else if (pass == DATA)
        must(dnnl_dilated_convolution_backward_data_desc_init(&desc, direct, t[SRC], t[WEIGHTS],
                                                              t[DST], strides, gaps, pads, pads));
    else
        must(dnnl_dilated_convolution_backward_weights_desc_init(
            &desc, direct, t[SRC], t[WEIGHTS], NULL, t[DST], strides, gaps, pads, pads));
    must(dnnl_primitive_desc_create(&result, &desc, NULL, engine, NULL));
    return result;
}
#endif

static dnnl_primitive_t make_reorder(dnnl_memory_t from, dnnl_memory_t to)
{
    layout from_layout = NULL, to_layout = NULL;
    dnnl_primitive_desc_t desc = NULL;
    dnnl_primitive_t primitive = NULL;
    must(dnnl_memory_get_memory_desc(from, &from_layout));
    must(dnnl_memory_get_memory_desc(to, &to_layout));
    must(dnnl_reorder_primitive_desc_create(&desc, from_layout, engine, to_layout, engine, NULL));
    must(dnnl_primitive_create(&primitive, desc));
    return primitive;
}

static void reorder(dnnl_primitive_t primitive, dnnl_memory_t from, dnnl_memory_t to)
{
    must(dnnl_primitive_execute(primitive, stream, 2,
                                (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}));
}

struct tensor {
    const dnnl_dim_t *dims;
    float *data;
    int rank;
    dnnl_format_tag_t given, wanted;
};

static void give(int t, const struct tensor *tensor, const_dnnl_primitive_desc_t desc)
{
    layout chosen = dnnl_primitive_desc_query_md(desc, dnnl_query_exec_arg_md, arguments[pass][t]);
    layout given = describe(tensor->rank, tensor->dims, tensor->given);
    must(dnnl_memory_create(&plain[t], given, engine, tensor->data));
    args[t] = (dnnl_exec_arg_t){arguments[pass][t], plain[t]};
    if (dnnl_memory_desc_equal(chosen, given))
        return;
    must(dnnl_memory_create(
        &args[t].memory, chosen, engine,
        new_floats((int64_t)(dnnl_memory_desc_get_size(chosen) / sizeof(float)))));
    reorder(make_reorder(plain[t], args[t].memory), plain[t], args[t].memory);
    if (t == results[pass])
        delivery = make_reorder(args[t].memory, plain[t]);
}

const char *contestant_prepare(struct layer *l, const char *variant)
{
    pass = l->pass;
    must(dnnl_engine_create(&engine, dnnl_cpu, 0));
    must(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    const bool grouped = l->groups > 1;
    const dnnl_dims_t input = {l->n, l->c_in, l->h, l->w},
                      output = {l->n, l->c_out, l->out_h, l->out_w}, bias = {l->c_out};
    const dnnl_dim_t filter[DNNL_MAX_NDIMS + 1] = {l->groups, l->c_out / l->groups,
                                                   l->c_in / l->groups, l->kh, l->kw};
    const dnnl_format_tag_t image = strcmp(variant, "nhwc") == 0 ? dnnl_nhwc : dnnl_format_tag_any;
    const struct tensor tensors[TENSORS] = {[SRC] = {input, l->input, 4, dnnl_nhwc, image},
                                            [WEIGHTS] = {filter + !grouped, l->filter, 4 + grouped,
                                                         grouped ? dnnl_goihw : dnnl_oihw,
                                                         dnnl_format_tag_any},
                                            [DST] = {output, l->output, 4, dnnl_nhwc, image},
                                            [BIAS] = {bias, l->bias, 1, dnnl_x, dnnl_x}};
    layout wanted[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        wanted[t] = describe(tensors[t].rank, tensors[t].dims, tensors[t].wanted);
    dnnl_primitive_desc_t desc =
        plan(wanted, (dnnl_dims_t){l->stride, l->stride},
             (dnnl_dims_t){l->dilation - 1, l->dilation - 1}, (dnnl_dims_t){l->pad, l->pad});
    must(dnnl_primitive_create(&convolution, desc));
    for (int t = 0; t < TENSORS && arguments[pass][t]; t++)
        give(t, &tensors[t], desc);

    static char what[64];
    const dnnl_version_t *version = dnnl_version();
    snprintf(what, sizeof what, "%d.%d.%d %s", version->major, version->minor, version->patch,
             variant);
    return what;
}

void contestant_run(void *unused)
{
    (void)unused;
    must(dnnl_primitive_execute(convolution, stream, pass == FORWARD ? TENSORS : BIAS, args));
    if (pass == FILTER && delivery)
        reorder(delivery, args[WEIGHTS].memory, plain[WEIGHTS]);
    must(dnnl_stream_wait(stream));
}

void contestant_collect(const struct layer *layer)
{
    (void)layer;
    if (delivery)
        reorder(delivery, args[results[pass]].memory, plain[results[pass]]);
}
