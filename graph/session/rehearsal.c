/* What a session does when it opens: it walks through the program with typical shapes and no data.
 * That imports each stage, chooses its kernels and packs their weights. The shapes follow from the
 * model and the options alone, so every session of a model makes the same choices.
 *
 * Where the guesses do not suit a model, its first run does that work. Its kernels are then chosen
 * by each run's sizes alone. */
#include "visit.h"

#include <string.h>

/* Sizes to try for the axes that a model leaves open, but for a batch. */
struct guess {
    int64_t tokens, past; /* For a text: those that are new, and those in a cache. */
    int64_t samples;      /* For a row of floats, which is most often sound. */
    int64_t side; /* For anything else. A small picture's kernels cost a large one little. */
};

/* The later ones are for models that accept one size only, as Whisper does 3000 frames. */
static const struct guess guesses[] = {{64, 32, 32000, 224},
                                       {256, 0, 256, 256},
                                       {1, 32, 512, 512},
                                       {3000, 0, 3000, 384},
                                       {1, 0, 16384, 16384}};

struct rehearsal {
    struct visit visit; /* First, so that a stage_taker gets from one to the other. */
    const opd_desc *const *typical;
    struct guess guess;
    int64_t batch;
    bool truth;            /* The guess for a bool. */
    bool has_switch;       /* A stage has needed a bool, so the other truth is worth a walk too. */
    bool has_made_up_data; /* A stage has needed values that only a run could give. */
};

/* ---- Tensors ---- */

static const char no_data;

/* Only a small one gets values, as only those decide shapes. */
static struct tensor *made_up(struct rehearsal *r, const opd_desc *desc)
{
    if (opd_element_count(desc) > MOST_ELEMENTS)
        return tensor_new(&r->visit, desc, &no_data);
    struct tensor *tensor = tensor_new(&r->visit, desc, NULL);
    const int64_t width = opd_element_bytes(desc->dtype);
    const int64_t bits = desc->dtype == OPD_BOOL     ? r->truth
                         : desc->dtype == OPD_F32    ? bits_of_float(1)
                         : opd_is_float(desc->dtype) ? 0
                                                     : r->guess.tokens;
    for (int64_t i = 0; i < opd_element_count(desc); i++)
        memcpy((char *)tensor->data + i * width, &bits, (size_t)width);
    return tensor;
}

static bool mentions(const char *name, const char *word)
{
    return strcasestr(name, word) != NULL;
}

/* Whether `test` holds for any open axis of the model's inputs that has this name. */
static bool any_axis(const struct list *ports, const char *name,
                     bool (*test)(const opd_port *port, int axis))
{
    FOR_EACH (const opd_port, port, ports)
        for (int i = 0; *name && i < port->desc->rank; i++)
            if (port->desc->dims[i] < 0 && strcmp(port->dim_names[i], name) == 0 && test(port, i))
                return true;
    return false;
}

static bool is_no_batch(const opd_port *port, int axis)
{
    return !mentions(port->dim_names[axis], "batch") && (axis > 0 || port->desc->rank == 1);
}

static bool counts_tokens(const opd_port *port, int axis)
{
    const opd_dtype dtype = port->desc->dtype;
    return dtype == OPD_S64 || dtype == OPD_S32 || mentions(port->dim_names[axis], "seq");
}

/* Paddle's exporter gives one name to unrelated axes, and the batch among them. */
static int64_t guess_size(const struct rehearsal *r, const opd_port *port, int axis)
{
    const struct list *ports = &r->visit.networks->model->whole.inputs;
    const char *name = port->dim_names[axis];
    if (!is_no_batch(port, axis) && (port->desc->rank > 3 || !any_axis(ports, name, is_no_batch)))
        return r->batch;
    if (mentions(name, "+") || mentions(name, "total"))
        return r->guess.past + r->guess.tokens;
    if (mentions(name, "past"))
        return r->guess.past;
    if (counts_tokens(port, axis) || any_axis(ports, name, counts_tokens))
        return r->guess.tokens;
    return port->desc->rank <= 2 ? r->guess.samples : r->guess.side;
}

