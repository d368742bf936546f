/* RNN, GRU and LSTM. For each direction, one matrix product takes the input of all the steps, and
 * `recurrent` does the rest. */
#include "recurrent.h"

#include <opdock/ops.h>
#include <string.h>

enum { INPUT, INPUT_WEIGHTS, WEIGHTS, BIASES, LENGTHS, HIDDEN, CELL, PEEPHOLES };

static int gate_count(const struct site *s)
{
    return strcmp(s->ours, "lstm") == 0 ? 4 : strcmp(s->ours, "gru") == 0 ? 3 : 1;
}

/* The functions of all directions are in one list, and take their parameters in turn. Returns
 * whether this one's are the usual ones. */
static bool read_functions(const struct site *s, struct direction *d, int number)
{
    const struct list names = texts_attr(s, "activations");
    const struct floats lists[] = {floats_attr(s, "activation_alpha"),
                                   floats_attr(s, "activation_beta")};
    const int count = d->gate_count > 1 ? d->gate_count - 1 : 1, end = count * (number + 1);
    if (names.count && names.count < end)
        refuse("it has %d activations, but needs %d for each direction", names.count, count);
    bool are_usual = true;
    for (int i = 0, used[] = {0, 0}; i < end; i++) {
        const char *usual = d->gate_count > 1 && i % count == 0 ? "Sigmoid" : "Tanh";
        struct gate_function f = find_gate_function(names.count ? names.items[i] : usual);
        for (int p = 0; p < 2; p++)
            if (p < f.count && used[p] < lists[p].count)
                f.parameters[p] = lists[p].at[used[p]++];
        d->functions[i % count] = f;
        are_usual &= i < end - count || strcmp(f.name, usual) == 0;
    }
    return are_usual;
}

/* With layout = 1, the batch comes first in the input and in the states. */
static struct value *batch_second(const struct site *s, struct value *x)
{
    need_rank(x, 3, 3);
    return int_attr(s, "layout", 0) ? permute(s->g, x, (const int[]){1, 0, 2}) : x;
}

/* One direction's share of an input, or NULL. */
static struct value *share_of(const struct site *s, int input, int number,
                              const struct shape *wanted)
{
    struct value *x = s->in[input];
    if (!x)
        return NULL;
    x = input == HIDDEN || input == CELL ? batch_second(s, x) : x;
    if (!is_equal_shape(&x->shape, wanted))
        refuse("its input '%s' is %s, but must be %s", input_name(s, input),
               shape_text(&x->shape).text, shape_text(wanted).text);
    return reshape(s->g, slice(s->g, x, 0, number, 1, 1), wanted->rank - 1, wanted->dims + 1);
}

/* Both biases go in the gates, but for the part that a GRU's reset gate multiplies. */
static void add_biases(struct direction *d, struct value *biases)
{
    struct graph *g = d->g;
    const int64_t width = d->gate_count * d->units, shared = d->resets_after ? 2 * d->units : width;
    struct value *sums =
        binary(g, "add", slice(g, biases, 0, 0, 1, shared), slice(g, biases, 0, width, 1, shared));
    sums =
        concat(g, (struct value *[]){sums, slice(g, biases, 0, shared, 1, width - shared)}, 2, 0);
    d->gates = binary(g, "add", d->gates, sums);
    d->bias = d->resets_after ? slice(g, biases, 0, width + shared, 1, d->units) : NULL;
}

