#include "../common/checks.h"

#include <math.h>

static const char *const cells[] = {"rnn_tanh", "rnn_relu", "lstm", "gru", "gru_after", NULL};
static const int gate_counts[] = {1, 1, 4, 3, 3};

static const char *feature_name(int bit)
{
    return UINT64_C(1) << bit == OPD_FEATURE_CLIP ? "clip" : function_feature_name(cells, bit);
}

static const opd_slot *const inputs[] = {
    [OPD_RECURRENT_GATES] = OPD_SLOT("gates", 0),
    [OPD_RECURRENT_WEIGHTS] = OPD_SLOT("weights", 0),
    [OPD_RECURRENT_HIDDEN] = OPD_SLOT("hidden", OPD_SLOT_OPTIONAL),
    [OPD_RECURRENT_CELL] = OPD_SLOT("cell", OPD_SLOT_OPTIONAL),
    [OPD_RECURRENT_BIAS] = OPD_SLOT("bias", OPD_SLOT_OPTIONAL),
    [OPD_RECURRENT_LENGTHS] = OPD_SLOT("lengths", OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE),
    NULL};
static const opd_slot *const outputs[] = {[OPD_RECURRENT_OUTPUT] = OPD_SLOT("output", 0),
                                          [OPD_RECURRENT_LAST_HIDDEN] = OPD_SLOT("last_hidden", 0),
                                          [OPD_RECURRENT_LAST_CELL] =
                                              OPD_SLOT("last_cell", OPD_SLOT_OPTIONAL),
                                          NULL};

enum { KIND, REVERSE, CLIP };
static const opd_attr *const attrs[] = {
    OPD_ATTR("kind", OPD_ATTR_CHOICE, .preset = "lstm", .choices = cells,
             .help = "gru_after applies its reset gate after the product"),
    OPD_ATTR("reverse", OPD_ATTR_BOOL, .preset = "false", .help = "from each sequence's end"),
    OPD_ATTR("clip", OPD_ATTR_FLOAT, .preset = "0",
             .help = "bounds each gate before its function, unless it is 0"),
    NULL};

static opd_status check_inputs(const opd_problem *problem, const opd_recurrent_params *p,
                               const opd_desc *state)
{
    const opd_desc *const *in = problem->inputs;
    const opd_desc *const wanted[] = {
        OPD_DESC(state->dtype, OPD_ROW_MAJOR, p->steps, p->batch, p->gates * p->units),
        OPD_DESC(state->dtype, OPD_ROW_MAJOR, p->gates * p->units, p->units),
        state,
        state,
        OPD_DESC(state->dtype, OPD_ROW_MAJOR, p->units),
        OPD_DESC(OPD_S32, OPD_ROW_MAJOR, p->batch)};
    for (int i = 0; inputs[i]; i++)
        TRY(check_is(in[i], inputs[i]->name, wanted[i]));
    if (p->cell != OPD_LSTM &&
        (in[OPD_RECURRENT_CELL] || problem->outputs[OPD_RECURRENT_LAST_CELL]))
        return invalid("only lstm has a cell");
    if (p->cell != OPD_GRU_AFTER && in[OPD_RECURRENT_BIAS])
        return invalid("only gru_after has a bias apart from the gates");
    TRY(check_float(state, "gates"));
    return check_unquantized(problem);
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *gates = problem->inputs[OPD_RECURRENT_GATES];
    const opd_cell cell = (opd_cell)problem->attrs[KIND]->ints[0];
    const double clip = problem->attrs[CLIP]->number;
    if (!(clip >= 0))
        return invalid("clip is %g, but must be 0 or more", clip);
    opd_recurrent_params *p = problem->params;
    *p = (opd_recurrent_params){sizeof *p,
                                cell,
                                gates->dims[0],
                                gates->dims[1],
                                problem->inputs[OPD_RECURRENT_WEIGHTS]->dims[1],
                                gate_counts[cell],
                                problem->attrs[REVERSE]->ints[0],
                                clip > 0 ? clip : INFINITY};
    const opd_desc *state = OPD_DESC(gates->dtype, OPD_ROW_MAJOR, p->batch, p->units);
    TRY(check_inputs(problem, p, state));
    opd_shape_like(problem->outputs[OPD_RECURRENT_OUTPUT],
                   OPD_DESC(gates->dtype, OPD_ROW_MAJOR, p->steps, p->batch, p->units));
    opd_shape_like(problem->outputs[OPD_RECURRENT_LAST_HIDDEN], state);
    opd_shape_like(problem->outputs[OPD_RECURRENT_LAST_CELL], state);
    problem->features = OPD_FEATURE_FUNCTION(cell) | (clip > 0 ? OPD_FEATURE_CLIP : 0);
    problem->flops = 2 * (double)opd_element_count(gates) * (double)p->units;
    return OPD_OK;
}

const opd_schema recurrent_ops[] = {
    SCHEMA("recurrent", "the steps of an LSTM, GRU or RNN, after its input's product",
           .inputs = inputs, .outputs = outputs, .attrs = attrs,
           .params_size = sizeof(opd_recurrent_params), .infer = infer,
           .feature_name = feature_name),
    {0}};
