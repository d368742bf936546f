/* gather and scatter, as one copy for each index. */
#include "../../common/util.h"
#include "../kernels.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

SPECIALIZED int64_t given_index(const opd_call *call, int64_t i)
{
    const void *indices = call->inputs[OPD_GATHER_INDICES];
    return call->setup->inputs[OPD_GATHER_INDICES]->dtype == OPD_S64
               ? ((const int64_t *)indices)[i]
               : ((const int32_t *)indices)[i];
}

/* Counted from the start. */
SPECIALIZED int64_t index_at(const opd_call *call, int64_t i, int64_t length)
{
    const int64_t given = given_index(call, i);
    return given < 0 ? given + length : given;
}

/* The input is a vector that repeats one element, which is read where it is. */
static bool is_repeated(const opd_setup *setup)
{
    const opd_desc *input = setup->inputs[OPD_GATHER_INPUT];
    return input->rank == 1 && input->dims[0] > 1 && input->layout == OPD_STRIDED &&
           input->strides[0] == 0;
}

static opd_status query(opd_setup *setup)
{
    for (int i = is_repeated(setup) ? OPD_GATHER_INDICES : 0; i < setup->input_count; i++)
        setup->inputs[i]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    return OPD_OK;
}

/* Writes `count` copies of the input's first element to the output. */
static void repeat(const opd_call *call, int64_t count)
{
    const int64_t width = opd_element_bytes(call->setup->key->dtype), bytes = count * width;
    char *out = memmove(call->outputs[0], call->inputs[OPD_GATHER_INPUT], (size_t)width);
    for (int64_t done = width, more = 0; done < bytes; done += more) {
        more = min64(min64(done, TASK_ELEMENTS), bytes - done);
        memcpy(out + done, out, (size_t)more);
    }
}

static opd_status check_indices(const opd_call *call, const opd_gather_params *p)
{
    for (int64_t i = 0; i < p->indices; i++)
        if ((uint64_t)index_at(call, i, p->length) >= (uint64_t)p->length)
            return call->host->fail(OPD_INVALID_ARGUMENT,
                                    "index %" PRId64 " is outside an axis of size %" PRId64,
                                    given_index(call, i), p->length);
    return OPD_OK;
}

/* `picks` count through all the outer axes. */
SPECIALIZED void move_slices(const opd_call *call, const opd_gather_params *p, struct range picks,
                             int64_t bytes, bool scatters)
{
    const char *in = call->inputs[scatters ? OPD_SCATTER_UPDATES : OPD_GATHER_INPUT];
    char *out = call->outputs[0];
    int64_t outer = picks.begin, i = take_digit(&outer, p->indices);
    for (int64_t pick = picks.begin; pick < picks.end; outer++, i = 0)
        for (; i < p->indices && pick < picks.end; i++, pick++) {
            const int64_t slice = outer * p->length + index_at(call, i, p->length);
            memcpy(out + (scatters ? slice : pick) * bytes, in + (scatters ? pick : slice) * bytes,
                   (size_t)bytes);
        }
}

/* A slice of one element is a move of a known width, and not a call. */
SPECIALIZED void move(const opd_call *call, const opd_gather_params *p, struct range picks,
                      bool scatters)
{
    const int64_t bytes = p->inner * opd_element_bytes(call->setup->key->dtype);
    if (bytes == 4)
        move_slices(call, p, picks, 4, scatters);
    else if (bytes == 8)
        move_slices(call, p, picks, 8, scatters);
    else
        move_slices(call, p, picks, bytes, scatters);
}

static void gather_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_gather_params *p = call->params;
    move(call, p, take_block(&task, p->outer * p->indices, ceil_div(TASK_ELEMENTS, p->inner)),
         false);
}

static opd_status execute_gather(const opd_call *call)
{
    const opd_gather_params *p = call->params;
    TRY(check_indices(call, p));
    if (is_repeated(call->setup))
        repeat(call, p->indices);
    else
        call->host->parallel_for(call,
                                 ceil_div(p->outer * p->indices, ceil_div(TASK_ELEMENTS, p->inner)),
                                 gather_task, call);
    return OPD_OK;
}

static void combine(float *restrict out, const float *restrict update, int64_t count,
                    opd_binary function)
{
    for (int64_t i = 0; function == OPD_ADD && i < count; i++)
        out[i] += update[i];
    for (int64_t i = 0; function == OPD_MUL && i < count; i++)
        out[i] *= update[i];
    for (int64_t i = 0; function > OPD_MUL && i < count; i++)
        if (isnan(update[i]) || (function == OPD_MAX ? update[i] > out[i] : update[i] < out[i]))
            out[i] = update[i];
}

/* Indices may repeat, so only the outer axes are shared among threads. */
static int64_t scatter_block(const opd_gather_params *p)
{
    return ceil_div(TASK_ELEMENTS, (p->length + p->indices) * p->inner);
}

static void scatter_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_scatter_params *params = call->params;
    const opd_gather_params *p = params->shape;
    const struct range outer = take_block(&task, p->outer, scatter_block(p));
    const struct range picks = {outer.begin * p->indices, outer.end * p->indices};
    const int64_t bytes = p->length * p->inner * opd_element_bytes(call->setup->key->dtype);
    if (is_repeated(call->setup))
        repeat(call, p->length);
    else if (call->outputs[0] != call->inputs[OPD_GATHER_INPUT])
        memcpy((char *)call->outputs[0] + outer.begin * bytes,
               (const char *)call->inputs[OPD_GATHER_INPUT] + outer.begin * bytes,
               (size_t)(range_size(outer) * bytes));
    if (params->replaces && p->indices)
        move(call, p, picks, true);
    for (int64_t pick = picks.begin; !params->replaces && pick < picks.end; pick++) {
        const int64_t slice =
            pick / p->indices * p->length + index_at(call, pick % p->indices, p->length);
        combine((float *)call->outputs[0] + slice * p->inner,
                (const float *)call->inputs[OPD_SCATTER_UPDATES] + pick * p->inner, p->inner,
                params->function);
    }
}

static opd_status query_scatter(opd_setup *setup)
{
    return setup->features && setup->key->dtype != OPD_F32
               ? setup->host->fail(OPD_DECLINED, "it combines only f32")
               : query(setup);
}

static opd_status execute_scatter(const opd_call *call)
{
    const opd_gather_params *p = ((const opd_scatter_params *)call->params)->shape;
    TRY(check_indices(call, p));
    call->host->parallel_for(call, ceil_div(p->outer, scatter_block(p)), scatter_task, call);
    return OPD_OK;
}

const opd_kernel gather_list[] = {
    VECTOR_KERNEL("gather", "copy", .dtypes = ALL_DTYPES, .query = query,
                  .execute = execute_gather),
    VECTOR_KERNEL("scatter", "copy", .dtypes = ALL_DTYPES,
                  .features = OPD_FEATURE_FUNCTION(OPD_ADD) | OPD_FEATURE_FUNCTION(OPD_MUL) |
                              OPD_FEATURE_FUNCTION(OPD_MAX) | OPD_FEATURE_FUNCTION(OPD_MIN),
                  .query = query_scatter, .execute = execute_scatter),
    {0}};
