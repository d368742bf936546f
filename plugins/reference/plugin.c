/* Plain loops in double, for every operator: the oracle of the tests, and the last resort. */
#include "reference.h"

#define LISTS                                                                             \
    conv_list, matmul_list, pool_list, lrn_list, batch_norm_list, elementwise_list,       \
        arithmetic_list, lines_list, lookup_list, find_list, sample_list, recurrent_list, \
        random_list, int8_list, attention_list, stft_list
typedef const struct entry list[];
extern list LISTS;

static opd_status be_reluctant(opd_setup *setup)
{
    setup->reluctance = "plain loops, written for checking and not for speed";
    return OPD_OK;
}

static opd_status execute(const opd_call *call)
{
    const struct entry *entry = call->setup->kernel->user;
    if (entry->cell)
        write_cells(call, 0, entry->cell);
    else
        for (int64_t i = 0, count = opd_element_count(call->setup->outputs[0]); i < count; i++)
            entry->element(call, i);
    return OPD_OK;
}

static opd_status add_kernel(opd_backend *self, const struct entry *entry)
{
    opd_kernel kernel = {.size = sizeof kernel,
                         .op = entry->op,
                         .name = entry->is_int8 ? "int8_loops" : "loops",
                         .dtypes = (uint32_t)entry->dtypes,
                         .layout = OPD_STRIDED,
                         .variant = entry->is_int8 ? OPD_VARIANT_INT8 : OPD_VARIANT_PLAIN,
                         .features = entry->features,
                         .keeps_nan = true,
                         .query = be_reluctant,
                         .prepare = entry->prepare,
                         .execute = entry->execute ? entry->execute : execute,
                         .user = entry};
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (entry->dtypes & FLOATS && opd_is_float(dtype))
            kernel.dtypes |= OPD_DTYPE_BIT(dtype);
    return self->host->add_kernel(self, &kernel);
}

static opd_status start(opd_backend *self)
{
    static const struct entry *const lists[] = {LISTS, NULL};
    for (size_t i = 0; lists[i]; i++)
        for (const struct entry *entry = lists[i]; entry->op; entry++)
            OPD_TRY(add_kernel(self, entry));
    return OPD_OK;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start);
