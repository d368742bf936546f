/* Whether opdock takes a node at every size. Beyond what loading checks, that asks for the ranks
 * and types that an importer would only meet later. */
#include "draft.h"

#include <string.h>
#include <sys/param.h>

struct question {
    struct draft draft;
    const opd_onnx_node *given;
    const opd_onnx_value *const *known;
    struct source_node node;
    struct list missing; /* Strings. */
};

#define lack(q, ...) \
    list_push(&(q)->missing, &(q)->draft.temp, scope_print(&(q)->draft.temp, __VA_ARGS__))

static opd_onnx_value known_of(const struct question *q, const struct symbol *symbol)
{
    for (int i = 0; symbol && q->known && q->known[i]; i++) {
        TAKE(opd_onnx_value, value, q->known[i]);
        if (strcmp(or_empty(value.name), symbol->name) == 0)
            return value;
    }
    return (opd_onnx_value){.rank = OPD_INFER_RANK};
}

static void learn(struct question *q, struct symbol *const *symbols, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const opd_onnx_value value = known_of(q, symbols[i]);
        if (symbols[i])
            symbols[i]->type = value.type;
        if (value.rank > OPD_MAX_RANK)
            lack(q, "a tensor of %d axes (the limit is %d)", value.rank, OPD_MAX_RANK);
    }
}

/* The rank that a node's first input and its first output share, as far as anything tells. `like`
 * is the number of another input that has it too. */
static int main_rank(const struct question *q, size_t like)
{
    const struct source_node *node = &q->node;
    const struct attribute *window = find_attr(node, "kernel_shape");
    int rank = window && window->type == OPD_ONNX_INTS ? (int)window->count + 2 : OPD_INFER_RANK;
    for (size_t i = 0; i < node->input_count; i++)
        rank = i == 0 || i == like ? MAX(rank, known_of(q, node->inputs[i]).rank) : rank;
    return node->output_count ? MAX(rank, known_of(q, node->outputs[0]).rank) : rank;
}

static void check_rank(struct question *q)
{
    static const struct {
        const char *type;
        int most;
        size_t like;
    } limits[] = {{"Conv", 5, 1},        {"ConvTranspose", 5, 1}, {"ConvInteger", 5, 1},
                  {"QLinearConv", 5, 3}, {"AveragePool", 5, 0},   {"QLinearAveragePool", 5, 0},
                  {"MaxPool", 5, 0},     {"MaxUnpool", 5, 1},     {"GridSample", 5, 1},
                  {"LpPool", 5, 0},      {"DeformConv", 4, 1}};
    const char *type = q->node.type;
    for (size_t i = 0; i < COUNT(limits); i++) {
        if (strcmp(type, limits[i].type) != 0)
            continue;
        const int rank = main_rank(q, limits[i].like);
        if (rank == OPD_INFER_RANK)
            lack(q, "%s on an unknown number of axes (the limit is %d)", type, limits[i].most);
        else if (rank > limits[i].most)
            lack(q, "%s on %d axes (the limit is %d)", type, rank, limits[i].most);
    }
    if (strcmp(type, "Tile") == 0 && main_rank(q, 0) == OPD_MAX_RANK) /* It adds one for a while. */
        lack(q, "Tile on %d axes (the limit is %d)", OPD_MAX_RANK, OPD_MAX_RANK - 1);
}

static bool has_word(const struct source_node *node, const char *name, const char *word)
{
    const struct attribute *attr = find_attr(node, name);
    return attr && attr->type == OPD_ONNX_STRING && strcmp(*attr->texts, word) == 0;
}

static int64_t int_or(const struct source_node *node, const char *name, int64_t otherwise)
{
    return find_attr(node, name) ? int_in(find_attr(node, name)) : otherwise;
}

/* What the node's importer refuses for some values or types. */
static void check_form(struct question *q)
{
    const struct source_node *node = &q->node;
    const struct attribute *reduction = find_attr(node, "reduction");
    if (strcmp(node->type, "Dropout") == 0 && node->input_count > 2 && node->inputs[2])
        lack(q, "Dropout with training_mode");
    if (strcmp(node->type, "Resize") == 0 &&
        has_word(node, "coordinate_transformation_mode", "tf_crop_and_resize") &&
        (has_word(node, "mode", "cubic") || int_or(node, "antialias", 0)))
        lack(q, "tf_crop_and_resize with a filter");
    if (strcmp(node->type, "GatherBlockQuantized") == 0 && node->input_count && node->inputs[0] &&
        dtype_of(node->inputs[0]->type) == OPD_U8 && int_or(node, "gather_axis", 0))
        lack(q, "GatherBlockQuantized in uint8 along any axis but the first");
    if (strncmp(node->type, "Scatter", 7) == 0 && reduction && reduction->type == OPD_ONNX_STRING &&
        !is_blank(reduction) && strcmp(*reduction->texts, "none") != 0 && node->input_count &&
        node->inputs[0] && dtype_of(node->inputs[0]->type) == OPD_BOOL)
        lack(q, "%s with reduction = %s on the type bool", node->type, *reduction->texts);
}

static void ask(void *arg)
{
    struct question *q = arg;
    struct source_node *node = &q->node;
    opd_builder builder = {&q->draft, .source = &(struct source){0}};
    TAKE(opd_onnx_node, given, q->given);
    *node = take_node(&builder, &given);
    find_importer(&q->draft.temp, node, false);
    learn(q, node->inputs, node->input_count);
    learn(q, node->outputs, node->output_count);
    if (node->importer == &foreign_importer) {
        const char *why_not = objection(&q->draft.temp, node->op, node);
        if (why_not)
            lack(q, "%s", passed_over(&q->draft.temp, node, why_not));
    } else if (node->importer) {
        check_rank(q);
        check_form(q);
    }
    check_support_alone(node, &q->missing);
    pad_loop_inputs(&builder, node);
    check_arity(node, node->importer->search ? node->importer->search : node->importer);
}

opd_status opd_onnx_supports(opd_context *context, const opd_onnx_node *node,
                             const opd_onnx_value *const *known)
{
    if (!context)
        return invalid("opd_onnx_supports: context is NULL");
    struct question q = {{.temp.context = context, .kept = &q.draft.temp}, node, .known = known};
    const opd_status status = attempt(ask, &q);
    scope_release(&q.draft.temp);
    return status;
}
