/* gather, as one copy for each index. */
#include "../common/util.h"
#include "kernels.h"

#include <inttypes.h>
#include <string.h>

/* The index at `offset` among gather's, counted from the start. */
static opd_status gather_index(const opd_call *call, int64_t offset, int64_t *index)
{
    const int64_t length = ((const opd_gather_params *)call->params)->length;
    const void *indices = call->inputs[OPD_GATHER_INDICES];
    const int64_t given = call->setup->inputs[OPD_GATHER_INDICES]->dtype == OPD_S64
                              ? ((const int64_t *)indices)[offset]
                              : ((const int32_t *)indices)[offset];
    *index = given < 0 ? given + length : given;
    if (*index < 0 || *index >= length)
        return call->host->fail(OPD_INVALID_ARGUMENT,
                                "index %" PRId64 " is outside an axis of size %" PRId64, given,
                                length);
    return OPD_OK;
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_gather_params *p = call->params;
    const int64_t bytes = p->inner * (int64_t)element_bytes(call->setup->key->dtype);
    const int64_t block = ceil_div(TASK_ELEMENTS, p->inner);
    for (int64_t i = task * block; i < min64(p->outer * p->indices, (task + 1) * block); i++) {
        int64_t index = 0;
        if (gather_index(call, i % p->indices, &index) == OPD_OK)
            memcpy((char *)call->outputs[0] + i * bytes,
                   (const char *)call->inputs[0] + (i / p->indices * p->length + index) * bytes,
                   (size_t)bytes);
    }
}

static opd_status execute(const opd_call *call)
{
    const opd_gather_params *p = call->params;
    for (int64_t i = 0, index = 0; i < p->indices; i++)
        TRY(gather_index(call, i, &index));
    call->host->parallel_for(
        call, ceil_div(p->outer * p->indices, ceil_div(TASK_ELEMENTS, p->inner)), run_task, call);
    return OPD_OK;
}

const opd_kernel gather_kernel = {.size = sizeof(opd_kernel),
                                  .op = "gather",
                                  .name = "copy",
                                  .dtypes = ALL_DTYPES,
                                  .keeps_nan = true,
                                  .execute = execute};
