/* A network's life: as a session's stage, or as the public object for one set of shapes. */
#include "network.h"

opd_desc host_desc(const char *kind, const char *name, const opd_desc *given)
{
    if (opd_desc_bytes(given, &(size_t){0}) != OPD_OK)
        refuse("%s '%s': %s", kind, name, opd_last_error());
    if (!has_host_strides(given) || given->quant_count)
        refuse("%s '%s' must be plain host memory, with no scale or zero point", kind, name);
    opd_desc desc = desc_compact(given, given->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
    for (int i = 0; given->layout == OPD_STRIDED && i < desc.rank; i++) {
        desc.layout = OPD_STRIDED;
        desc.strides[i] = desc.dims[i] > 1 ? given->strides[i] : 0;
    }
    return desc;
}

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

    const opd_desc desc = host_desc("input", port->name, given);
    bool fits = declared->rank == OPD_INFER_RANK || declared->rank == given->rank;
    for (int i = 0; fits && i < declared->rank; i++)
        fits = declared->dims[i] < 0 || declared->dims[i] == given->dims[i];
    if ((declared->dtype && given->dtype != declared->dtype) || !fits)
        refuse("input '%s' is %s %s, but the model takes %s %s", port->name, desc_text(given).text,
               opd_dtype_name(given->dtype), desc_text(fits ? given : declared).text,
               opd_dtype_name(declared->dtype));
    return desc;
}

struct making {
    opd_network *network;
    const struct network_request *request;
    struct scope temp;
};

static void make(void *arg)
{
    struct making *m = arg;
    opd_network *network = m->network;
    network->sizes = scope_copy(&network->scope, m->request->sizes,
                                (size_t)network->blueprint->sizes.slot_count * sizeof(int64_t));
    schedule(network, m->request, &m->temp);
    if (!m->request->is_rehearsal) {
        hoist(network, m->request->options, &m->temp);
        const bool has_branches = group_branches(network, &m->temp);
        if (group_into_bands(network, &m->temp) || has_branches)
            find_lives(network);
    }
    network->bands_at = place_in_arena(network, false, &m->temp);
    network->arena_bytes = network->bands_at + network->band_bytes;
}

opd_network *network_new(const struct network_request *request)
{
    opd_context *context = request->blueprint->scope.context;
    opd_network *network = scope_new(context, sizeof *network);
    if (!network)
        give_up(OPD_OUT_OF_MEMORY);
    network->blueprint = request->blueprint;
    network->blueprint->references++;
    network->is_stage = true;
    pthread_mutex_init(&network->workspaces.lock, NULL);
    _Alignas(ALIGNMENT) char first_block[4 << 10]; /* It is all that a small network needs. */
    struct making making = {
        network,
        request,
        {context, .arena = {.end = first_block + sizeof first_block, .room = sizeof first_block}}};
    const opd_status status = attempt(make, &making);
    scope_release(&making.temp);
    if (status != OPD_OK)
        opd_network_destroy(network);
    must(status);
    return network;
}

void opd_network_destroy(opd_network *network)
{
    if (!network || network->sharers-- > 0)
        return;
    struct blueprint *blueprint = network->blueprint;
    pool_release(&network->workspaces);
    for (int i = 0; network->plans && i < blueprint->plan_count; i++)
        plan_release(&network->scope, network->plans[i]);
    scope_release(&network->scope);
    blueprint_release(blueprint);
}

/* ---- The public object ---- */

struct creation {
    opd_model *model;
    struct feed feed;
    const char *backends;
    struct scope temp;
    struct blueprint *blueprint;
    opd_network *network;
};

static const opd_port *const *ports_with(opd_network *network, const struct list *declared,
                                         const opd_desc *descs)
{
    const opd_port **ports = NEW(&network->scope, const opd_port *, declared->count + 1);
    for (int i = 0; i < declared->count; i++) {
        opd_port port = *(const opd_port *)declared->items[i];
        port.desc = KEEP(&network->scope, descs[i]);
        ports[i] = KEEP(&network->scope, port);
    }
    return ports;
}

static void describe(opd_network *network, const struct feed *feed, const opd_desc *inputs)
{
    struct scope *scope = &network->scope;
    const opd_node_info **nodes = NEW(scope, const opd_node_info *, network->step_count + 1);
    for (int i = 0; i < network->step_count; i++)
        nodes[i] = &network->steps[i].info;
    network->info =
        (opd_network_info){sizeof network->info, ports_with(network, &feed->part->inputs, inputs),
                           ports_with(network, &feed->part->outputs, network->output_descs), nodes,
                           network->arena_bytes + network->scratch_bytes};
    network->fixed_values = NEW(scope, const char *, feed->part->inputs.count);
    for (int i = 0; i < feed->part->inputs.count; i++) {
        if (!network->info.inputs[i]->fixes_shapes)
            continue;
        char *copy =
            NEW(scope, char, opd_bytes_for(inputs[i].dtype, opd_element_count(&inputs[i])));
        copy_elements(copy, &inputs[i], feed->values[i]);
        network->fixed_values[i] = copy;
    }
}

static void create(void *arg)
{
    struct creation *c = arg;
    const struct list *ports = &c->feed.part->inputs;
    opd_desc *inputs = NEW(&c->temp, opd_desc, ports->count);
    const opd_desc **descs = NEW(&c->temp, const opd_desc *, ports->count);
    if (!c->feed.values)
        c->feed.values = NEW(&c->temp, const void *, ports->count);
    for (int i = 0; i < ports->count; i++) {
        const opd_port *port = ports->items[i];
        inputs[i] = given_desc(port, c->feed.descs ? c->feed.descs[i] : NULL);
        descs[i] = &inputs[i];
        if (port->fixes_shapes && !c->feed.values[i] && opd_element_count(descs[i]))
            refuse("the values of input '%s' decide a shape or a scale, so they are needed now",
                   port->name);
    }
    c->feed.descs = descs;
    c->blueprint = blueprint_new(c->model, &c->feed, c->backends, false);
    opd_network *network = c->network = network_new(&(struct network_request){
        c->blueprint, c->blueprint->sizes.constants, descs, .is_explained = true});
    network->is_stage = false;
    describe(network, &c->feed, inputs);
    pool_put(&network->workspaces, workspace_new(network->scope.context, network));
}

opd_status opd_network_create(opd_model *model, const opd_desc *const *inputs,
                              const void *const *values, const char *backends,
                              opd_network **network)
{
    if (network)
        *network = NULL;
    if (!model || !network)
        return invalid("opd_network_create: model or network is NULL");
    struct creation c = {model,
                         {&model->whole, inputs, values, .is_guess = false},
                         backends,
                         .temp = {.context = model->scope.context}};
    const opd_status status = attempt(create, &c);
    scope_release(&c.temp);
    if (status == OPD_OK)
        *network = c.network;
    else
        opd_network_destroy(c.network);
    blueprint_release(c.blueprint);
    return status;
}

const opd_network_info *opd_network_describe(const opd_network *network)
{
    return network ? &network->info : NULL;
}
