#include "parts.h"

#include "../../common/epilogue/epilogue.h"

/* Parts start at multiples of this, which suits every format. */
enum { TERM_STEP = 64 };

struct parts parts_for(const struct layer *l, int64_t rows, int64_t tasks, int64_t threads)
{
    enum { FEW_ROWS = 4, LEAST_TERMS = 256 };
    const bool may = rows <= FEW_ROWS && l->group_in <= (int64_t)LONGEST_SUM * LONGEST_SUM &&
                     !is_guarded(l->format);
    return (struct parts){may ? clamp64(l->group_in / LEAST_TERMS, 1, threads / tasks) : 1, rows,
                          l->group_out, l->group_in};
}

struct range part_terms(const struct parts *parts, int64_t part)
{
    const struct range steps = split_evenly(ceil_div(parts->depth, TERM_STEP), parts->count, part);
    return (struct range){steps.begin * TERM_STEP, min64(steps.end * TERM_STEP, parts->depth)};
}

void parts_finish(const struct parts *parts, const opd_call *call)
{
    const opd_matmul_params *p = call->params;
    const opd_desc *residual = call->setup->inputs[OPD_MATMUL_RESIDUAL];
    float *restrict sums = part_sums(parts, call, 0);
    for (int64_t part = 1; part < parts->count; part++) {
        const float *restrict more = part_sums(parts, call, part);
        for (int64_t i = 0; i < parts->rows * parts->columns; i++)
            sums[i] += more[i];
    }
    epilogue_for(OPD_F32, call->setup->backend->isa)
        ->run(&(struct epilogue_block){
            parts->rows, parts->columns, call->outputs[0], sums, call->inputs[OPD_MATMUL_BIAS],
            call->inputs[OPD_MATMUL_RESIDUAL], parts->columns, parts->columns,
            .residual_weight = p->residual_weight, .activation = p->activation,
            .short_residual = residual && residual->dtype == OPD_BF16,
            .short_out = call->setup->outputs[0]->dtype == OPD_BF16});
}