static struct direction read_direction(const struct site *s, int number, int64_t directions)
{
    struct graph *g = s->g;
    struct value *x = batch_second(s, s->in[INPUT]);
    need_rank(s->in[WEIGHTS], 3, 3);
    struct direction d = {g,
                          gate_count(s),
                          pinned(s->in[WEIGHTS]->shape.dims[2]),
                          number || strcmp(text_attr(s, "direction", ""), "reverse") == 0,
                          int_attr(s, "linear_before_reset", 0),
                          int_attr(s, "input_forget", 0),
                          .clip = float_attr(s, "clip", 0)};
    const int64_t width = d.gate_count * d.units;
    if (is_equal(x->shape.dims[0], 0) || !d.units || int_attr(s, "hidden_size", d.units) != d.units)
        refuse("it has no steps or no units, or hidden_size is not that of its weights");
    d.gates = product(g, x,
                      transposed(g, share_of(s, INPUT_WEIGHTS, number,
                                             SHAPE(0, directions, width, x->shape.dims[2]))));
    d.weights = share_of(s, WEIGHTS, number, SHAPE(0, directions, width, d.units));
    d.hidden = share_of(s, HIDDEN, number, SHAPE(0, directions, x->shape.dims[1], d.units));
    d.cell = share_of(s, CELL, number, SHAPE(0, directions, x->shape.dims[1], d.units));
    d.peepholes = share_of(s, PEEPHOLES, number, SHAPE(0, directions, 3 * d.units));
    d.lengths =
        s->in[LENGTHS] ? RESHAPE_TO(g, cast(g, s->in[LENGTHS], OPD_S32), x->shape.dims[1]) : NULL;
    if (s->in[BIASES])
        add_biases(&d, share_of(s, BIASES, number, SHAPE(0, directions, 2 * width)));
    return d;
}

/* One `recurrent` node. Its results are as those of unroll_steps. */
static struct value *emit_steps(struct direction *d, const char *kind)
{
    struct value *const inputs[] = {
        [OPD_RECURRENT_GATES] = d->gates,   [OPD_RECURRENT_WEIGHTS] = d->weights,
        [OPD_RECURRENT_HIDDEN] = d->hidden, [OPD_RECURRENT_CELL] = d->cell,
        [OPD_RECURRENT_BIAS] = d->bias,     [OPD_RECURRENT_LENGTHS] = d->lengths};
    struct shape result = d->gates->shape;
    result.dims[2] = SIZE(d->units);
    const struct shape state = shape_of(result.dtype, 2, result.dims + 1);
    struct node *node = node_new(d->g, COMPUTE, COUNT(inputs));
    node->op = "recurrent";
    memcpy(node->inputs, inputs, sizeof inputs);
    add_outputs(d->g, node, 2,
                (const struct shape *[]){&state, d->gate_count == 4 ? &state : NULL});
    set_text(d->g, node, "kind", kind);
    set_int(d->g, node, "reverse", d->reverses);
    set_float(d->g, node, "clip", d->clip);
    d->hidden = node->outputs[OPD_RECURRENT_LAST_HIDDEN];
    d->cell = node->outputs[OPD_RECURRENT_LAST_CELL];
    return node_emit(d->g, node, &result);
}

static struct value *run_direction(const struct site *s, struct direction *d, int number)
{
    const bool are_usual = read_functions(s, d, number);
    const bool is_relu = d->gate_count == 1 && strcmp(d->functions[0].name, "Relu") == 0;
    if ((!are_usual && !is_relu) || d->peepholes || d->couples_gates)
        return unroll_steps(d);
    return emit_steps(d, is_relu ? "rnn_relu" : d->resets_after ? "gru_after" : s->ours);
}

static struct value *recurrent(struct site *s)
{
    struct graph *g = s->g;
    const int directions = strcmp(text_attr(s, "direction", ""), "bidirectional") == 0 ? 2 : 1;
    struct value *outputs[2], *states[2][2];
    for (int i = 0; i < directions; i++) {
        struct direction d = read_direction(s, i, directions);
        outputs[i] = with_axis(g, run_direction(s, &d, i), 1);
        states[0][i] = with_axis(g, d.hidden, 0);
        states[1][i] = d.gate_count == 4 ? with_axis(g, d.cell, 0) : NULL;
    }
    for (int i = 0; i < 2 && states[i][0]; i++)
        s->out[1 + i] = batch_second(s, concat(g, states[i], directions, 0));
    struct value *all = concat(g, outputs, directions, 1);
    return int_attr(s, "layout", 0) ? permute(g, all, (const int[]){2, 0, 1, 3}) : all;
}

#define ATTRS                                                                                    \
    "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional " \
    "hidden_size layout=0|1 output_sequence"

const struct importer recurrent_importers[] = {
    {"RNN", recurrent, 3, 6, ATTRS, .ours = "rnn_tanh"},
    {"GRU", recurrent, 3, 6, ATTRS " linear_before_reset", .ours = "gru"},
    {"LSTM", recurrent, 3, 8, ATTRS " input_forget", .ours = "lstm"},
    {0}};
