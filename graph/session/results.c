/* What a run hands to its caller. It may outlive the model, so it refers to nothing there. */
#include "visit.h"

struct output_ports {
    struct scope scope;
    opd_op *anchor; /* Keeps the context alive, for its allocator. */
    atomic_long references;
    opd_port *items;
};

struct results {
    opd_results public; /* First, so that opd_results_destroy gets from one to the other. */
    struct scope scope;
    struct output_ports *ports;
};

static void release_ports(void *object)
{
    struct output_ports *ports = object;
    if (--ports->references > 0)
        return;
    opd_op *anchor = ports->anchor;
    scope_release(&ports->scope);
    opd_op_destroy(anchor);
}

static opd_port copy_port(struct scope *scope, const opd_port *port)
{
    const int rank = port->desc->rank > 0 ? port->desc->rank : 0;
    const char **dim_names = NEW(scope, const char *, rank + 1);
    for (int i = 0; i < rank; i++)
        dim_names[i] = scope_text(scope, port->dim_names[i]);
    return (opd_port){sizeof *port, scope_text(scope, port->name), .dim_names = dim_names,
                      .is_sequence = port->is_sequence};
}

struct output_ports *output_ports_new(const opd_model *model, struct scope *owner)
{
    const struct list *declared = &model->whole.outputs;
    struct scope scope = {.context = owner->context};
    struct output_ports *ports = scope_block(&scope, sizeof *ports);
    *ports = (struct output_ports){scope, .references = 1};
    scope_own(owner, ports, release_ports);
    must(opd_op_create(scope.context, "opdock:reorder", &ports->anchor));
    ports->items = NEW(&ports->scope, opd_port, declared->count);
    for (int i = 0; i < declared->count; i++)
        ports->items[i] = copy_port(&ports->scope, declared->items[i]);
    return ports;
}

/* A program's outputs are tensors of their own, so each block can change hands. */
opd_results *results_new(struct visit *v, struct scope *scope, struct output_ports *ports,
                         struct tensor *const *tensors)
{
    static const opd_desc unknown = {sizeof unknown, .rank = OPD_INFER_RANK};
    const int count = v->whole->output_count;
    opd_port *shaped = NEW(scope, opd_port, count);
    const opd_port **list = NEW(scope, const opd_port *, count + 1);
    void **data = NEW(scope, void *, count);
    struct results *results = NEW(scope, struct results, 1);
    for (int i = 0; i < count; i++) {
        shaped[i] = ports->items[i];
        shaped[i].desc = &unknown;
        list[i] = &shaped[i];
        if (v->options.wanted && !v->options.wanted[i])
            continue;
        if (shaped[i].is_sequence) {
            data[i] = sequence_give(scope, tensors[i]);
            continue;
        }
        arena_move(&v->scope.arena, &scope->arena, tensors[i]);
        shaped[i].desc = &tensors[i]->desc;
        data[i] = tensors[i]->data;
    }
    *results = (struct results){{sizeof(opd_results), list, data}, *scope, ports};
    ports->references++;
    return &results->public;
}

void opd_results_destroy(opd_results *results)
{
    if (!results)
        return;
    struct output_ports *ports = ((struct results *)results)->ports;
    scope_release(&((struct results *)results)->scope);
    release_ports(ports);
}
