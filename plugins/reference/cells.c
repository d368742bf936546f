/* Images and filters one element at a time, and their positions. */
#include "reference.h"

void unravel(int64_t index, const int64_t *box, int64_t *at)
{
    at[OPD_W] = index % box[OPD_W];
    at[OPD_H] = index / box[OPD_W] % box[OPD_H];
    at[OPD_D] = index / box[OPD_W] / box[OPD_H] % box[OPD_D];
}

int64_t cell_offset(const opd_desc *desc, struct cell cell)
{
    const int64_t *strides = desc->strides;
    return cell.outer * strides[0] + cell.channel * strides[1] +
           (desc->rank == 5 ? cell.at[OPD_D] * strides[2] : 0) +
           cell.at[OPD_H] * strides[desc->rank - 2] + cell.at[OPD_W] * strides[desc->rank - 1];
}

double read_cell(const opd_call *call, int slot, struct cell cell)
{
    const opd_desc *desc = call->setup->inputs[slot];
    return element_load(desc->dtype, call->inputs[slot], cell_offset(desc, cell));
}

struct writing {
    const opd_call *call;
    int output;
    double (*value)(const opd_call *call, struct cell cell);
};

static void write_plane(const void *arg, int64_t index, void *scratch)
{
    (void)scratch;
    const struct writing *w = arg;
    const opd_desc *desc = w->call->setup->outputs[w->output];
    const int64_t sizes[OPD_AXES] = {desc->rank == 5 ? desc->dims[2] : 1,
                                     desc->dims[desc->rank - 2], desc->dims[desc->rank - 1]};
    struct cell cell = {.outer = index / desc->dims[1], .channel = index % desc->dims[1]};
    for (int64_t i = 0; i < volume(sizes); i++) {
        unravel(i, sizes, cell.at);
        element_store(desc->dtype, w->call->outputs[w->output], cell_offset(desc, cell),
                      w->value(w->call, cell));
    }
}

void write_cells(const opd_call *call, int output,
                 double (*value)(const opd_call *call, struct cell cell))
{
    const opd_desc *desc = call->setup->outputs[output];
    call->host->parallel_for(call, desc->dims[0] * desc->dims[1], write_plane,
                             &(struct writing){call, output, value});
}
