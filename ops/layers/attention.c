/* attention, its gradient, and rotary. */
#include "../common/checks.h"

#include <inttypes.h>
#include <math.h>

/* Whether `term` broadcasts to `shape`, and leaves that as it is. */
static bool broadcasts_to(const opd_desc *term, const opd_desc *shape)
{
    opd_desc both = *shape;
    return broadcast_shapes(&both, term) && opd_same_shape(&both, shape);
}

/* ---- attention ---- */

static const opd_slot *const inputs[] = {
    [OPD_ATTENTION_QUERY] = OPD_SLOT("query", 0),
    [OPD_ATTENTION_KEY] = OPD_SLOT("key", 0),
    [OPD_ATTENTION_VALUE] = OPD_SLOT("value", 0),
    [OPD_ATTENTION_MASK] = OPD_SLOT("mask", OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE),
    [OPD_ATTENTION_PAST_KEY] = OPD_SLOT("past_key", OPD_SLOT_OPTIONAL),
    [OPD_ATTENTION_PAST_VALUE] = OPD_SLOT("past_value", OPD_SLOT_OPTIONAL),
    [OPD_ATTENTION_BIAS] = OPD_SLOT("bias", OPD_SLOT_OPTIONAL),
    NULL};

static const char *const zero_rows[] = {"none", "blind", "nan", NULL};
static const char *const output_formats[] = {"BHQD", "BQHD", NULL};

enum { SCALE, SOFTCAP, FILL, CAUSAL, LEFT_WINDOW, RIGHT_WINDOW, ZERO_ROWS, OUTPUT_FORMAT };
#define SCALE_ATTR \
    OPD_ATTR("scale", OPD_ATTR_FLOAT, .help = "of the scores; by default 1 / sqrt(depth)")
#define CAUSAL_ATTR \
    OPD_ATTR("causal", OPD_ATTR_BOOL, .preset = "false", .help = "a query sees no later key")
static const opd_attr *const attrs[] = {
    SCALE_ATTR,
    OPD_ATTR("softcap", OPD_ATTR_FLOAT, .preset = "0", .help = "bounds the scores, unless it is 0"),
    OPD_ATTR("fill", OPD_ATTR_FLOAT, .help = "replaces the score where a mask of bool is false"),
    CAUSAL_ATTR,
    OPD_ATTR("left_window", OPD_ATTR_INT, .preset = "-1",
             .help = "how many earlier keys a query sees; -1 for all"),
    OPD_ATTR("right_window", OPD_ATTR_INT, .preset = "-1", .help = "and how many later ones"),
    OPD_ATTR("zero_rows", OPD_ATTR_CHOICE, .preset = "blind", .choices = zero_rows,
             .help = "the queries that give 0 and not NaN: those that see no key, or all"),
    OPD_ATTR("output_format", OPD_ATTR_CHOICE, .preset = "BHQD", .choices = output_formats,
             .help = "the order of the output's batch, heads, queries and depth"),
    NULL};

static opd_status read_sizes(const opd_desc *const *in, opd_attention_params *p)
{
    const opd_desc *query = in[OPD_ATTENTION_QUERY], *key = in[OPD_ATTENTION_KEY],
                   *past = in[OPD_ATTENTION_PAST_KEY];
    for (int slot = OPD_ATTENTION_QUERY; slot <= OPD_ATTENTION_PAST_VALUE; slot++)
        if (in[slot] && slot != OPD_ATTENTION_MASK)
            TRY(check_rank(in[slot], inputs[slot]->name, 2, 4));
    if (!past != !in[OPD_ATTENTION_PAST_VALUE])
        return invalid("past_key and past_value go together, but only one is given");
    *p = (opd_attention_params){sizeof *p,
                                .batch = query->dims[0],
                                .heads = query->dims[1],
                                .key_heads = key->dims[1],
                                .queries = query->dims[2],
                                .past = past ? past->dims[2] : 0,
                                .keys = key->dims[2],
                                .depth = query->dims[3],
                                .value_depth = in[OPD_ATTENTION_VALUE]->dims[3]};
    if (p->key_heads ? p->heads % p->key_heads : p->heads)
        return invalid("query has %" PRId64 " heads, which is no multiple of key's %" PRId64,
                       p->heads, p->key_heads);
    return OPD_OK;
}

