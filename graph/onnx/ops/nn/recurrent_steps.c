#include "recurrent.h"

#include <string.h>
#include <strings.h>

static const struct gate_function functions[] = {{"Affine", NULL, 2, {1, 0}},
                                                 {"ThresholdedRelu", NULL, 1, {1}},
                                                 {"ScaledTanh", NULL, 2, {1, 1}},
                                                 {.name = "Softsign"},
                                                 {.name = "Softplus"},
                                                 {"Relu", .activation = "relu"},
                                                 {"Tanh", .activation = "tanh"},
                                                 {"Sigmoid", .activation = "sigmoid"},
                                                 {"LeakyRelu", "leaky_relu", 1, {0.01}},
                                                 {"HardSigmoid", "hard_sigmoid", 2, {0.2, 0.5}},
                                                 {"Elu", "elu", 1, {1}}};

struct gate_function find_gate_function(const char *name)
{
    for (size_t i = 0; i < COUNT(functions); i++)
        if (strcasecmp(functions[i].name, name) == 0)
            return functions[i];
    refuse("there is no activation '%.60s'", name);
}

static struct value *apply(const struct direction *d, int which, struct value *x)
{
    struct graph *g = d->g;
    const struct gate_function *f = &d->functions[which];
    const double alpha = f->parameters[0], beta = f->parameters[1];
    if (f->activation)
        return activated_by(g, f->activation, x, f->count, f->parameters);
    if (strcmp(f->name, "Affine") == 0)
        return with_scalar(g, "add", with_scalar(g, "mul", x, alpha), beta);
    if (strcmp(f->name, "ThresholdedRelu") == 0)
        return where(g, compare_scalar(g, "less", x, alpha), constant_scalar(g, x->shape.dtype, 0),
                     x);
    if (strcmp(f->name, "ScaledTanh") == 0)
        return with_scalar(g, "mul", activated(g, "tanh", with_scalar(g, "mul", x, beta)), alpha);
    if (strcmp(f->name, "Softsign") == 0)
        return binary(g, "div", x, with_scalar(g, "add", unary(g, "abs", x), 1));
    return unary(g, "softplus", x);
}

static struct value *open_gate(const struct direction *d, int which, struct value *x)
{
    return apply(d, which,
                 d->clip ? with_scalar(d->g, "max", with_scalar(d->g, "min", x, d->clip), -d->clip)
                         : x);
}

/* Along the last axis. */
static struct value *part_of(const struct direction *d, struct value *x, int64_t gate)
{
    return slice(d->g, x, x->shape.rank - 1, gate * d->units, 1, d->units);
}

static struct value *recalled(const struct direction *d, struct value *x, int gate)
{
    return product(d->g, x, part_of(d, transposed(d->g, d->weights), gate));
}

static struct value *whole(const struct direction *d, struct value *given, int gate)
{
    return binary(d->g, "add", recalled(d, d->hidden, gate), part_of(d, given, gate));
}

static struct value *complement(struct graph *g, struct value *x)
{
    return binary(g, "sub", constant_scalar(g, x->shape.dtype, 1), x);
}

static struct value *peeping_gate(const struct direction *d, struct value *given, int gate,
                                  struct value *cell)
{
    struct value *sum = whole(d, given, gate);
    return open_gate(d, 0,
                     d->peepholes
                         ? binary_with_bias(d->g, "mul", part_of(d, d->peepholes, gate), cell, sum)
                         : sum);
}

static struct value *lstm_step(const struct direction *d, struct value *given, struct value **cell)
{
    enum { INPUT, OUTPUT_GATE, FORGET, CANDIDATE };
    struct graph *g = d->g;
    struct value *input = peeping_gate(d, given, INPUT, *cell);
    struct value *forget =
        d->couples_gates ? complement(g, input) : peeping_gate(d, given, FORGET, *cell);
    *cell = binary_with_bias(g, "mul", forget, *cell,
                             binary(g, "mul", input, open_gate(d, 1, whole(d, given, CANDIDATE))));
    return binary(g, "mul", peeping_gate(d, given, OUTPUT_GATE, *cell), apply(d, 2, *cell));
}

static struct value *gru_step(const struct direction *d, struct value *given)
{
    enum { UPDATE, RESET, CANDIDATE };
    struct graph *g = d->g;
    struct value *update = open_gate(d, 0, whole(d, given, UPDATE)),
                 *reset = open_gate(d, 0, whole(d, given, RESET));
    struct value *x =
        recalled(d, d->resets_after ? d->hidden : binary(g, "mul", reset, d->hidden), CANDIDATE);
    if (d->resets_after)
        x = binary(g, "mul", reset, d->bias ? binary(g, "add", x, d->bias) : x);
    x = open_gate(d, 1, binary(g, "add", x, part_of(d, given, CANDIDATE)));
    return binary_with_bias(g, "mul", update, d->hidden,
                            binary(g, "mul", complement(g, update), x));
}

/* Past its length, a sequence keeps its state. So one that is reversed starts at its own end. */
static struct value *take_step(struct direction *d, int64_t time)
{
    struct graph *g = d->g;
    const struct size *dims = d->gates->shape.dims;
    struct value *given = RESHAPE_TO(g, slice(g, d->gates, 0, time, 1, 1), dims[1], dims[2]),
                 *cell = d->cell;
    struct value *next = d->gate_count == 4   ? lstm_step(d, given, &cell)
                         : d->gate_count == 3 ? gru_step(d, given)
                                              : open_gate(d, 0, whole(d, given, 0));
    struct value *is_over =
        d->lengths ? with_axis(g, compare_scalar(g, "less_or_equal", d->lengths, (double)time), 1)
                   : NULL;
    d->hidden = is_over ? where(g, is_over, d->hidden, next) : next;
    d->cell = is_over && cell != d->cell ? where(g, is_over, d->cell, cell) : cell;
    return is_over ? where(g, is_over, constant_scalar(g, next->shape.dtype, 0), next) : next;
}

struct value *unroll_steps(struct direction *d)
{
    enum { MOST_STEPS = 16384 };
    if (d->g->is_guess && !is_fixed(d->gates->shape.dims[0]))
        decline("it would be unrolled for a guessed length");
    const int64_t steps = pinned(d->gates->shape.dims[0]);
    const struct shape state = *SHAPE(d->gates->shape.dtype, d->gates->shape.dims[1], d->units);
    if (steps > MOST_STEPS)
        decline("with peepholes, input_forget or unusual activations, it takes at most %d steps",
                MOST_STEPS);
    d->hidden = d->hidden ? d->hidden : filled(d->g, &state, 0);
    d->cell = d->cell ? d->cell : filled(d->g, &state, 0);
    struct value **outputs = NEW(d->g->scope, struct value *, steps);
    for (int64_t step = 0; step < steps; step++) {
        const int64_t time = d->reverses ? steps - 1 - step : step;
        outputs[time] = with_axis(d->g, take_step(d, time), 0);
    }
    return concat(d->g, outputs, (int)steps, 0);
}
