#include "loaded_model.h"

#include "../report.h"
#include "../timing.h"
#include "image.h"

static int count_ports(const opd_port *const *ports)
{
    int count = 0;
    while (ports[count])
        count++;
    return count;
}

static bool has_port(const opd_port *const *ports, const char *name)
{
    while (*ports && strcmp((*ports)->name, name) != 0)
        ports++;
    return *ports != NULL;
}

static _Noreturn void no_such_port(const char *name, const opd_port *const *ports, const char *kind)
{
    char names[1024] = "";
    for (const opd_port *const *port = ports; *port; port++)
        APPEND(names, "%s'%.200s'", port == ports ? "" : ", ", on_one_line((*port)->name).text);
    misuse("the model has no %s '%s'; it has %s", kind, name, *ports ? names : "none");
}

/* A name may have = in it, so each argument is cut at the first that follows a port's name. */
static struct pairs name_pairs(const struct pairs *given, const opd_port *const *ports,
                               const char *kind)
{
    struct pairs pairs = {0};
    for (int i = 0; i < given->count; i++) {
        struct pair pair = given->items[i];
        opd_text first;
        COPY(first.text, "%s", pair.name);
        while (!has_port(ports, pair.name))
            if (!pair_extend_name(&pair))
                no_such_port(first.text, ports, kind);
        pairs_add(&pairs, *kind, pair, true);
    }
    return pairs;
}

/* One that fits what is declared: a picture's where it may be one, and otherwise a sequence's. */
static opd_text example_shape(const opd_desc *declared)
{
    static const int64_t picture[] = {1, 3, 224, 224};
    opd_desc example = *declared;
    example.rank = declared->rank < 0 ? 4 : declared->rank;
    for (int i = 0; i < example.rank; i++)
        if (declared->rank < 0 || declared->dims[i] < 0)
            example.dims[i] = example.rank == 4 ? picture[i] : i ? 128 : 1;
    return opd_shape_text(&example);
}

/* An open batch is 1. */
static struct tensor declared_shape(const opd_port *port)
{
    struct tensor tensor = {*port->desc, NULL};
    bool open = tensor.desc.rank < 0;
    for (int i = 1; i < tensor.desc.rank; i++)
        open |= tensor.desc.dims[i] < 0;
    if (open)
        misuse("the model leaves the shape of '%s' open: give it, as in -i %s=%s",
               on_one_line(port->name).text, on_one_line(port->name).text,
               example_shape(port->desc).text);
    tensor.desc.dims[0] = tensor.desc.dims[0] < 0 ? 1 : tensor.desc.dims[0];
    return tensor;
}

static struct loaded_tensor take_input(const opd_port *port, const struct args *args,
                                       enum needs needs, bool is_dynamic)
{
    /* Where shapes follow from data, any picture or sound will do for timing. */
    const bool needs_values =
        port->fixes_shapes && !(is_dynamic && opd_is_float(port->desc->dtype));
    const struct pair *pair = pairs_find(&args->inputs, port->name);
    struct loaded_tensor input = {.slot = port->name};
    if (pair && is_image_file(pair->value)) {
        input.path = pair->value;
        input.tensor = image_load(pair->value, port->desc, args);
    } else if (pair) {
        input.tensor = tensor_load(pair->value, port->desc->dtype, &input.path);
    }
    if (!input.tensor.data && (needs == NEEDS_FILES || needs_values))
        misuse("%s needs -i %s=FILE%s", args->command, on_one_line(port->name).text,
               needs_values ? ", as that input's values decide a shape or a scale" : "");
    if (!pair)
        input.tensor = declared_shape(port);
    if (input.path && input.tensor.desc.dtype == OPD_F64 && port->desc->dtype == OPD_F32)
        die("%s holds float64, but '%s' takes float32; save it with .astype(numpy.float32)",
            input.path, on_one_line(port->name).text);
    return input;
}

/* Random integers would be indices that are out of range. */
static void make_up_values(struct tensor *tensor)
{
    if (!opd_is_float(tensor->desc.dtype) && opd_element_bytes(tensor->desc.dtype) > 1)
        tensor->data = allocate(desc_bytes(&tensor->desc));
    else
        tensor_randomize(tensor);
}

/* `results` is NULL, or has the outputs of a run. */
static void add_outputs(struct loaded_model *loaded, const struct args *args, enum needs needs,
                        void *const *results)
{
    for (int i = 0; i < loaded->output_count; i++) {
        const opd_port *port = loaded->info->outputs[i];
        const struct pair *pair = pairs_find(&args->outputs, port->name);
        loaded->output_memory[i] = needs == NEEDS_PLAN ? NULL : allocate(desc_bytes(port->desc));
        if (results && loaded->output_memory[i])
            memcpy(loaded->output_memory[i], results[i], desc_bytes(port->desc));
        loaded->outputs[i] = (struct loaded_tensor){
            pair || !args->outputs.count ? port->name : NULL, pair ? pair->value : NULL,
            .tensor = {*port->desc, loaded->output_memory[i]}};
    }
}

