#include "model.h"

struct request {
    opd_model model; /* Moves into its own scope once it is whole. */
    const char *path;
    opd_model *made;
};

static void load(void *arg)
{
    struct request *r = arg;
    must(opd_op_create(r->model.scope.context, "reorder", &r->model.anchor));
    load_model(&r->model, r->path);
    r->model.info = (opd_model_info){sizeof(opd_model_info), list_items(&r->model.inputs),
                                     list_items(&r->model.outputs)};
    r->made = NEW(&r->model.scope, opd_model, 1);
}

static void release(opd_model *model)
{
    opd_op *anchor = model->anchor;
    scope_release(&model->scope);
    opd_op_destroy(anchor);
}

opd_status opd_model_load(opd_context *context, const char *path, opd_model **model)
{
    if (model)
        *model = NULL;
    if (!context || !path || !model)
        return opd_fail(OPD_INVALID_ARGUMENT, "opd_model_load: context, path or model is NULL");
    struct request r = {{.scope = {.context = context}, .references = 1}, .path = path};
    const opd_status status = attempt(load, &r);
    if (status != OPD_OK) {
        release(&r.model);
        return opd_fail(status, "%s: %s", path, opd_last_error());
    }
    *model = r.made;
    **model = r.model;
    pthread_mutex_init(&(*model)->lock, NULL);
    return OPD_OK;
}

void opd_model_destroy(opd_model *model)
{
    if (model && --model->references == 0)
        release(model);
}

const opd_model_info *opd_model_describe(const opd_model *model)
{
    return model ? &model->info : NULL;
}
