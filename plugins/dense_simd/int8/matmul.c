/* int8 matrix multiplication. Matrices of `a` that share their `b` count as one tall matrix. */
#include "../product/operands.h"
#include "kernels.h"
#include "product.h"

static opd_status query(opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    opd_desc *a = setup->inputs[OPD_MATMUL_A];
    const bool is_tall = count_matrices(setup->inputs[OPD_MATMUL_B]) == 1 && p->batch > 1;
    if (a->strides[a->rank - 1] != 1 || a->strides[a->rank - 2] < 0 || is_tall)
        a->layout = OPD_ROW_MAJOR;
    for (int slot = OPD_MATMUL_BIAS; slot <= OPD_MATMUL_RESIDUAL; slot++)
        if (setup->inputs[slot])
            setup->inputs[slot]->layout = OPD_ROW_MAJOR;
    setup->outputs[0]->layout = OPD_ROW_MAJOR;
    if (!p->depth)
        return setup->host->fail(OPD_DECLINED, "there is nothing to multiply");
    return finish_check_range(setup, p->depth);
}

static void describe(struct int8_product *m, const opd_setup *setup)
{
    const opd_matmul_params *p = setup->params;
    const opd_desc *a = setup->inputs[OPD_MATMUL_A];
    m->is_matmul = true;
    m->filters = count_matrices(setup->inputs[OPD_MATMUL_B]);
    m->repeats = m->filters > 1 ? p->batch : 1;
    const int64_t rows = p->batch / m->repeats * p->rows;
    m->layer.p = (opd_conv_params){.batch = 1,
                                   .in_channels = p->depth,
                                   .out_channels = p->columns,
                                   .groups = 1,
                                   .in = {1, 1, rows},
                                   .out = {1, 1, rows},
                                   .kernel = {1, 1, 1},
                                   .stride = {1, 1, 1},
                                   .dilation = {1, 1, 1}};
    m->layer.in.axis[OPD_W] = a->layout == OPD_ROW_MAJOR ? p->depth : a->strides[a->rank - 2];
}

const opd_kernel int8_matmul_kernel = {INT8_PRODUCT(describe), .op = "matmul",
                                       .name = "int8_panels", .features = INT8_FUSED,
                                       .query = query};
