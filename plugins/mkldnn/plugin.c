/* Convolutions and the operators around them, on oneDNN. */
#include "../common/simd/isa.h"
#include "kernels.h"

#include <stdio.h>

/* Where both accept and neither is reluctant, the earlier kernel wins. */
static const struct {
    const opd_kernel *kernel;
    const char *ops[4];
} entries[] = {{&bf16_conv_kernel, {"conv2d"}},
               {&bf16_conv_grad_kernel, {"conv2d_grad"}},
               {&bf16_matmul_kernel, {"matmul"}},
               {&conv_kernel, {"conv2d", "conv3d"}},
               {&int8_kernel, {"conv2d", "conv3d"}},
               {&deconv_kernel, {"conv2d_transpose", "conv3d_transpose"}},
               {&conv_grad_kernel, {"conv2d_grad", "conv3d_grad"}},
               {&pool_kernel, {"pool2d", "pool3d", "pool2d_grad", "pool3d_grad"}},
               {&lrn_kernel, {"lrn", "lrn_grad"}},
               {&activation_kernel, {"activation", "activation_grad"}},
               {&sum_kernel, {"sum"}},
               {&reorder_kernel, {"reorder"}}};

static opd_status start(opd_backend *self)
{
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++)
        for (int j = 0; j < 4 && entries[i].ops[j]; j++) {
            opd_kernel kernel = *entries[i].kernel;
            kernel.op = entries[i].ops[j];
            if (kernel.accuracy != OPD_ACCURACY_BF16 || CPU_HAS(self, OPD_CPU_AVX512_BF16))
                TRY(self->host->add_kernel(self, &kernel));
        }
    const dnnl_version_t *version = dnnl_version();
    snprintf(self->detail, sizeof self->detail, "oneDNN %d.%d.%d", version->major, version->minor,
             version->patch);
    if (version->cpu_runtime != DNNL_RUNTIME_OMP && version->cpu_runtime != DNNL_RUNTIME_SEQ)
        return self->host->fail(OPD_DEVICE_FAILURE,
                                "%s was built for another thread pool than OpenMP's", self->detail);
    struct runtime *runtime = self->state = self->host->allocate(self, sizeof *runtime);
    if (!runtime)
        return OPD_OUT_OF_MEMORY;
    *runtime = (struct runtime){0};
    sched_getaffinity(0, sizeof runtime->processors, &runtime->processors);
    if (dnnl_engine_create(&runtime->engine, dnnl_cpu, 0) == dnnl_success)
        return OPD_OK;
    self->host->release(self, runtime);
    return self->host->fail(OPD_DEVICE_FAILURE, "oneDNN has no CPU engine");
}

static void stop(opd_backend *self)
{
    dnnl_engine_destroy(((struct runtime *)self->state)->engine);
    self->host->release(self, self->state);
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .stop = stop);
