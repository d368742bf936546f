/* A backend whose kernel does nothing, so that all the time of a call is the core's. */
#include <opdock/plugin.h>

static opd_status prepare(opd_setup *setup)
{
    setup->worker_scratch_bytes = 64; /* Makes the core lend scratch, as most kernels do. */
    return OPD_OK;
}

static opd_status execute(const opd_call *call)
{
    (void)call;
    return OPD_OK;
}

static opd_status start(opd_backend *self)
{
    const opd_kernel kernel = {.size = sizeof kernel,
                               .op = "conv2d",
                               .name = "idle",
                               .features = OPD_FEATURE_ANY_GEOMETRY | OPD_FEATURE_ANY_FUSION,
                               .prepare = prepare,
                               .execute = execute};
    return self->host->add_kernel(self, &kernel);
}

OPD_PLUGIN(.start = start);