static opd_status check_inputs(const opd_desc *const *in, const opd_attention_params *p)
{
    opd_desc wanted = *in[OPD_ATTENTION_QUERY];
    wanted.dims[1] = p->key_heads;
    for (int i = 0; i < 4; i++) {
        const int slot = (i < 2 ? OPD_ATTENTION_KEY : OPD_ATTENTION_PAST_KEY) + i % 2;
        wanted.dims[2] = i < 2 ? p->keys : p->past;
        wanted.dims[3] = i % 2 ? p->value_depth : p->depth;
        TRY(check_is(in[slot], inputs[slot]->name, &wanted));
    }
    wanted = *in[OPD_ATTENTION_QUERY];
    wanted.dims[3] = p->past + p->keys;
    for (int i = 0; i < 2; i++) {
        const int slot = i ? OPD_ATTENTION_BIAS : OPD_ATTENTION_MASK;
        if (in[slot] && !broadcasts_to(in[slot], &wanted))
            return invalid("%s has shape %s, which does not broadcast to the scores' %s",
                           inputs[slot]->name, opd_shape_text(in[slot]).text,
                           opd_shape_text(&wanted).text);
    }
    const opd_desc *mask = in[OPD_ATTENTION_MASK];
    if (mask && mask->dtype != OPD_BOOL && mask->dtype != wanted.dtype)
        return invalid("mask is %s, but must be bool or %s", opd_dtype_name(mask->dtype),
                       opd_dtype_name(wanted.dtype));
    return check_float(&wanted, "query");
}

static int64_t reach_of(const opd_value *window)
{
    return window->ints[0] < 0 || window->ints[0] > OPD_MAX_ELEMENTS ? OPD_MAX_ELEMENTS
                                                                     : window->ints[0];
}

static double scale_of(const opd_value *value, int64_t depth)
{
    return value->count ? value->number : 1 / sqrt(fmax(1, (double)depth));
}

static opd_status read_attrs(const opd_value *const *values, opd_attention_params *p)
{
    p->scale = scale_of(values[SCALE], p->depth);
    p->softcap = values[SOFTCAP]->number;
    if (!isfinite(p->scale) || !isfinite(p->softcap) || p->softcap < 0)
        return invalid("scale is %g and softcap %g, but both must be finite, and softcap 0 or more",
                       p->scale, p->softcap);
    for (int i = LEFT_WINDOW; i <= RIGHT_WINDOW; i++)
        if (values[i]->ints[0] < -1)
            return invalid("%s is %" PRId64 ", but must be 0 or more, or -1 for no bound",
                           attrs[i]->name, values[i]->ints[0]);
    p->fill = values[FILL]->count ? values[FILL]->number : -INFINITY;
    p->before = reach_of(values[LEFT_WINDOW]);
    p->after = values[CAUSAL]->ints[0] ? 0 : reach_of(values[RIGHT_WINDOW]);
    p->zero_rows = (opd_zero_rows)values[ZERO_ROWS]->ints[0];
    p->head_axis = 1 + (int)values[OUTPUT_FORMAT]->ints[0];
    p->query_axis = 3 - p->head_axis;
    return OPD_OK;
}

