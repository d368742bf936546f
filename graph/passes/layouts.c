/* Chooses over the whole graph which images are channels-last, so that conversions and kernels cost
 * the least in all. Each image is a variable, true for channels-last, and so is each node that
 * works in both layouts. Costs are in elements converted. Only an image that would not get its
 * label anyway is given a layout. */
#include "../model/sketch.h"
#include "../util/cut.h"
#include "passes.h"

#include <math.h>
#include <string.h>

/* The cut's time may grow with the square of the nodes. */
enum { MOST_NODES = 1 << 14 };
/* A copy that has to be made anyway costs this fraction of a conversion more if it transposes. */
enum { TRANSPOSING_SHARE = 3 };
/* In place of a variable: a view with strides that are neither layout's, or what follows from one.
 */
enum { UNKNOWN = -1 };
static const double NS_PER_ELEMENT = 0.8; /* As the planner prices a conversion. */

struct choice {
    struct graph *g;
    struct cut cut;
    /* By variable: at first as it would be node by node, and at last as it is chosen. */
    bool *labels;
    /* By node: whether its result follows its inputs, or else which operands are channels-last. */
    struct habit {
        bool follows;
        uint64_t channels_last;
    } * habits;
};

static int64_t as_cost(double elements)
{
    return (int64_t)fmin(elements, 0x1p40);
}

static bool is_labelled(const struct value *value)
{
    return is_image(value) && value->variable != UNKNOWN;
}

static void link_image(struct choice *c, const struct value *value, int variable, int share)
{
    if (!is_labelled(value))
        return;
    struct shape one = value->shape; /* An open batch counts as 1 at any rank. */
    one.dims[0] = is_fixed(one.dims[0]) ? one.dims[0] : SIZE(1);
    cut_link(&c->cut, value->variable, variable, as_cost(typical_elements(&one) / share));
}

/* The label that a result gets if nobody asks for another. */
static bool own_label(const struct choice *c, int number, int output)
{
    const struct node *node = node_at(c->g, number);
    if (!c->habits[number].follows)
        return c->habits[number].channels_last >> (node->input_count + output) & 1;
    /* A concatenation is channels-last if any piece is. An operator follows most of its inputs, and
     * the first breaks a tie. */
    int votes = 0, weight = 3;
    for (int i = 0; i < node->input_count; i++)
        if (is_labelled(node->inputs[i])) {
            votes += c->labels[node->inputs[i]->variable] ? weight
                     : node->kind == CONCAT               ? 0
                                                          : -weight;
            weight = 2;
        }
    return votes > 0;
}

/* It is drawn a little toward its own label, so that it does not change without a gain. */
static void add_result(struct choice *c, int number, int output)
{
    const int variable = node_at(c->g, number)->outputs[output]->variable = cut_add(&c->cut);
    c->labels[variable] = own_label(c, number, output);
    cut_link(&c->cut, variable, c->labels[variable], 1);
}

/* For a node whose costs cannot be told: its inputs had best stay as they are. */
static void leave_alone(struct choice *c, const struct node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (is_labelled(node->inputs[i]))
            link_image(c, node->inputs[i], c->labels[node->inputs[i]->variable], 1);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->variable = UNKNOWN;
}

static bool reads_unknown(const struct node *node)
{
    bool reads = false;
    for (int i = 0; i < node->input_count; i++)
        reads |= is_image(node->inputs[i]) && !is_labelled(node->inputs[i]);
    return reads;
}

/* The node's own variable, or UNKNOWN if its kernel insists on each operand's layout. */
static int add_kernel(struct choice *c, const struct node *node, const struct sketch *own,
                      uint64_t images)
{
    const uint64_t last = own->channels_last;
    if (last && last != images)
        return UNKNOWN;
    const struct sketch other = sketch_in(c->g, node, last ? OPD_ROW_MAJOR : OPD_NHWC);
    if (!other.kernel || other.converts || strcmp(other.kernel->backend, own->kernel->backend) != 0)
        return UNKNOWN;
    const int variable = cut_add(&c->cut);
    const double dearer = (other.cost - own->cost) / NS_PER_ELEMENT;
    cut_link(&c->cut, variable, (dearer > 0) == (last != 0), as_cost(fabs(dearer)));
    return variable;
}

