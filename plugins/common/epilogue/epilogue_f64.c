#include "activation.h"
#include "epilogue.h"

static void run(const struct epilogue_block *b)
{
    const double *in = b->in, *bias = b->bias, *residual = b->residual;
    const bool activates = b->activation && b->activation->kind != OPD_IDENTITY;
    double *out = b->out;
    for (int64_t r = 0; r < b->rows; r++)
        for (int64_t c = 0; c < b->columns; c++) {
            double x = in ? in[r * b->in_stride + c] : 0;
            if (bias)
                x += bias[r * b->bias_stride + (b->bias_per_row ? 0 : c)];
            if (residual)
                x += b->residual_weight * residual[r * b->out_stride + c];
            out[r * b->out_stride + c] = activates ? activate(b->activation, x) : x;
        }
}

const struct epilogue epilogue_f64 = {run};
