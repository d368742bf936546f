#include "loaded_model.h"

#include "../report.h"
#include "../timing.h"
#include "image.h"

#include <stdlib.h>
#include <string.h>

static int count_ports(const opd_port *const *ports)
{
    int count = 0;
    while (ports[count])
        count++;
    return count;
}

static void check_names(const struct pairs *pairs, const opd_port *const *ports, const char *kind)
{
    for (const struct pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        char names[1024] = "";
        const opd_port *const *port = ports;
        for (; *port && strcmp((*port)->name, pair->name) != 0; port++)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s'%s'",
                     port == ports ? "" : ", ", (*port)->name);
        if (!*port)
            misuse("the model has no %s '%s'; it has %s", kind, pair->name,
                   *ports ? names : "none");
    }
}

/* An open batch is 1. */
static struct tensor declared_shape(const opd_port *port)
{
    struct tensor tensor = {*port->desc, NULL};
    bool open = tensor.desc.rank < 0;
    for (int i = 1; i < tensor.desc.rank; i++)
        open |= tensor.desc.dims[i] < 0;
    if (open)
        misuse("the model leaves the shape of '%s' open: give it, as in -i %s=1x3x224x224",
               port->name, port->name);
    tensor.desc.dims[0] = tensor.desc.dims[0] < 0 ? 1 : tensor.desc.dims[0];
    return tensor;
}

static struct loaded_tensor take_input(const opd_port *port, const struct args *args,
                                       enum needs needs)
{
    const struct pair *pair = pairs_find(&args->inputs, port->name);
    struct loaded_tensor input = {.slot = port->name};
    if (pair && is_image_file(pair->value)) {
        input.path = pair->value;
        input.tensor = image_load(pair->value, port->desc, args);
    } else if (pair) {
        input.tensor = tensor_load(pair->value, &input.path);
        if (!input.path && !strchr(pair->value, ':'))
            input.tensor.desc.dtype = port->desc->dtype;
    }
    if (!input.path && (needs == NEEDS_FILES || port->fixes_shapes))
        misuse("%s needs -i %s=FILE%s", args->command, port->name,
               port->fixes_shapes ? ", as that input's values decide a shape or a scale" : "");
    if (!pair)
        input.tensor = declared_shape(port);
    if (input.path && input.tensor.desc.dtype == OPD_F64 && port->desc->dtype == OPD_F32)
        die("%s holds float64, but '%s' takes float32; save it with .astype(numpy.float32)",
            input.path, port->name);
    return input;
}

/* Random integers would be indices that are out of range. */
static void make_up_values(struct tensor *tensor)
{
    if (tensor->desc.dtype == OPD_S32 || tensor->desc.dtype == OPD_S64)
        tensor->data = allocate(desc_bytes(&tensor->desc));
    else
        tensor_randomize(tensor);
}

static void prepare(struct loaded_model *loaded, opd_model *model, const struct args *args,
                    enum needs needs)
{
    const opd_desc **descs = allocate((size_t)loaded->input_count * sizeof(void *));
    for (int i = 0; i < loaded->input_count; i++) {
        loaded->inputs[i] = take_input(opd_model_describe(model)->inputs[i], args, needs);
        descs[i] = &loaded->inputs[i].tensor.desc;
        loaded->input_memory[i] = loaded->inputs[i].tensor.data;
    }
    const double start = now_ms();
    must(opd_network_create(model, descs, loaded->input_memory, args->backends, &loaded->network));
    loaded->prepare_ms = now_ms() - start;
    free(descs);
    loaded->info = opd_network_describe(loaded->network);
    while (loaded->info->nodes[loaded->node_count])
        loaded->node_count++;
}

static void add_memory(struct loaded_model *loaded, const struct args *args, enum needs needs)
{
    for (int i = 0; needs != NEEDS_PLAN && i < loaded->input_count; i++) {
        if (!loaded->inputs[i].tensor.data)
            make_up_values(&loaded->inputs[i].tensor);
        loaded->input_memory[i] = loaded->inputs[i].tensor.data;
    }
    for (int i = 0; i < loaded->output_count; i++) {
        const opd_port *port = loaded->info->outputs[i];
        const struct pair *pair = pairs_find(&args->outputs, port->name);
        loaded->output_memory[i] = needs == NEEDS_PLAN ? NULL : allocate(desc_bytes(port->desc));
        loaded->outputs[i] = (struct loaded_tensor){
            pair || !args->outputs.count ? port->name : NULL, pair ? pair->value : NULL,
            .tensor = {*port->desc, loaded->output_memory[i]}};
    }
}

struct loaded_model loaded_model_create(opd_context *context, const struct args *args,
                                        enum needs needs)
{
    if (args->attrs.count)
        misuse("-a is for operators, and %s is a model", args->target);
    opd_model *model = NULL;
    const double start = now_ms();
    must(opd_model_load(context, args->target, &model));
    const opd_model_info *info = opd_model_describe(model);
    struct loaded_model loaded = {context, .input_count = count_ports(info->inputs),
                                  .output_count = count_ports(info->outputs),
                                  .load_ms = now_ms() - start};
    check_names(&args->inputs, info->inputs, "input");
    check_names(&args->outputs, info->outputs, "output");
    loaded.inputs = allocate((size_t)loaded.input_count * sizeof *loaded.inputs);
    loaded.outputs = allocate((size_t)loaded.output_count * sizeof *loaded.outputs);
    loaded.input_memory = allocate((size_t)loaded.input_count * sizeof(void *));
    loaded.output_memory = allocate((size_t)loaded.output_count * sizeof(void *));
    prepare(&loaded, model, args, needs);
    opd_model_destroy(model);
    add_memory(&loaded, args, needs);
    return loaded;
}

void loaded_model_destroy(struct loaded_model *loaded)
{
    for (int i = 0; i < loaded->input_count; i++)
        free(loaded->inputs[i].tensor.data);
    for (int i = 0; i < loaded->output_count; i++)
        free(loaded->outputs[i].tensor.data);
    free(loaded->inputs);
    free(loaded->outputs);
    free(loaded->input_memory);
    free(loaded->output_memory);
    opd_network_destroy(loaded->network);
}
