/* Vector code for the operators between convolutions. */
#include "micro.h"

/* Of two kernels that take the same problem, the earlier one wins. */
#define LISTS                                                                               \
    reorder_list, convert_list, elementwise_list, arithmetic_list, typed_list, random_list, \
        lines_list, typed_lines_list, top_k_list, pool_list, resize_list, filter_list,      \
        sample_list, gather_list, find_list, bytes_list, byte_lines_list, layer_norm_list,  \
        norm_rows_list, batch_norm_list, pool_grad_list, lrn_list, rotary_list, bits_list,  \
        stft_list
typedef const opd_kernel list[];
extern list LISTS;
extern const opd_schema layer_norm_schema;

static opd_status start(opd_backend *self)
{
    static const opd_kernel *const lists[] = {LISTS, NULL};
    snprintf(self->detail, sizeof self->detail, "%s", ISA_PICK(arithmetic, self->isa)->name);
    /* A kernel for ALL_DTYPES finds an element by its address, which one below a byte lacks. */
    uint32_t addressable = 0;
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        addressable |= opd_traits(dtype)->bits >= 8 ? OPD_DTYPE_BIT(dtype) : 0;
    for (size_t i = 0; lists[i]; i++)
        for (const opd_kernel *listed = lists[i]; listed->op; listed++) {
            opd_kernel kernel = *listed;
            kernel.dtypes &= addressable;
            TRY(self->host->add_kernel(self, &kernel));
        }
    return OPD_OK;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .ops = OPD_LIST(opd_schema, &layer_norm_schema));
