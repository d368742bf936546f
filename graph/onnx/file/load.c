/* From a file, or its bytes, to a model. */
#include "../../../util/abi.h"
#include "reader.h"

struct loading {
    struct scope temp;
    struct origin origin;
    opd_builder *builder;
    opd_model *model;
};

static void release_scope(void *scope)
{
    scope_release(scope);
}

static void start_builder(struct loading *l, const Onnx__ModelProto *proto)
{
    struct list metadata = {0};
    for (size_t i = 0; i < proto->n_metadata_props; i++) {
        const Onnx__StringStringEntryProto *entry = proto->metadata_props[i];
        const opd_property property = {sizeof property, entry->key, entry->value};
        list_push(&metadata, &l->temp, KEEP(&l->temp, property));
    }
    if (!(l->origin.lent = scope_new(l->temp.context, sizeof *l->origin.lent)))
        give_up(OPD_OUT_OF_MEMORY);
    const opd_builder_options options = {.size = sizeof options,
                                         .name = l->origin.path,
                                         .producer = proto->producer_name,
                                         .domain = proto->domain,
                                         .description = proto->doc_string,
                                         .graph_name = proto->graph->name,
                                         .graph_description = proto->graph->doc_string,
                                         .version = proto->model_version,
                                         .metadata = list_items(&metadata),
                                         .release = release_scope,
                                         .user = l->origin.lent,
                                         .accuracy_level = l->origin.options->accuracy_level};
    must(opd_builder_create(l->temp.context, &options, &l->builder));
}

static void load(void *arg)
{
    struct loading *l = arg;
    struct origin *origin = &l->origin;
    const size_t count = origin->options->count;
    struct file in_memory = {-1, count > INT64_MAX ? INT64_MAX : (int64_t)count,
                             .memory = origin->options->bytes, .what = "the model"};
    struct file *file = origin->path ? file_open(&l->temp, origin->path, "the file") : &in_memory;
    const Onnx__ModelProto *proto =
        (const Onnx__ModelProto *)read_message_file(&l->temp, file, &onnx__model_proto__descriptor);
    if (!proto->graph || !proto->graph->n_output)
        refuse("it is truncated, or no ONNX model: it has no graph with an output");
    if (!proto->n_opset_import)
        refuse("it is truncated, or from before ONNX had opsets: it names none");
    start_builder(l, proto);
    origin->temp = &l->temp;
    origin->file = origin->path ? file : KEEP(origin->lent, in_memory);
    add_model(l->builder, proto, origin);
    must(opd_builder_finish(l->builder, &l->model));
    if (origin->data_file)
        file_close(origin->data_file);
    if (origin->path)
        file_close(file);
    snapshot_finish(&origin->snapshot);
}

opd_status opd_model_load_with(opd_context *context, const opd_load_options *options,
                               opd_model **model)
{
    opd_load_options own = {0};
    if (options)
        copy_sized(&own, sizeof own, options);
    if (model)
        *model = NULL;
    if (!context || !model || (!own.path && !own.bytes))
        return invalid("opd_model_load: context, path, bytes or model is NULL");

    struct loading l = {
        .temp.context = context,
        .origin = {.path = own.path, .is_borrowed = own.ownership == OPD_BORROW, .options = &own}};
    const opd_status status = attempt(load, &l);
    scope_release(&l.temp);
    opd_builder_destroy(l.builder);
    if (status != OPD_OK) {
        opd_model_destroy(l.model);
        return opd_fail(status, "%s: %s", own.path ? own.path : "the model in memory",
                        opd_last_error());
    }
    *model = l.model;
    return OPD_OK;
}

opd_status opd_model_load(opd_context *context, const char *path, opd_model **model)
{
    const opd_load_options options = {sizeof options, .path = path};
    return opd_model_load_with(context, &options, model);
}

opd_status opd_model_load_memory(opd_context *context, const void *bytes, size_t count,
                                 opd_ownership ownership, opd_model **model)
{
    const opd_load_options options = {sizeof options, .bytes = bytes, .count = count,
                                      .ownership = ownership};
    return opd_model_load_with(context, &options, model);
}
