/* Pooling and LRN, whose gradients want the workspace that the forward primitive wrote.
 *
 * It travels in the operator's state, behind a tag that names the primitive and its layout. A
 * gradient that does not find its own tag there first runs the forward primitive itself. */
#include "../common/hash.h"
#include "kernels.h"
#include "sweeps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct stateful {
    struct program program;
    struct address spare; /* For a workspace that is not in the state. */
    bool fits_state;
    char tag[OPD_STATE_TAG_BYTES];
};

static bool is_gradient(const opd_setup *setup)
{
    return setup->input_count > 1;
}

static bool is_pool(const opd_setup *setup)
{
    return setup->features & (OPD_FEATURE_MAX | OPD_FEATURE_AVERAGE);
}

/* As oneDNN sees it. Its LRN then takes each square off a running sum as the window moves on, so
 * a NaN or a large value spoils all the later channels. */
static bool is_in_planes(const opd_desc *desc)
{
    return !is_blocked(desc) && (desc->layout == OPD_NCHW || image_of(desc).pixels == 1);
}

static struct request forward_request(const opd_setup *setup)
{
    const bool gradient = is_gradient(setup);
    struct request r = {
        .training =
            gradient || (setup->features & OPD_FEATURE_STATE && setup->key->dtype == OPD_F32),
        .src = shape_of(gradient ? setup->outputs[0] : setup->inputs[0]),
        .dst = shape_of(gradient ? setup->inputs[OPD_GRAD_OUTPUT_GRAD] : setup->outputs[0])};
    if (!is_pool(setup)) {
        const opd_lrn_params *p = setup->params;
        r.primitive = LRN;
        r.function = (struct function){dnnl_lrn_across_channels, (float)p->alpha, (float)p->beta};
        r.count = p->window;
        r.k = (float)p->k;
        /* The AVX-512 gradient crashes for a size of 1, and is wrong for 7. */
        const bool misfits = gradient && p->window != 3 && p->window != 5;
        r.shunned = misfits || is_in_planes(setup->outputs[0]) ? "jit" : NULL;
        return r;
    }
    const opd_pool_params *p = setup->params;
    r.primitive = POOL;
    r.function.algorithm = setup->features & OPD_FEATURE_MAX ? dnnl_pooling_max
                           : setup->features & OPD_FEATURE_COUNT_PAD
                               ? dnnl_pooling_avg_include_padding
                               : dnnl_pooling_avg_exclude_padding;
    SET_WINDOW(r, p, r.src.rank - 2)
    for (int i = 0; i < r.src.rank - 2; i++) /* To oneDNN, an overhang is more padding. */
        r.after[i] = max64(r.after[i], (r.dst.dims[2 + i] - 1) * r.strides[i] +
                                           (r.kernel[i] - 1) * (r.gaps[i] + 1) + 1 - r.before[i] -
                                           r.src.dims[2 + i]);
    return r;
}

static dnnl_primitive_desc_t describe_main(const opd_setup *setup)
{
    struct request r = forward_request(setup);
    dnnl_primitive_desc_t forward = describe(setup, &r);
    if (!forward || !is_gradient(setup))
        return forward;
    r.primitive = is_pool(setup) ? POOL_GRAD : LRN_GRAD;
    r.forward = forward;
    dnnl_primitive_desc_t backward = describe(setup, &r);
    dnnl_primitive_desc_destroy(forward);
    return backward;
}

static opd_status choose_forms(opd_setup *setup)
{
    set_form(is_gradient(setup) ? setup->inputs[OPD_GRAD_STATE] : setup->outputs[1],
             CHANNELS_FIRST);
    return choose_form(setup, is_gradient(setup) ? 2 : 1, describe_main);
}

/* The most windows that one input can lie in. */
static int64_t count_overlaps(const opd_pool_params *p)
{
    int64_t overlaps = 1;
    for (int a = 0; a < OPD_AXES; a++)
        overlaps *= min64(p->kernel[a], p->out[a]);
    return overlaps;
}

static opd_status query_pool(opd_setup *setup)
{
    const bool counts_pad = setup->features & OPD_FEATURE_COUNT_PAD;
    const struct request r = forward_request(setup);
    TRY(check_window(setup, &r));
    if (counts_pad && setup->features & OPD_FEATURE_OVERHANG)
        return setup->host->fail(OPD_DECLINED,
                                 "oneDNN would count ceil_mode's overhang in the divisor");
    if (counts_pad && !is_gradient(setup) && opd_zero_point(setup->inputs[0], 0))
        return setup->host->fail(OPD_DECLINED, "oneDNN would pad with 0, not with the zero point");
    if (setup->key->dtype != OPD_F32 &&
        min64(opd_element_count(setup->inputs[0]), opd_element_count(setup->outputs[0])) < 128)
        return setup->host->fail(OPD_DECLINED,
                                 "oneDNN would reach outside an int8 tensor of under two vectors");
    if (setup->features & OPD_FEATURE_AVERAGE && !is_gradient(setup) &&
        setup->key->dtype == OPD_F32 &&
        volume(((const opd_pool_params *)setup->params)->kernel) > 1024)
        return setup->host->fail(
            OPD_DECLINED, "oneDNN's running sum would lose accuracy in a window of over 1024");
    if (is_gradient(setup))
        TRY(check_terms(setup, count_overlaps(setup->params)));
    if (has_empty_window(&r))
        return setup->host->fail(OPD_DECLINED, "a window lies wholly in the padding");
    return choose_forms(setup);
}

