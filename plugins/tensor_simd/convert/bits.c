/* bit_cast and unpack, on compact tensors. */
#include "../../common/util.h"
#include "../kernels.h"

#include <string.h>

enum { TASK_BYTES = 1 << 16 };

static int64_t input_bytes(const opd_call *call)
{
    const opd_desc *input = call->setup->inputs[0];
    return opd_bytes_for(input->dtype, opd_element_count(input));
}

static struct range bytes_of(const opd_call *call, int64_t task)
{
    return (struct range){task * TASK_BYTES, min64((task + 1) * TASK_BYTES, input_bytes(call))};
}

static void copy_block(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct range bytes = bytes_of(call, task);
    memcpy((char *)call->outputs[0] + bytes.begin, (const char *)call->inputs[0] + bytes.begin,
           (size_t)range_size(bytes));
}

/* `sign` is the bit that counts as negative, or 0. The compiler vectorizes this. */
SPECIALIZED void unpack(uint8_t *restrict to, const uint8_t *restrict from, struct range bytes,
                        int bits, uint8_t sign)
{
    for (int64_t i = bytes.begin; i < bytes.end; i++) {
        UNROLL
        for (int j = 0; j < 8 / bits; j++)
            to[i * (8 / bits) + j] =
                (uint8_t)(((from[i] >> j * bits & ((1 << bits) - 1)) ^ sign) - sign);
    }
}

static void unpack_block(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const struct range bytes = bytes_of(call, task);
    const bool is_signed = call->setup->outputs[0]->dtype == OPD_S8;
    if (((const opd_unpack_params *)call->params)->bits == 4)
        unpack(call->outputs[0], call->inputs[0], bytes, 4, is_signed ? 8 : 0);
    else
        unpack(call->outputs[0], call->inputs[0], bytes, 2, is_signed ? 2 : 0);
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, ceil_div(input_bytes(call), TASK_BYTES),
                             call->params ? unpack_block : copy_block, call);
    return OPD_OK;
}

const opd_kernel bits_list[] = {
    KERNEL("bit_cast", "blocks", .dtypes = ALL_DTYPES, .keeps_nan = true, .execute = execute),
    KERNEL("unpack", "blocks", .dtypes = OPD_DTYPE_BIT(OPD_U8), .execute = execute),
    {0}};
