/* oneDNN 2.x or 3.x, called directly, with weights packed and no reorder timed. The variant is
 * "nhwc", or "any" for oneDNN's own layout. */
#include "harness.h"

#include <dnnl.h>
#include <stdio.h>
#include <string.h>

enum { INPUT, FILTER, BIAS, OUTPUT, TENSORS };

static dnnl_engine_t engine;
static dnnl_stream_t stream;
static dnnl_primitive_t convolution;
static dnnl_memory_t plain[TENSORS];
static dnnl_exec_arg_t args[TENSORS] = {
    {DNNL_ARG_SRC, NULL}, {DNNL_ARG_WEIGHTS, NULL}, {DNNL_ARG_BIAS, NULL}, {DNNL_ARG_DST, NULL}};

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
    must(dnnl_convolution_forward_primitive_desc_create(
        &result, engine, dnnl_forward_inference, dnnl_convolution_direct, t[INPUT], t[FILTER],
        t[BIAS], t[OUTPUT], strides, gaps, pads, pads, NULL));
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
    must(dnnl_dilated_convolution_forward_desc_init(&desc, dnnl_forward_inference,
                                                    dnnl_convolution_direct, t[INPUT], t[FILTER],
                                                    t[BIAS], t[OUTPUT], strides, gaps, pads, pads));
    must(dnnl_primitive_desc_create(&result, &desc, NULL, engine, NULL));
    return result;
}
#endif

static void reorder(dnnl_memory_t from, dnnl_memory_t to)
{
    layout from_layout = NULL, to_layout = NULL;
    dnnl_primitive_desc_t desc = NULL;
    dnnl_primitive_t primitive = NULL;
    must(dnnl_memory_get_memory_desc(from, &from_layout));
    must(dnnl_memory_get_memory_desc(to, &to_layout));
    must(dnnl_reorder_primitive_desc_create(&desc, from_layout, engine, to_layout, engine, NULL));
    must(dnnl_primitive_create(&primitive, desc));
    must(dnnl_primitive_execute(primitive, stream, 2,
                                (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}));
    must(dnnl_stream_wait(stream));
}

const char *contestant_prepare(const struct layer *l, const char *variant)
{
    must(dnnl_engine_create(&engine, dnnl_cpu, 0));
    must(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
    const bool grouped = l->groups > 1;
    const dnnl_dims_t input = {l->n, l->c_in, l->h, l->w},
                      output = {l->n, l->c_out, l->out_h, l->out_w}, bias = {l->c_out};
    const dnnl_dim_t filter[DNNL_MAX_NDIMS + 1] = {l->groups, l->c_out / l->groups,
                                                   l->c_in / l->groups, l->kh, l->kw};
    const dnnl_format_tag_t image = strcmp(variant, "nhwc") == 0 ? dnnl_nhwc : dnnl_format_tag_any;
    const struct {
        const dnnl_dim_t *dims;
        float *data;
        int rank;
        dnnl_format_tag_t given, wanted;
        dnnl_query_t query;
    } tensors[TENSORS] = {{input, l->input, 4, dnnl_nhwc, image, dnnl_query_src_md},
                          {filter + !grouped, l->filter, 4 + grouped,
                           grouped ? dnnl_goihw : dnnl_oihw, dnnl_format_tag_any,
                           dnnl_query_weights_md},
                          {bias, l->bias, 1, dnnl_x, dnnl_x, dnnl_query_weights_md},
                          {output, l->output, 4, dnnl_nhwc, image, dnnl_query_dst_md}};

    layout wanted[TENSORS];
    for (int t = 0; t < TENSORS; t++)
        wanted[t] = describe(tensors[t].rank, tensors[t].dims, tensors[t].wanted);
    dnnl_primitive_desc_t desc =
        plan(wanted, (dnnl_dims_t){l->stride, l->stride},
             (dnnl_dims_t){l->dilation - 1, l->dilation - 1}, (dnnl_dims_t){l->pad, l->pad});
    must(dnnl_primitive_create(&convolution, desc));
    for (int t = 0; t < TENSORS; t++) {
        layout chosen = dnnl_primitive_desc_query_md(desc, tensors[t].query, t == BIAS);
        must(dnnl_memory_create(&plain[t],
                                describe(tensors[t].rank, tensors[t].dims, tensors[t].given),
                                engine, tensors[t].data));
        must(dnnl_memory_create(
            &args[t].memory, chosen, engine,
            new_floats((int64_t)(dnnl_memory_desc_get_size(chosen) / sizeof(float)))));
        reorder(plain[t], args[t].memory);
    }

    static char what[64];
    const dnnl_version_t *version = dnnl_version();
    snprintf(what, sizeof what, "%d.%d.%d %s", version->major, version->minor, version->patch,
             variant);
    return what;
}

void contestant_run(void *unused)
{
    (void)unused;
    must(dnnl_primitive_execute(convolution, stream, TENSORS, args));
    must(dnnl_stream_wait(stream));
}

void contestant_collect(const struct layer *layer)
{
    (void)layer;
    reorder(args[OUTPUT].memory, plain[OUTPUT]);
}