static opd_status query_lrn(opd_setup *setup)
{
    const opd_lrn_params *p = setup->params;
    TRY(check_sizes(setup));
    if (p->window % 2 == 0)
        return setup->host->fail(
            OPD_DECLINED, "for the even size %" PRId64 ", oneDNN uses another window", p->window);
    if (setup->inputs[0]->rank > 5)
        return setup->host->fail(OPD_DECLINED, "oneDNN's LRN takes at most 5 axes");
    return choose_forms(setup);
}

static void write_tag(struct stateful *s, const opd_setup *setup,
                      const_dnnl_primitive_desc_t forward)
{
    const char *name = implementation_of(forward);
    const size_t params_bytes = *(const size_t *)setup->params;
    uint64_t hash = hash_bytes(layout_hash(layout_of(forward, DNNL_ARG_SRC)), name, strlen(name));
    hash =
        hash_bytes(hash_bytes(hash, setup->params, params_bytes), dnnl_version(), 3 * sizeof(int));
    snprintf(s->tag, sizeof s->tag, "mkldnn %016" PRIx64, hash);
}

static opd_status prepare(opd_setup *setup)
{
    struct stateful *s = program_begin(setup, sizeof *s);
    if (!s)
        return OPD_OUT_OF_MEMORY;
    struct program *program = &s->program;
    const struct request r = forward_request(setup);
    const bool gradient = is_gradient(setup);
    const opd_desc *state = gradient ? setup->inputs[OPD_GRAD_STATE] : setup->outputs[1];
    dnnl_primitive_desc_t forward = describe(setup, &r);
    const size_t bytes =
        forward ? dnnl_memory_desc_get_size(layout_of(forward, DNNL_ARG_WORKSPACE)) : 0;
    const struct address workspace = AT(bytes ? MOVABLE : NOWHERE, 0);
    s->fits_state = bytes && state && OPD_STATE_TAG_BYTES + bytes <= (size_t)state->dims[0];
    if (s->fits_state)
        write_tag(s, setup, forward);
    if (gradient || !s->fits_state)
        s->spare = program_reserve(program, bytes);

    const struct stage *main = NULL;
    if (!gradient || bytes) {
        const struct address output =
            gradient ? program_reserve(program,
                                       dnnl_memory_desc_get_size(layout_of(forward, DNNL_ARG_DST)))
                     : AT(OUTPUT, 0);
        main = program_add(program, forward,
                           ARGUMENTS({DNNL_ARG_SRC, .address = AT(INPUT, 0)},
                                     {DNNL_ARG_DST, .address = output},
                                     {DNNL_ARG_WORKSPACE, .address = workspace}));
    } else {
        dnnl_primitive_desc_destroy(forward);
    }
    if (gradient)
        main =
            program_add(program, describe_main(setup),
                        ARGUMENTS({DNNL_ARG_SRC,
                                   .address = AT(is_pool(setup) ? NOWHERE : INPUT, OPD_GRAD_INPUT)},
                                  {DNNL_ARG_DIFF_DST, .address = AT(INPUT, OPD_GRAD_OUTPUT_GRAD)},
                                  {DNNL_ARG_WORKSPACE, .address = workspace},
                                  {DNNL_ARG_DIFF_SRC, .address = AT(OUTPUT, 0)}));
    return program_finish(program, main);
}

/* oneDNN's maximum starts from -FLT_MAX, and passes over NaN. */
static bool defeats_maximum(const opd_call *call)
{
    if (!(call->setup->features & OPD_FEATURE_MAX) || call->setup->key->dtype != OPD_F32)
        return false;
    const struct image input = image_of(call->setup->inputs[0]);
    return has_extremes(call, call->inputs[0], image_elements(&input));
}

static opd_status execute(const opd_call *call)
{
    const struct stateful *s = call->data;
    const bool gradient = is_gradient(call->setup);
    char *state = gradient ? (char *)call->inputs[OPD_GRAD_STATE] : call->outputs[1];
    if (state && !gradient)
        memcpy(state, s->tag, sizeof s->tag);
    const bool in_state = state && s->fits_state && memcmp(state, s->tag, sizeof s->tag) == 0;
    if (!(gradient && in_state) && defeats_maximum(call)) {
        if (state && !gradient)
            memset(state, 0, sizeof s->tag);
        max_pool_plainly(call);
        return OPD_OK;
    }
    void *workspace = in_state        ? state + sizeof s->tag
                      : call->scratch ? (char *)call->scratch + s->spare.index
                                      : NULL;
    return program_run(call, gradient && in_state, &workspace);
}

const opd_kernel pool_kernel = {PROGRAM_KERNEL,
                                .name = "pooling",
                                .dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_U8) |
                                          OPD_DTYPE_BIT(OPD_S8),
                                .features = OPD_FEATURE_ANY_POOL | OPD_FEATURE_STATE,
                                .query = query_pool,
                                .prepare = prepare,
                                .execute = execute};
const opd_kernel lrn_kernel = {
    PROGRAM_KERNEL,     .name = "lrn",      .features = OPD_FEATURE_STATE,
    .query = query_lrn, .prepare = prepare, .execute = execute};