static opd_desc guess_desc(const struct rehearsal *r, int input)
{
    enum { MOST_GUESSED = 1 << 26 };
    const opd_model *model = r->visit.networks->model;
    const opd_port *port = model->whole.inputs.items[input];
    const opd_desc *declared = port->desc;
    int64_t dims[OPD_MAX_RANK];
    if (declared->rank == OPD_INFER_RANK || !declared->dtype)
        decline("input '%s' has no rank or type", port->name);
    bool is_guess = false;
    for (int i = 0; i < declared->rank; i++) {
        dims[i] = declared->dims[i];
        if (dims[i] >= 0)
            continue;
        is_guess = true;
        dims[i] = implied_size(model, input, i);
        dims[i] = dims[i] ? dims[i] : guess_size(r, port, i);
    }
    const opd_desc desc = desc_new(declared->dtype, declared->rank, dims);
    if (is_guess && opd_element_count(&desc) > MOST_GUESSED)
        decline("input '%s' would be too large", port->name);
    return desc;
}

/* ---- Stages ---- */

static void rehearse_network(struct visit *v, const struct stage *stage,
                             struct tensor *const *inputs, struct tensor **outputs)
{
    struct rehearsal *r = (struct rehearsal *)v;
    for (int i = 0; i < stage->input_count; i++) {
        const bool is_read = ((const opd_port *)stage->part.inputs.items[i])->fixes_shapes;
        r->has_switch |= is_read && inputs[i]->desc.dtype == OPD_BOOL;
        r->has_made_up_data |= is_read && inputs[i]->desc.dtype != OPD_BOOL;
        if (is_read && inputs[i]->data == &no_data)
            decline("a long list of values decides a shape");
    }
    const opd_network *network = network_for(v, stage, inputs);
    for (int i = 0; i < stage->output_count; i++) {
        const struct frozen_value *result = output_node(network->blueprint, i)->inputs[0];
        outputs[i] = made_up(r, &network->output_descs[i]);
        if (result->source == KNOWN)
            write_elements(result, network->sizes, outputs[i]->data);
        else if (result->source == STORED && outputs[i]->data != &no_data)
            copy_elements(outputs[i]->data, result->view, result->data);
    }
    search_end(&v->search);
}

struct body {
    struct visit *visit;
    const struct program *program;
    struct tensor *const *inputs, **outputs;
};

static void walk_body(void *arg)
{
    const struct body *body = arg;
    run_program(body->visit, body->program, body->inputs, body->outputs);
}

/* Both branches are prepared, and the rest goes on from the first that suits the guesses. */
static void rehearse_branch(struct visit *v, const struct stage *stage,
                            struct tensor *const *inputs, struct tensor **outputs)
{
    opd_status statuses[2];
    inputs += stage->own_inputs;
    for (int i = 1; i >= 0; i--) {
        statuses[i] = attempt(
            walk_body, &(struct body){v, stage->bodies[i],
                                      inputs + (i ? stage->bodies[0]->input_count : 0), outputs});
        search_end(&v->search);
        if (statuses[i] == OPD_OUT_OF_MEMORY)
            give_up(statuses[i]);
    }
    must(statuses[1] == OPD_OK ? OPD_OK : statuses[0]);
}

/* One iteration stands for all. */
static void rehearse_loop(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                          struct tensor **outputs)
{
    struct rehearsal *r = (struct rehearsal *)v;
    const int carried = stage->own_inputs - LOOP_CARRIED;
    struct tensor **state = tensors_new(v, stage->input_count),
                  **results = tensors_new(v, 1 + stage->output_count);
    memcpy(state, inputs, (size_t)stage->input_count * sizeof(void *));
    state[LOOP_COUNT] = tensor_new(v, &stage->number, &(const int64_t){0});
    state[LOOP_CONDITION] =
        tensor_new(v, (const opd_desc[]){desc_new(OPD_BOOL, 0, NULL)}, &(const bool){true});
    run_program(v, stage->bodies[0], state, results);
    for (int i = 0; i < stage->output_count; i++) {
        const opd_desc *row = &results[1 + i]->desc;
        int64_t dims[OPD_MAX_RANK + 1] = {r->guess.tokens};
        memcpy(dims + 1, row->dims, sizeof row->dims);
        outputs[i] =
            i < carried ? results[1 + i]
                        : made_up(r, (const opd_desc[]){desc_new(row->dtype, row->rank + 1, dims)});
    }
}