static void keep_in_f32(opd_model *model, const char *names)
{
    char *list = memcpy(allocate(strlen(names) + 1), names, strlen(names));
    for (char *rest = list; rest;)
        must(opd_model_set_precision(model, strsep(&rest, ","), OPD_F32));
    free(list);
}

static struct loaded_model open_model(opd_context *context, const struct args *args)
{
    opd_model *model = NULL;
    const double start = now_ms();
    must(opd_model_load(context, args->target, &model));
    const opd_model_info *info = opd_model_describe(model);
    struct loaded_model loaded = {context, model, .input_count = count_ports(info->inputs),
                                  .output_count = count_ports(info->outputs),
                                  .load_ms = now_ms() - start};
    loaded.inputs = allocate((size_t)loaded.input_count * sizeof *loaded.inputs);
    loaded.outputs = allocate((size_t)loaded.output_count * sizeof *loaded.outputs);
    loaded.input_descs = allocate((size_t)loaded.input_count * sizeof(void *));
    loaded.input_memory = allocate((size_t)loaded.input_count * sizeof(void *));
    loaded.output_memory = allocate((size_t)loaded.output_count * sizeof(void *));
    return loaded;
}

static bool needs_session(const struct loaded_model *loaded, const struct args *args)
{
    return opd_model_describe(loaded->model)->is_dynamic || args->seed;
}

static void start(struct loaded_model *loaded, const struct args *args, enum needs needs)
{
    for (int i = 0; i < loaded->input_count; i++) {
        loaded->input_descs[i] = &loaded->inputs[i].tensor.desc;
        loaded->input_memory[i] = loaded->inputs[i].tensor.data;
    }
    void *const *results = NULL;
    const double start_ms = now_ms();
    if (needs_session(loaded, args)) {
        results = session_start(loaded, args, needs != NEEDS_FILES || args->compare);
    } else {
        must(opd_network_create(loaded->model, loaded->input_descs, loaded->input_memory,
                                args->backends, &loaded->network));
        loaded->info = opd_network_describe(loaded->network);
    }
    loaded->prepare_ms = now_ms() - start_ms;
    while (loaded->info->nodes[loaded->node_count])
        loaded->node_count++;
    add_outputs(loaded, args, needs, results);
}

struct loaded_model loaded_model_create(opd_context *context, const struct args *args,
                                        enum needs needs)
{
    if (args->attrs.count)
        misuse("-a is for operators, and %s is a model", args->target);
    struct loaded_model loaded = open_model(context, args);
    if (args->keep_f32)
        keep_in_f32(loaded.model, args->keep_f32);
    const opd_model_info *info = opd_model_describe(loaded.model);
    struct args named = *args;
    named.inputs = name_pairs(&args->inputs, info->inputs, "input");
    named.outputs = name_pairs(&args->outputs, info->outputs, "output");
    for (int i = 0; i < loaded.input_count; i++) {
        loaded.inputs[i] = take_input(info->inputs[i], &named, needs, info->is_dynamic);
        if (!loaded.inputs[i].tensor.data && (needs_session(&loaded, args) || needs != NEEDS_PLAN))
            make_up_values(&loaded.inputs[i].tensor);
    }
    start(&loaded, &named, needs);
    return loaded;
}

struct loaded_model loaded_model_in_f32(const struct loaded_model *other, const struct args *args)
{
    struct loaded_model loaded = open_model(other->context, args);
    must(opd_model_set_precision(loaded.model, NULL, OPD_F32));
    for (int i = 0; i < loaded.input_count; i++) {
        struct tensor *tensor = &loaded.inputs[i].tensor;
        const size_t bytes = desc_bytes(&other->inputs[i].tensor.desc);
        loaded.inputs[i] = other->inputs[i];
        tensor->data = memcpy(allocate(bytes), tensor->data, bytes);
    }
    start(&loaded, args, NEEDS_FILES);
    return loaded;
}

void loaded_model_run(const struct loaded_model *loaded, opd_watcher *watcher, void *user)
{
    if (loaded->session)
        session_repeat(loaded, watcher, user);
    else
        must(opd_network_watch(loaded->network, loaded->input_memory, loaded->output_memory,
                               watcher, user));
}

void loaded_model_destroy(struct loaded_model *loaded)
{
    for (int i = 0; i < loaded->input_count; i++)
        free(loaded->inputs[i].tensor.data);
    for (int i = 0; i < loaded->output_count; i++)
        free(loaded->outputs[i].tensor.data);
    free(loaded->inputs);
    free(loaded->outputs);
    free(loaded->input_descs);
    free(loaded->input_memory);
    free(loaded->output_memory);
    session_end(loaded->session);
    opd_network_destroy(loaded->network);
    opd_model_destroy(loaded->model);
}
