/* random. Each number follows from its own index, so tasks need not share a generator. */
#include "../kernels.h"
#include "../micro.h"

#include <math.h>

enum { BLOCK = 2048 };

/* SplitMix64's mixing function. */
static uint64_t mixed(uint64_t x)
{
    x ^= x >> 30;
    x *= UINT64_C(0xbf58476d1ce4e5b9);
    x ^= x >> 27;
    x *= UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static void apply(const opd_call *call, opd_unary function, float *values, int64_t count)
{
    ISA_PICK(arithmetic, call->setup->backend->isa)
        ->unary(&(struct block){1, count, {{.values = values}}, .out = values}, function);
}

static void fill_block(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const opd_call *call = arg;
    const opd_random_params *p = call->params;
    const uint64_t *key = call->inputs[0],
                   origin = mixed(mixed(mixed(key[0]) + key[1]) + (uint64_t)p->stream);
    const int64_t first = task * BLOCK,
                  count = min64(BLOCK, call->setup->outputs[0]->dims[0] - first);
    float *out = (float *)call->outputs[0] + first, angles[BLOCK];
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits =
            mixed(origin + (uint64_t)(first + i + 1) * UINT64_C(0x9e3779b97f4a7c15));
        const float u = (float)(int32_t)(bits >> 40) * 0x1p-24F;
        out[i] = p->distribution == OPD_UNIFORM ? u : 1 - u;
        angles[i] = (float)((int32_t)(bits >> 16 & 0xffffff) * (0x1p-23 * M_PI));
    }
    if (p->distribution == OPD_UNIFORM)
        return;
    apply(call, OPD_LOG, out, count);
    for (int64_t i = 0; i < count; i++)
        out[i] *= -2;
    apply(call, OPD_SQRT, out, count);
    apply(call, OPD_COS, angles, count);
    for (int64_t i = 0; i < count; i++)
        out[i] *= angles[i];
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, ceil_div(call->setup->outputs[0]->dims[0], BLOCK), fill_block,
                             call);
    return OPD_OK;
}

const opd_kernel random_list[] = {KERNEL("random", "blocks", .dtypes = OPD_DTYPE_BIT(OPD_S64),
                                         .features = OPD_FEATURE_FUNCTIONS_TO(OPD_NORMAL),
                                         .execute = execute),
                                  {0}};
