#include "model.h"

struct request {
    opd_model *model;
    const char *path; /* NULL if it is in memory: */
    const void *bytes;
    size_t count;
    opd_ownership ownership;
};

static void load(void *arg)
{
    const struct request *r = arg;
    struct scope *scope = &r->model->scope;
    must(opd_op_create(scope->context, "opdock:reorder", &r->model->anchor));
    if (r->path) {
        struct file *file = file_open(scope, r->path, "the file");
        load_model(r->model, file, r->path);
        file_close(file);
        return;
    }
    const bool copies = r->ownership != OPD_BORROW && r->count <= INT32_MAX;
    const struct file file = {-1, r->count > INT64_MAX ? INT64_MAX : (int64_t)r->count,
                              .what = "the model",
                              .memory = copies ? scope_copy(scope, r->bytes, r->count) : r->bytes};
    load_model(r->model, KEEP(scope, file), NULL);
}

static opd_status create(opd_context *context, struct request *r, opd_model **model)
{
    if (model)
        *model = NULL;
    if (!context || !model || (!r->path && !r->bytes))
        return invalid("opd_model_load: context, path, bytes or model is NULL");
    if (!(r->model = scope_new(context, sizeof *r->model)))
        return OPD_OUT_OF_MEMORY;
    r->model->references = 1;
    pthread_mutex_init(&r->model->lock, NULL);
    const opd_status status = attempt(load, r);
    if (status != OPD_OK) {
        opd_model_destroy(r->model);
        return opd_fail(status, "%s: %s", r->path ? r->path : "the model in memory",
                        opd_last_error());
    }
    *model = r->model;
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
