#include "model.h"

struct request {
    opd_model model;  /* Moves into its own scope once it is whole. */
    const char *path; /* NULL if it is in memory: */
    const void *bytes;
    size_t count;
    opd_ownership ownership;
    opd_model *made;
};

static const struct file *file_in_memory(struct request *r)
{
    struct scope *scope = &r->model.scope;
    const bool copies = r->ownership != OPD_BORROW && r->count <= INT32_MAX;
    const struct file file = {-1, r->count > INT64_MAX ? INT64_MAX : (int64_t)r->count,
                              .what = "the model",
                              .memory = copies ? scope_copy(scope, r->bytes, r->count) : r->bytes};
    return KEEP(scope, file);
}

static void load(void *arg)
{
    struct request *r = arg;
    must(opd_op_create(r->model.scope.context, "opdock:reorder", &r->model.anchor));
    struct file *file = r->path ? file_open(&r->model.scope, r->path, "the file") : NULL;
    load_model(&r->model, file ? file : file_in_memory(r), r->path);
    if (file)
        file_close(file);
    r->made = NEW(&r->model.scope, opd_model, 1);
}

static void release(opd_model *model)
{
    opd_op *anchor = model->anchor;
    scope_release(&model->scope);
    opd_op_destroy(anchor);
}

static opd_status create(opd_context *context, struct request *r, opd_model **model)
{
    if (model)
        *model = NULL;
    if (!context || !model || (!r->path && !r->bytes))
        return invalid("opd_model_load: context, path, bytes or model is NULL");
    r->model.scope.context = context;
    r->model.references = 1;
    const opd_status status = attempt(load, r);
    if (status != OPD_OK) {
        release(&r->model);
        return opd_fail(status, "%s: %s", r->path ? r->path : "the model in memory",
                        opd_last_error());
    }
    *model = r->made;
    **model = r->model;
    pthread_mutex_init(&(*model)->lock, NULL);
    return OPD_OK;
}

opd_status opd_model_load(opd_context *context, const char *path, opd_model **model)
{
    return create(context, &(struct request){.path = path}, model);
}

opd_status opd_model_load_memory(opd_context *context, const void *bytes, size_t count,
                                 opd_ownership ownership, opd_model **model)
{
    return create(context,
                  &(struct request){.bytes = bytes, .count = count, .ownership = ownership}, model);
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