static opd_status infer_attention(opd_problem *problem)
{
    const opd_desc *const *in = problem->inputs;
    opd_attention_params *p = problem->params;
    TRY(read_sizes(in, p));
    TRY(check_inputs(in, p));
    TRY(check_unquantized(problem));
    TRY(read_attrs(problem->attrs, p));
    const bool fills = problem->attrs[FILL]->count;
    if (fills && !(in[OPD_ATTENTION_MASK] && in[OPD_ATTENTION_MASK]->dtype == OPD_BOOL))
        return invalid("fill needs a mask of bool");
    opd_desc *output = problem->outputs[0];
    opd_shape_like(output, in[OPD_ATTENTION_QUERY]);
    output->dims[p->head_axis] = p->heads;
    output->dims[p->query_axis] = p->queries;
    output->dims[3] = p->value_depth;
    const bool has_window = p->before < OPD_MAX_ELEMENTS || p->after % OPD_MAX_ELEMENTS;
    problem->features = (p->key_heads < p->heads ? OPD_FEATURE_GROUPS : 0) |
                        (in[OPD_ATTENTION_MASK] ? OPD_FEATURE_MASK : 0) |
                        (in[OPD_ATTENTION_PAST_KEY] ? OPD_FEATURE_PAST : 0) |
                        (in[OPD_ATTENTION_BIAS] ? OPD_FEATURE_BIAS : 0) |
                        (p->after ? 0 : OPD_FEATURE_CAUSAL) |
                        (has_window ? OPD_FEATURE_WINDOW : 0) |
                        (p->softcap > 0 ? OPD_FEATURE_SOFTCAP : 0) | (fills ? OPD_FEATURE_FILL : 0);
    problem->flops = 2 * (double)opd_span(output, 0, 3) * (double)(p->past + p->keys) *
                     (double)(p->depth + p->value_depth);
    return check_shape(output);
}

static const char *feature_name(int bit)
{
    static const char *const names[] = {"groups", "mask",    "past", "causal",
                                        "window", "softcap", "bias", "fill"};
    return OPD_FEATURE_ANY_ATTENTION >> bit & 1 ? names[bit] : NULL;
}

static const char *const examples[] = {
    "query=1x2x20x32 key=1x2x20x32 value=1x2x20x32",
    "query=1x6x1x64 key=1x2x1x64 value=1x2x1x64 past_key=1x2x150x64 past_value=1x2x150x64", NULL};

/* ---- attention_grad ---- */

static const opd_slot *const grad_inputs[] = {
    OPD_SLOT("query", 0),       OPD_SLOT("key", 0),
    OPD_SLOT("value", 0),       OPD_SLOT("mask", OPD_SLOT_OPTIONAL | OPD_SLOT_OWN_DTYPE),
    OPD_SLOT("output_grad", 0), NULL};
static const opd_slot *const grad_outputs[] = {OPD_SLOT("query_grad", 0), OPD_SLOT("key_grad", 0),
                                               OPD_SLOT("value_grad", 0), NULL};

enum { GRAD_CAUSAL = SCALE + 1 };
static const opd_attr *const grad_attrs[] = {SCALE_ATTR, CAUSAL_ATTR, NULL};

static opd_status infer_grad(opd_problem *problem)
{
    const opd_desc *in[OPD_ATTENTION_BIAS + 1] = {0};
    opd_attention_params *p = problem->params;
    for (int slot = 0; slot < OPD_ATTENTION_OUTPUT_GRAD; slot++)
        in[slot] = problem->inputs[slot];
    TRY(read_sizes(in, p));
    TRY(check_inputs(in, p));
    TRY(check_unquantized(problem));
    opd_desc output = *in[OPD_ATTENTION_QUERY];
    output.dims[3] = p->value_depth;
    TRY(check_is(problem->inputs[OPD_ATTENTION_OUTPUT_GRAD], "output_grad", &output));
    p->scale = scale_of(problem->attrs[SCALE], p->depth);
    if (!isfinite(p->scale))
        return invalid("scale is %g, but must be finite", p->scale);
    p->before = OPD_MAX_ELEMENTS;
    p->after = problem->attrs[GRAD_CAUSAL]->ints[0] ? 0 : OPD_MAX_ELEMENTS;
    p->fill = -INFINITY;
    p->zero_rows = OPD_ZERO_BLIND_ROWS;
    p->head_axis = 1;
    p->query_axis = 2;
    for (int slot = 0; slot < problem->output_count; slot++)
        opd_shape_like(problem->outputs[slot], in[slot]);
    problem->features = (p->key_heads < p->heads ? OPD_FEATURE_GROUPS : 0) |
                        (in[OPD_ATTENTION_MASK] ? OPD_FEATURE_MASK : 0) |
                        (p->after ? 0 : OPD_FEATURE_CAUSAL);
    problem->flops = 2 * (double)opd_span(&output, 0, 3) * (double)p->keys *
                     (double)(3 * p->depth + 2 * p->value_depth);
    return OPD_OK;
}

