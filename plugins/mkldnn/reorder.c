/* reorder, and so transpose: between plain and blocked layouts, with casts and quantization.
 *
 * oneDNN drops the zero point for some shapes, adds it before rounding, and casts NaN to one end of
 * the range. So quantization and casts of floats are our own, on plain copies of the ends that are
 * blocked:
 *
 *     [blocked input ->] plain -> quantize -> plain [-> blocked output]
 */
#include "../common/quantization/convert.h"
#include "kernels.h"

#include <stdio.h>
#include <string.h>

struct reorder {
    struct program program;
    const struct conversion *conversion; /* NULL if oneDNN does it all. */
    struct address copies[2];            /* Of the input and the output; NOWHERE if it is plain. */
};

/* A cast of floats to integers is quantization with a scale of 1. */
static bool quantizes(const opd_setup *setup)
{
    return setup->features & OPD_FEATURE_QUANTIZATION ||
           (setup->inputs[0]->dtype == OPD_F32 && setup->outputs[0]->dtype != OPD_F32);
}

static opd_status check_side(const opd_setup *setup, const opd_desc *desc)
{
    const opd_host *host = setup->host;
    if (!type_of(desc->dtype))
        return host->fail(OPD_DECLINED, "takes only f32, s32, s8 and u8");
    if (desc->layout == OPD_PRIVATE && !is_blocked(desc))
        return host->fail(OPD_DECLINED, "does not know the layout %s", desc->format->name);
    for (int i = 0; !quantizes(setup) && desc->layout == OPD_STRIDED && i < desc->rank; i++)
        if (desc->dims[i] > 1 &&
            (desc->strides[i] <= 0 || desc->strides[i] * desc->dims[i] > INT32_MAX / 4))
            return host->fail(OPD_DECLINED, "oneDNN takes only positive strides within 2 GB");
    return OPD_OK;
}

static bool has_gaps(const opd_desc *desc)
{
    int64_t reach = 1;
    for (int i = 0; i < desc->rank; i++)
        reach += (desc->dims[i] - 1) * desc->strides[i];
    return desc->layout == OPD_STRIDED && reach != opd_element_count(desc);
}

static opd_status query(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    TRY(check_side(setup, from));
    TRY(check_side(setup, to));
    TRY(check_sizes(setup));
    if (to->dtype == OPD_S32)
        return setup->host->fail(OPD_DECLINED,
                                 "oneDNN would round large s32 values, by way of floats");
    if (quantizes(setup))
        return convert_query(setup);
    const struct request copy = {REORDER, .src = shape_of(from), .dst = shape_of(to)};
    dnnl_primitive_desc_t desc = describe(setup, &copy);
    /* That one takes all the axes outside a transposed square for a single one. */
    if (desc && strcmp(implementation_of(desc), "jit:blk") == 0 &&
        (has_gaps(from) || has_gaps(to))) {
        dnnl_primitive_desc_destroy(desc);
        return setup->host->fail(OPD_DECLINED, "oneDNN would misplace the blocks of such a view");
    }
    return judge(setup, desc);
}

/* The end itself, or else a copy in scratch with channels last. */
static opd_desc plain_end(struct reorder *r, int end, const opd_desc *desc)
{
    opd_desc plain = *desc;
    if (!is_blocked(desc))
        return plain;
    set_form(&plain, CHANNELS_LAST);
    const struct shape shape = shape_of(&plain);
    for (int i = 0; i < plain.rank; i++)
        plain.strides[i] = shape.strides[i];
    r->copies[end] = program_reserve(&r->program, (size_t)opd_element_count(desc) *
                                                      opd_element_bytes(desc->dtype));
    return plain;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_desc *from = setup->inputs[0], *to = setup->outputs[0];
    struct reorder *r = program_begin(setup, sizeof *r);
    if (!r)
        return OPD_OUT_OF_MEMORY;
    struct program *program = &r->program;
    if (!quantizes(setup)) {
        program_add_copy(program, shape_of(from), AT(INPUT, 0), shape_of(to), AT(OUTPUT, 0));
        return program_finish(program, program->stages);
    }
    const opd_desc plain[] = {plain_end(r, 0, from), plain_end(r, 1, to)};
    r->conversion = convert_plan(setup, &plain[0], &plain[1]);
    if (!r->conversion)
        return OPD_OUT_OF_MEMORY;
    if (is_blocked(from))
        program_add_copy(program, shape_of(from), AT(INPUT, 0), shape_of(&plain[0]), r->copies[0]);
    if (is_blocked(to))
        program_add_copy(program, shape_of(&plain[1]), r->copies[1], shape_of(to), AT(OUTPUT, 0));
    snprintf(setup->detail, sizeof setup->detail, "quantization, outside oneDNN");
    return program_finish(program, NULL);
}

static opd_status execute(const opd_call *call)
{
    const struct reorder *r = call->data;
    if (!r->conversion)
        return program_execute(call);
    const bool copies_input = r->copies[0].base, copies_output = r->copies[1].base;
    char *scratch = call->scratch;
    if (copies_input)
        TRY(program_run_stage(call, 0, NULL));
    convert_run(call, r->conversion, copies_input ? scratch + r->copies[0].index : call->inputs[0],
                copies_output ? scratch + r->copies[1].index : call->outputs[0]);
    return program_run(call, copies_input, NULL);
}

const opd_kernel reorder_kernel = {PROGRAM_KERNEL,
                                   .name = "reorder",
                                   .dtypes = CONVERTIBLE,
                                   .features = OPD_FEATURE_CAST | OPD_FEATURE_QUANTIZATION |
                                               OPD_FEATURE_PRIVATE,
                                   .query = query,
                                   .prepare = prepare,
                                   .execute = execute};