/* False if the kernel has a layout or a place of its own, which two labels cannot tell. */
static bool add_operator(struct choice *c, int number)
{
    const struct node *node = node_at(c->g, number);
    uint64_t images = 0;
    for (int i = 0; i < operand_count(node); i++)
        images |= (uint64_t)is_image(operand(node, i)) << i;
    const struct sketch own = images ? sketch_in(c->g, node, OPD_ANY) : (struct sketch){0};
    const int variable = own.kernel ? add_kernel(c, node, &own, images) : UNKNOWN;
    if (!own.kernel || node->is_static || (variable != UNKNOWN && reads_unknown(node))) {
        leave_alone(c, node);
        return !own.is_private;
    }
    c->habits[number] = (struct habit){variable != UNKNOWN, own.channels_last};
    for (int i = 0; i < node->output_count; i++)
        if (is_image(node->outputs[i]) && !has_true_shape(op_of(c->g->scope->context, node), i))
            add_result(c, number, i);
    for (int i = 0; i < operand_count(node); i++)
        link_image(c, operand(node, i),
                   variable != UNKNOWN ? variable : (int)(own.channels_last >> i & 1), 1);
    return !own.is_private;
}

/* A view that keeps the channels shares its source's variable. */
static void add_view(struct choice *c, const struct node *node)
{
    const struct value *from = node->inputs[0];
    struct value *to = node->outputs[0];
    const struct shape *a = &from->shape, *b = &to->shape;
    if (a->rank > 2 && b->rank > 2 &&
        (node->kind == REMAP
             ? node->remap->axis[1] == 1 && node->remap->step[1] == 1
             : is_surely(a->dims[0], b->dims[0]) && is_surely(a->dims[1], b->dims[1]))) {
        to->variable = from->variable;
        return;
    }
    leave_alone(c, node);
    if (node->kind == RESHAPE && from->variable != UNKNOWN && !c->labels[from->variable])
        to->variable = ALWAYS_FALSE;
}

/* An operator writes its result into place if the layouts agree. A view is copied in any case. */
static void add_pieces(struct choice *c, int number)
{
    const struct node *node = node_at(c->g, number);
    c->habits[number].follows = true;
    if (node->kind == CONCAT && is_image(node->outputs[0]) && !node->is_static)
        add_result(c, number, 0);
    for (int i = 0; i < node->input_count; i++) {
        const struct node *source = node->inputs[i]->producer;
        const bool is_written = source && (source->kind == COMPUTE || source->kind == CONCAT);
        link_image(c, node->inputs[i], node->outputs[0]->variable,
                   is_written ? 1 : TRANSPOSING_SHARE);
    }
}

static void give_layouts(struct choice *c, int number)
{
    const struct node *node = node_at(c->g, number);
    for (int i = 0; node->kind != REMAP && node->kind != RESHAPE && i < node->output_count; i++) {
        struct value *result = node->outputs[i];
        if (!result || result->variable <= ALWAYS_TRUE)
            continue;
        const bool label = c->labels[result->variable] = cut_label(&c->cut, result->variable);
        result->has_layout = label != own_label(c, number, i);
        result->layout = label ? OPD_NHWC : OPD_ROW_MAJOR;
    }
}

static bool reads_images(const struct graph *g, const struct node *node)
{
    const opd_slot *slot = node->kind == COMPUTE && node->input_count
                               ? input_slot(op_of(g->scope->context, node), 0)
                               : NULL;
    return slot && slot->flags & OPD_SLOT_IMAGE && is_image(node->inputs[0]);
}

void choose_layouts(struct graph *g)
{
    const int count = g->nodes.count;
    int most_variables = ALWAYS_TRUE + 1;
    bool has_images = false;
    FOR_EACH (const struct node, node, &g->nodes) {
        has_images |= reads_images(g, node);
        most_variables += 1 + node->output_count;
    }
    if (!has_images || count > MOST_NODES)
        return;
    struct choice c = {g, cut_new(g->scope), NEW(g->scope, bool, most_variables),
                       NEW(g->scope, struct habit, count)};
    c.labels[ALWAYS_TRUE] = true;
    for (int i = 0; i < count; i++) {
        const struct node *node = node_at(g, i);
        if (node->kind == REMAP || node->kind == RESHAPE)
            add_view(&c, node);
        else if (node->kind != COMPUTE)
            add_pieces(&c, i);
        else if (!add_operator(&c, i))
            return;
    }
    cut_solve(&c.cut);
    for (int i = 0; i < count; i++)
        give_layouts(&c, i);
}
