#include "rows.h"

enum { IMAGE_RANK = 4, ROW_AXIS = 2 };

struct instance *only_instance(const opd_plan *plan)
{
    const struct step *only = NULL;
    FOR_EACH (const struct step, step, &plan->steps) {
        if (only && !step->info.once)
            return NULL;
        only = step->info.once ? only : step;
    }
    return only && only->instance->is_whole ? (struct instance *)only->instance : NULL;
}

static bool is_sensible(const opd_rows *rows)
{
    const int64_t counts[] = {rows->step, rows->outputs, rows->stride, rows->span};
    bool is = true;
    for (int i = 0; i < 4; i++)
        is &= counts[i] > 0 && counts[i] <= INT32_MAX && rows->paddings[i] >= 0 &&
              rows->paddings[i] <= INT32_MAX;
    return is;
}

static bool is_window(const opd_rows *rows)
{
    return rows->outputs > 1 || rows->stride > 1 || rows->span > 1 || rows->paddings[0] ||
           rows->paddings[1];
}

static bool has_one_output(const struct problem *problem)
{
    bool has = is_present(&problem->tensors[problem->input_count]);
    for (int i = problem->input_count + 1; i < tensor_count(problem); i++)
        has &= !is_present(&problem->tensors[i]);
    return has;
}

const opd_rows *rows_of(const opd_plan *plan)
{
    const struct problem *problem = &plan->problem;
    const opd_desc *output = &problem->tensors[problem->input_count].desc;
    const int format = problem->type->data_format;
    struct instance *instance = only_instance(plan);
    if (!instance || !is_sensible(&instance->rows) || !has_one_output(problem) ||
        output->rank != IMAGE_RANK || output->dims[0] != 1 || output->place ||
        !opd_has_strides(output) || (format >= 0 && problem->attrs[format]->ints[0]))
        return NULL;
    opd_rows *rows = &instance->rows;
    rows->inputs = 0;
    for (int i = 0; i < problem->input_count; i++) {
        const struct tensor *input = &problem->tensors[i];
        const unsigned flags = slot_at(problem->type, i)->flags;
        const bool is_filter =
            flags & (OPD_SLOT_WEIGHTS | OPD_SLOT_FILTER) && !(flags & OPD_SLOT_IMAGE);
        if (!is_present(input) || is_filter || input->desc.rank < 2 ||
            ((i || !is_window(rows)) &&
             input->desc.dims[input->desc.rank - 2] != output->dims[ROW_AXIS]))
            continue;
        if (input->weights || input->desc.place || !opd_has_strides(&input->desc))
            return NULL;
        rows->inputs |= UINT64_C(1) << i;
    }
    return rows;
}
