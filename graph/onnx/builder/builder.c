/* The builder's public functions. */
#include "../../../util/abi.h"
#include "draft.h"

#include <inttypes.h>

/* One call of a public function. */
struct request {
    opd_builder *builder;
    const void *given;
    const char *name;
    opd_builder *made;
    opd_model *model;
};

static opd_builder *builder_new(struct draft *draft, opd_builder *owner)
{
    const opd_builder builder = {draft, owner, .source = NEW(draft->kept, struct source, 1)};
    builder.source->depth = owner ? owner->source->depth + 1 : 0;
    return KEEP(&draft->temp, builder);
}

static void release_draft(struct draft *draft)
{
    opd_model *model = draft->model; /* It keeps the context alive. */
    scope_release(&draft->temp);
    opd_model_destroy(model);
}

static void take_info(opd_model *model, const opd_builder_options *options)
{
    struct scope *scope = &model->scope;
    struct list metadata = {0};
    for (int i = 0; options->metadata && options->metadata[i]; i++) {
        TAKE(opd_property, property, options->metadata[i]);
        property.key = scope_text(scope, or_empty(property.key));
        property.value = scope_text(scope, or_empty(property.value));
        list_push(&metadata, scope, KEEP(scope, property));
    }
    model->info = (opd_model_info){.size = sizeof(opd_model_info),
                                   .metadata = list_items(&metadata),
                                   .producer = scope_text(scope, or_empty(options->producer)),
                                   .domain = scope_text(scope, or_empty(options->domain)),
                                   .description = scope_text(scope, or_empty(options->description)),
                                   .graph_name = scope_text(scope, or_empty(options->graph_name)),
                                   .graph_description =
                                       scope_text(scope, or_empty(options->graph_description)),
                                   .version = options->version};
}

struct creation {
    opd_context *context;
    opd_builder_options options; /* `release` becomes NULL when the model takes it over. */
    struct draft *draft;
    opd_builder **builder;
};

static void create(void *arg)
{
    struct creation *c = arg;
    const opd_builder_options options = c->options;
    if (!c->context || !c->builder)
        refuse("opd_builder_create: context or builder is NULL");
    struct draft *draft = c->draft = scope_new(c->context, sizeof *draft);
    if (!draft)
        give_up(OPD_OUT_OF_MEMORY);
    draft->model = model_new(c->context);
    draft->kept = &draft->model->scope;
    /* The scope's first possession is the last to go, after the weights that use the loans. */
    c->options.release = NULL;
    if (options.release)
        scope_own(draft->kept, options.user, options.release);
    draft->name = scope_text(&draft->temp, *or_empty(options.name) ? options.name : "the model");
    draft->snapshot = options.copies_to_disk ? NEW(&draft->temp, struct snapshot, 1) : NULL;
    if (options.accuracy_level < 0 || options.accuracy_level > 4)
        refuse("accuracy_level is %d, but must be from 0 to 4", options.accuracy_level);
    draft->model->accuracy_level = options.accuracy_level;
    take_info(draft->model, &options);
    *c->builder = builder_new(draft, NULL);
}

opd_status opd_builder_create(opd_context *context, const opd_builder_options *options,
                              opd_builder **builder)
{
    struct creation c = {context, .builder = builder};
    if (builder)
        *builder = NULL;
    if (options)
        copy_sized(&c.options, sizeof c.options, options);
    const opd_status status = attempt(create, &c);
    if (status != OPD_OK && c.draft)
        release_draft(c.draft);
    if (c.options.release)
        c.options.release(c.options.user);
    return status;
}

void opd_builder_destroy(opd_builder *builder)
{
    if (builder && !builder->owner)
        release_draft(builder->draft);
}

/* A call that fails may leave the graph half changed, so the first failure is final. */
static opd_status serve(const char *function, void (*work)(void *request), struct request *r)
{
    if (!r->builder)
        return invalid("%s: builder is NULL", function);
    struct draft *draft = r->builder->draft;
    if (draft->failure)
        return opd_fail(draft->failure, "%s", draft->message);
    const opd_status status =
        r->builder->is_complete ? invalid("%s: the graph is complete, and cannot change", function)
                                : attempt(work, r);
    if (status != OPD_OK) {
        draft->failure = status;
        snprintf(draft->message, sizeof draft->message, "%s", opd_last_error());
    }
    return status;
}