/* ---- rotary ---- */

static const opd_slot *const rotary_inputs[] = {OPD_SLOT("input", OPD_SLOT_IN_PLACE),
                                                OPD_SLOT("cos", 0), OPD_SLOT("sin", 0), NULL};

enum { WIDTH, INTERLEAVED };
static const opd_attr *const rotary_attrs[] = {
    OPD_ATTR("width", OPD_ATTR_INT, .preset = "0",
             .help = "how many of the last axis's first elements turn; 0 for all"),
    OPD_ATTR("interleaved", OPD_ATTR_BOOL, .preset = "false",
             .help = "a pair is two neighbours, and not one of each half"),
    NULL};

static opd_status infer_rotary(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[OPD_ROTARY_INPUT],
                   *cosines = problem->inputs[OPD_ROTARY_COS];
    if (!input->rank || !cosines->rank)
        return invalid("input and cos each need an axis");
    TRY(check_like(problem->inputs[OPD_ROTARY_SIN], "sin", cosines, "cos"));
    const int last = input->rank - 1;
    const int64_t length = input->dims[last], given = problem->attrs[WIDTH]->ints[0];
    const int64_t width = given ? given : length, angles = cosines->dims[cosines->rank - 1];
    if (width < 0 || width > length || width % 2)
        return invalid("width is %" PRId64 ", but must be even and within the last axis of %s",
                       width, opd_shape_text(input).text);
    opd_desc wanted = *input;
    wanted.dims[last] = angles;
    if ((angles != width && angles != width / 2) || !broadcasts_to(cosines, &wanted))
        return invalid("cos has shape %s, but must end in %" PRId64 " or %" PRId64
                       ", and otherwise broadcast to the input's %s",
                       opd_shape_text(cosines).text, width / 2, width, opd_shape_text(input).text);
    opd_rotary_params *p = problem->params;
    *p = (opd_rotary_params){sizeof *p,
                             opd_span(input, 0, last),
                             length,
                             width,
                             problem->attrs[INTERLEAVED]->ints[0],
                             angles < width};
    return infer_like_input(problem);
}

static const char *const rotary_examples[] = {"input=1x3x5x64 cos=5x32 sin=5x32", NULL};

const opd_schema attention_ops[] = {
    SCHEMA("attention", "softmax(scale * query key^T + bias + mask) value, for each head",
           .inputs = inputs, .outputs = plain_output, .attrs = attrs,
           .params_size = sizeof(opd_attention_params), .infer = infer_attention,
           .feature_name = feature_name, .examples = examples),
    SCHEMA("attention_grad", "attention's gradient", .inputs = grad_inputs, .outputs = grad_outputs,
           .attrs = grad_attrs, .params_size = sizeof(opd_attention_params), .infer = infer_grad,
           .feature_name = feature_name, .gradient_of = "attention"),
    SCHEMA("rotary", "turns pairs of elements by the angles of their position",
           .inputs = rotary_inputs, .outputs = plain_output, .attrs = rotary_attrs,
           .params_size = sizeof(opd_rotary_params), .infer = infer_rotary,
           .examples = rotary_examples),
    {0}};
