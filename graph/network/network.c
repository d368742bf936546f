/* Preparing a network: import, optimize, schedule and place. */
#include "network.h"

#include "../passes/passes.h"

#include <string.h>

struct request {
    struct network_request *asked;
    opd_network *network;
    struct scope temp;
    struct graph graph;
};

opd_desc given_desc(const opd_port *port, const opd_desc *given)
{
    const opd_desc *declared = port->desc;
    bool open = declared->rank == OPD_INFER_RANK;
    for (int i = 0; i < declared->rank; i++)
        open |= declared->dims[i] < 0;
    if (!given && open)
        refuse("input '%s' needs a shape, as the model leaves it open", port->name);
    if (!given)
        return desc_new(declared->dtype, declared->rank, declared->dims);

    if (opd_desc_bytes(given, &(size_t){0}) != OPD_OK)
        refuse("input '%s': %s", port->name, opd_last_error());
    bool fits = declared->rank == OPD_INFER_RANK || declared->rank == given->rank;
    for (int i = 0; fits && i < declared->rank; i++)
        fits = declared->dims[i] < 0 || declared->dims[i] == given->dims[i];
    if ((declared->dtype && given->dtype != declared->dtype) || !fits)
        refuse("input '%s' is %s %s, but the model takes %s %s", port->name, desc_text(given).text,
               opd_dtype_name(given->dtype), desc_text(fits ? given : declared).text,
               opd_dtype_name(declared->dtype));
    if (!has_host_strides(given) || given->quant_count)
        refuse("input '%s' must be plain host memory, with no scale or zero point", port->name);
    opd_desc desc = desc_compact(given, given->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
    for (int i = 0; given->layout == OPD_STRIDED && i < desc.rank; i++) {
        desc.layout = OPD_STRIDED;
        desc.strides[i] = desc.dims[i] > 1 ? given->strides[i] : 0;
    }
    return desc;
}

static struct value *fixed_input(opd_network *network, struct graph *g, int index,
                                 const opd_port *port, const char *memory)
{
    if (!memory && opd_element_count(port->desc))
        refuse("the values of input '%s' decide a shape or a scale, so they are needed now",
               port->name);
    void *data = NULL;
    struct value *value = constant_new(g, port->desc, &data);
    copy_elements(data, port->desc, memory);
    network->fixed_values[index] = scope_copy(&network->scope, data, value->blob->bytes);
    value->per_shape = true;
    return value;
}

static const opd_port *port_with(opd_network *network, const opd_port *declared, opd_desc desc)
{
    opd_port port = *declared;
    port.desc = KEEP(&network->scope, desc);
    return KEEP(&network->scope, port);
}

static struct value **take_inputs(struct request *r, struct graph *g)
{
    opd_network *network = r->network;
    const struct list *declared = &r->asked->part->inputs;
    const opd_port **ports = NEW(&network->scope, const opd_port *, declared->count + 1);
    struct value **values = NEW(g->scope, struct value *, declared->count);
    network->fixed_values = NEW(&network->scope, const char *, declared->count);
    network->info.inputs = ports;
    for (int i = 0; i < declared->count; i++) {
        const opd_port *port = declared->items[i];
        port = ports[i] = port_with(
            network, port, given_desc(port, r->asked->inputs ? r->asked->inputs[i] : NULL));
        if (port->fixes_shapes) {
            values[i] =
                fixed_input(network, g, i, port, r->asked->values ? r->asked->values[i] : NULL);
            continue;
        }
        values[i] = value_new(g, port->desc);
        values[i]->desc = *port->desc;
        values[i]->buffer = KEEP(&network->scope, ((struct buffer){CALLER_INPUT, .at = (size_t)i}));
    }
    return values;
}

/* A model in f16 or bf16 computes in f32, and its outputs are rounded last. */
static void give_outputs(opd_network *network, const struct list *declared, struct graph *g,
                         struct value *const *values)
{
    const opd_port **ports = NEW(&network->scope, const opd_port *, declared->count + 1);
    network->info.outputs = ports;
    for (int i = 0; i < declared->count; i++) {
        const opd_port *port = declared->items[i];
        g->name = port->name;
        g->sources = "output";
        struct node *node = node_new(g, OUTPUT, 1);
        const bool rounds = is_half(port->desc->dtype) && values[i]->desc.dtype == OPD_F32;
        node->inputs[0] = rounds ? cast(g, values[i], port->desc->dtype) : values[i];
        if (is_alias(node->inputs[0]->producer))
            node->inputs[0] = node->inputs[0]->producer->inputs[0];
        struct value *result = node_emit(g, node, &node->inputs[0]->desc);
        result->buffer = KEEP(&network->scope, ((struct buffer){CALLER_OUTPUT, .at = (size_t)i}));
        ports[i] = port_with(network, port, result->desc);
    }
}

static struct graph *start_graph(struct request *r)
{
    enum { FOLD_BYTES = 64 << 20, TABLE_BYTES = 256 << 20, FOLD_RATIO = 8 };
    opd_model *model = r->network->model;
    struct graph *g = &r->graph;
    *g = (struct graph){.scope = &r->temp,
                        .backends = r->asked->backends,
                        .fold_budget = FOLD_BYTES + FOLD_RATIO * model->weight_bytes,
                        .table_budget = TABLE_BYTES + FOLD_RATIO * model->weight_bytes,
                        .derived = &model->derived,
                        .model_scope = &model->scope,
                        .precisions = &model->precisions,
                        .unroll_budget = r->asked->unroll_budget};
    g->noise_key = value_new(g, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 2));
    g->noise_key->buffer = KEEP(&r->network->scope, (struct buffer){.kind = NOISE_KEY});
    return g;
}

