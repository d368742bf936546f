#include "model.h"

opd_model *model_new(opd_context *context)
{
    opd_model *model = scope_new(context, sizeof *model);
    if (!model)
        give_up(OPD_OUT_OF_MEMORY);
    model->references = 1;
    pthread_mutex_init(&model->lock, NULL);
    const opd_status status = opd_op_create(context, "opdock:reorder", &model->anchor);
    if (status != OPD_OK)
        opd_model_destroy(model);
    must(status);
    return model;
}

void opd_model_destroy(opd_model *model)
{
    if (!model || --model->references > 0)
        return;
    opd_op *anchor = model->anchor;
    scope_release(&model->scope);
    opd_op_destroy(anchor);
}

const opd_model_info *opd_model_describe(const opd_model *model)
{
    return model ? &model->info : NULL;
}