/* What is in a sequence follows from values that a rehearsal lacks. */
static void stop_at_sequence(struct visit *v, const struct stage *stage,
                             struct tensor *const *inputs, struct tensor **outputs)
{
    (void)inputs;
    (void)outputs;
    ((struct rehearsal *)v)->has_made_up_data = true;
    decline("node '%s' works on a sequence", stage->name);
}

static void walk(void *arg)
{
    struct rehearsal *r = arg;
    struct visit *v = &r->visit;
    const struct list *ports = &v->networks->model->whole.inputs;
    struct tensor **inputs = tensors_new(v, ports->count);
    for (int i = 0; i < ports->count; i++) {
        const opd_desc *typical = r->typical ? r->typical[i] : NULL;
        const opd_desc desc = typical ? given_desc(ports->items[i], typical) : guess_desc(r, i);
        /* A small one is filled in as if it were compact. */
        inputs[i] = made_up(r, opd_element_count(&desc) > MOST_ELEMENTS
                                   ? &desc
                                   : (const opd_desc[]){desc_compact(&desc, OPD_ROW_MAJOR)});
    }
    run_program(v, v->whole, inputs, tensors_new(v, v->whole->output_count));
}

/* ---- The guesses in turn ---- */

static bool is_guessed(const opd_port *port, const opd_desc *typical)
{
    bool is_open = port->desc->rank == OPD_INFER_RANK;
    for (int i = 0; i < port->desc->rank; i++)
        is_open |= port->desc->dims[i] < 0;
    return is_open && !typical;
}

static bool is_batch_of_pictures(const opd_port *port)
{
    return port->desc->rank == 4 && port->desc->dims[0] < 0 && !mentions(port->name, "past");
}

static opd_status try_guess(struct rehearsal *r)
{
    const opd_status status = attempt(walk, r);
    search_end(&r->visit.search);
    scope_release(&r->visit.scope);
    if (status == OPD_OUT_OF_MEMORY || status == OPD_IO_ERROR)
        give_up(status);
    return status;
}

size_t rehearse(struct networks *networks, const struct program *program,
                const opd_desc *const *typical)
{
    static stage_taker *const takers[] = {[NETWORK] = rehearse_network,
                                          [BRANCH] = rehearse_branch,
                                          [LOOP] = rehearse_loop,
                                          [SEQUENCE] = stop_at_sequence};

    const struct list *ports = &networks->model->whole.inputs;
    bool has_switch = false, has_guess = false, has_pictures = false;
    for (int i = 0; i < ports->count; i++) {
        const opd_port *port = ports->items[i];
        const bool is_open = is_guessed(port, typical ? typical[i] : NULL);
        has_guess |= is_open;
        has_pictures |= is_open && is_batch_of_pictures(port);
        if (typical && typical[i])
            given_desc(port, typical[i]);
    }
    const struct visit visit = {{.context = networks->model->scope.context},
                                networks,
                                takers,
                                .whole = program,
                                .is_guess = has_guess};
    size_t most_bytes = 0;
    for (int truth = 0; truth <= has_switch; truth++)
        for (size_t i = 0; i < COUNT(guesses); i++) {
            struct rehearsal r = {visit, typical, guesses[i], 1, .truth = truth};
            const opd_status status = try_guess(&r);
            has_switch |= r.has_switch;
            most_bytes = r.visit.most_bytes > most_bytes ? r.visit.most_bytes : most_bytes;
            if (typical && !has_guess && !has_switch && !r.has_made_up_data)
                must(status);
            /* The pass on gates treats one picture apart from several. */
            if (status == OPD_OK && has_pictures)
                try_guess(&(struct rehearsal){visit, typical, guesses[i], 2, .truth = truth});
            if (status == OPD_OK || r.has_made_up_data || !has_guess)
                break;
        }
    return most_bytes;
}