static void prepare(void *arg)
{
    struct request *r = arg;
    opd_network *network = r->network;
    const struct part *part = r->asked->part;
    struct graph *g = start_graph(r);
    give_outputs(network, &part->outputs, g,
                 import_part(network->model, part, g, take_inputs(r, g)));
    optimize(g);
    schedule(network, g, r->asked);
    place_in_arena(network, &r->temp);
    network->info.size = sizeof network->info;
    network->info.nodes = list_items(&network->steps); /* A step starts with its info. */
    network->info.memory_bytes = network->arena_bytes + network->scratch_bytes;
    if (!network->is_stage)
        pool_put(&network->workspaces, workspace_new(network->scope.context, network));
}

opd_status network_create(struct network_request *request, opd_network **network)
{
    opd_model *model = request->model;
    opd_network *made = scope_new(model->scope.context, sizeof *made);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    made->model = model;
    made->is_stage = request->is_stage;
    pthread_mutex_init(&made->workspaces.lock, NULL);
    model->references++;
    struct request r = {request, made, .temp = {.context = model->scope.context}};
    pthread_mutex_lock(&model->lock);
    const opd_status status = attempt(prepare, &r);
    pthread_mutex_unlock(&model->lock);
    request->unroll_budget = r.graph.unroll_budget;
    scope_release(&r.temp);
    if (status == OPD_OK)
        *network = made;
    else
        opd_network_destroy(made);
    return status;
}

opd_status opd_network_create(opd_model *model, const opd_desc *const *inputs,
                              const void *const *values, const char *backends,
                              opd_network **network)
{
    enum { MOST_UNROLLED = 1 << 16 };
    if (network)
        *network = NULL;
    if (!model || !network)
        return invalid("opd_network_create: model or network is NULL");
    return network_create(&(struct network_request){model, &model->whole, inputs, values, backends,
                                                    .unroll_budget = MOST_UNROLLED},
                          network);
}

void opd_network_destroy(opd_network *network)
{
    if (!network || network->sharers-- > 0)
        return;
    opd_model *model = network->model;
    pool_release(&network->workspaces);
    scope_release(&network->scope);
    opd_model_destroy(model);
}

const opd_network_info *opd_network_describe(const opd_network *network)
{
    return network ? &network->info : NULL;
}