/* A copy in which neither `dims` nor any name is NULL. */
static const opd_onnx_value *take_value(struct scope *scope, const opd_onnx_value *given)
{
    TAKE(opd_onnx_value, value, given);
    value.name = scope_text(scope, or_empty(value.name));
    if (value.rank < OPD_INFER_RANK)
        refuse("'%s' has the rank %d", value.name, value.rank);
    int64_t *dims = NEW(scope, int64_t, (int64_t)value.rank + 1);
    const char **names = NEW(scope, const char *, (int64_t)value.rank + 2);
    for (int i = 0; i < value.rank; i++) {
        if ((dims[i] = value.dims ? value.dims[i] : -1) < -1)
            refuse("'%s' has the size %" PRId64 " along axis %d", value.name, dims[i], i);
        const char *name = value.dim_names && dims[i] < 0 ? value.dim_names[i] : NULL;
        names[i] = name ? scope_text(scope, name) : "";
    }
    value.dims = dims;
    value.dim_names = names;
    return KEEP(scope, value);
}

static void add_input(void *arg)
{
    const struct request *r = arg;
    struct draft *draft = r->builder->draft;
    list_push(&r->builder->inputs, &draft->temp, take_value(draft->kept, r->given));
}

opd_status opd_builder_add_input(opd_builder *builder, const opd_onnx_value *input)
{
    return serve(__func__, add_input, &(struct request){builder, .given = input});
}

static void add_output(void *arg)
{
    const struct request *r = arg;
    struct scope *scope = r->builder->draft->kept;
    list_push(&r->builder->source->declared_outputs, scope, take_value(scope, r->given));
}

opd_status opd_builder_add_output(opd_builder *builder, const opd_onnx_value *output)
{
    return serve(__func__, add_output, &(struct request){builder, .given = output});
}

static void add_weights(void *arg)
{
    const struct request *r = arg;
    struct symbol *symbol = undefined(symbol_named(r->builder, r->name));
    symbol->weights = take_weights(r->builder->draft, r->given, r->name);
    symbol->type = symbol->weights->type;
}

opd_status opd_builder_add_weights(opd_builder *builder, const char *name,
                                   const opd_onnx_tensor *tensor)
{
    return serve(__func__, add_weights, &(struct request){builder, tensor, .name = or_empty(name)});
}

static void add_node(void *arg)
{
    const struct request *r = arg;
    TAKE(opd_onnx_node, node, r->given);
    list_node(r->builder, &node);
}

opd_status opd_builder_add_node(opd_builder *builder, const opd_onnx_node *node)
{
    return serve(__func__, add_node, &(struct request){builder, .given = node});
}

static void add_subgraph(void *arg)
{
    struct request *r = arg;
    if (!r->given)
        refuse("opd_builder_subgraph: subgraph is NULL");
    if (r->builder->source->depth == DEEPEST_BODY)
        decline("its subgraphs are nested over %d deep", DEEPEST_BODY);
    r->made = builder_new(r->builder->draft, r->builder);
}

opd_status opd_builder_subgraph(opd_builder *builder, opd_builder **subgraph)
{
    struct request r = {builder, .given = subgraph};
    const opd_status status = serve(__func__, add_subgraph, &r);
    if (subgraph)
        *subgraph = r.made;
    return status;
}

static void finish(void *arg)
{
    struct request *r = arg;
    struct draft *draft = r->builder->draft;
    if (!r->given)
        refuse("opd_builder_finish: model is NULL");
    if (r->builder->owner)
        refuse("opd_builder_finish: a subgraph is no model; give it to a node");
    if (draft->expanding)
        refuse("opd_builder_finish: a function is still being expanded");
    finish_model(r->builder);
    if (draft->snapshot)
        snapshot_finish(draft->snapshot);
    r->model = draft->model;
    r->model->references++;
    /* Subgraphs that no node has taken must not write to a model that other threads may have. */
    draft->failure = OPD_INVALID_ARGUMENT;
    snprintf(draft->message, sizeof draft->message, "the builder has given its model already");
}

opd_status opd_builder_finish(opd_builder *builder, opd_model **model)
{
    struct request r = {builder, .given = model};
    const opd_status status = serve(__func__, finish, &r);
    if (model)
        *model = r.model;
    return status;
}
