/* Everything that a model uses and opdock lacks, in one message. */
#include "../model/program.h"
#include "importer.h"

#include <inttypes.h>
#include <string.h>

/* Items that each end with a newline, and come once. */
struct items {
    char text[1100];
    int count;
};

struct missing {
    struct items operators, others, remarks;
    bool overflowed;
    int count; /* With those that came up again. */
};

static void add_item(struct missing *missing, struct items *items, const char *item)
{
    const struct label line = label("\n%s\n", printable(item).text);
    missing->count++;
    if (strstr(items->text, line.text))
        return;
    const bool fits =
        strlen(items->text) + strlen(line.text) + 4L * items->count < sizeof items->text;
    missing->overflowed |= !fits;
    if (fits)
        append(items->text, sizeof items->text, "%s", line.text + (items->count++ > 0));
}

#define add(missing, ...) add_item((missing), &(missing)->others, label(__VA_ARGS__).text)

/* What follows `word` in a list with `separator` between its entries, or NULL. */
static const char *find_word(const char *list, char separator, const char *word)
{
    const size_t length = strlen(word);
    for (const char *at = list; length; at++) {
        if (strncmp(at, word, length) == 0 && strchr(" |=", at[length]))
            return at + length;
        at += strcspn(at, (char[]){separator, ' ', '\0'});
        if (*at != separator)
            break;
    }
    return NULL;
}

static void check_type(struct missing *missing, int64_t type)
{
    if (type == OPD_ONNX_SPARSE)
        add(missing, "sparse initializers");
    else if (type == OPD_ONNX_NO_TENSOR)
        add(missing, "inputs that are no tensors");
    else if (!dtype_of(type))
        add(missing, "the type %s", type_name(type).text);
}

static void check_choice(struct missing *missing, const struct importer *importer,
                         const struct attribute *attr, const char *choices)
{
    const struct label value =
        attr->type == OPD_ONNX_STRING ? label("%s", *attr->texts) : label("%" PRId64, int_in(attr));
    if (!is_blank(attr) && !find_word(choices, '|', value.text))
        add(missing, "%s with %s = %s", importer->name, attr->name, value.text);
}

static void check_attr(struct missing *missing, const struct importer *importer,
                       const struct attribute *attr)
{
    const char *name = attr->name, *rest = find_word(or_empty(importer->attrs), ' ', name);
    if (!rest)
        add(missing, "%s's attribute %s", importer->name, name);
    else if (strcmp(name, "to") == 0 || strcmp(name, "dtype") == 0 ||
             (strcmp(name, "output_dtype") == 0 && int_in(attr)))
        check_type(missing, int_in(attr));
    else if (*rest == '=')
        check_choice(missing, importer, attr, rest + 1);
    else if (tensor_in(attr) && importer->lower)
        check_type(missing, attr->tensor->type);
}

static void check_symbol(struct missing *missing, const struct symbol *symbol)
{
    if (symbol && symbol->type)
        check_type(missing, symbol->type);
}

static void check_slots(struct missing *missing, const struct source_node *node)
{
    for (size_t i = 0; i < 32; i++) {
        if (node->importer->lacked_inputs >> i & 1 && i < node->own_inputs && node->inputs[i])
            add(missing, "%s's input number %zu", node->type, i);
        if (node->importer->lacked_outputs >> i & 1 && i < node->output_count && node->outputs[i])
            add(missing, "%s's output number %zu", node->type, i);
    }
}

static void check_operator(struct missing *missing, const struct source_node *node)
{
    const bool standard = is_standard(node->domain);
    const bool has_one_version = standard && strcmp(node->type, "Not") == 0;
    const int before = missing->count;
    if (standard && node->opset < OLDEST_OPSET && !has_one_version)
        add(missing, "opset %" PRId64 " (the oldest is %d)", node->opset, OLDEST_OPSET);
    if (standard && node->opset < 9 && strcmp(node->type, "Scan") == 0)
        add(missing, "Scan before opset 9");
    if (standard && !node->input_count && strcmp(node->type, "Optional") == 0)
        add(missing, "empty optionals");
    if (!node->importer)
        add_item(
            missing, &missing->operators,
            label("%s%s%s", node->type, standard ? "" : " of ", standard ? "" : node->domain).text);
    for (size_t i = 0; node->importer && i < node->attribute_count; i++) {
        const struct attribute *attr = &node->attributes[i];
        if (node->importer != &foreign_importer)
            check_attr(missing, node->importer, attr);
        else if (impossible_kind(attr))
            add(missing, "%s's attribute %s (no operator can take a %s)", node->type, attr->name,
                impossible_kind(attr));
    }
    if (node->importer)
        check_slots(missing, node);
    if (node->remark && node->importer != &foreign_importer && missing->count > before)
        add_item(missing, &missing->remarks, node->remark);
}

static void check_operators(struct missing *missing, const struct source_node *node)
{
    check_operator(missing, node);
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++)
        for (size_t j = 0; j < node->bodies[i]->node_count && !missing->count; j++)
            check_operators(missing, node->bodies[i]->nodes[j]);
}

bool is_supported(const struct source_node *node)
{
    struct missing missing = {0};
    check_operators(&missing, node);
    return !missing.count;
}

void check_arity(const struct source_node *node, const struct importer *importer)
{
    const size_t least = (size_t)importer->least_inputs, count = node->own_inputs;
    const size_t outputs = node->output_count;
    if (count < least || count > (size_t)importer->most_inputs || !outputs ||
        (outputs > 1 && !importer->lower))
        refuse("node '%s' has %zu inputs and %zu outputs, which no %s has", node->name, count,
               outputs, node->type);
    for (size_t i = importer->kind == LOOP_NODE ? LOOP_CARRIED : 0;
         i < (importer->most_inputs == ANY_NUMBER ? count : least); i++)
        if (!node->inputs[i])
            refuse("node '%s' omits input %zu, which %s needs", node->name, i, node->type);
}

static void check_tensors(struct missing *missing, const struct source_node *node)
{
    const struct importer *importer = node->importer;
    for (size_t i = 0; i < node->input_count; i++) {
        struct symbol **input = &node->inputs[i];
        if (*input && i < 32 && importer->spare_inputs >> i & 1 && (*input)->type &&
            !dtype_of((*input)->type)) {
            (*input)->readers--;
            *input = NULL;
        }
        if (!*input || i >= 32 || !(importer->packed_inputs >> i & 1) ||
            !packed_bits((*input)->type))
            check_symbol(missing, *input);
    }
    const struct weights *value = importer->lower ? NULL : tensor_in(find_attr(node, "value"));
    if (value && node->output_count && node->outputs[0])
        node->outputs[0]->type = value->type;
}

static void check_node(struct missing *missing, const struct source_node *node)
{
    check_operator(missing, node);
    if (node->importer)
        check_tensors(missing, node);
}

static void check_graph(struct missing *missing, const struct source *source)
{
    /* A body need not declare its inputs' types. */
    FOR_EACH (const struct symbol, input, &source->formals)
        if (!source->depth || input->type == OPD_ONNX_NO_TENSOR)
            check_type(missing, input->type);
    for (size_t i = 0; i < source->node_count; i++)
        check_node(missing, source->nodes[i]);
    for (size_t i = 0; i < source->output_count; i++)
        check_symbol(missing, source->outputs[i]);
}

/* With those words between the items, and before the last. */
static void join(char *to, size_t room, const struct items *items, const char *between,
                 const char *last)
{
    const char *item = items->text + 1;
    for (int i = 0; i < items->count; i++, item += strcspn(item, "\n") + 1)
        append(to, room, "%s%.*s",
               !i                     ? ""
               : i + 1 < items->count ? between
                                      : last,
               (int)strcspn(item, "\n"), item);
}

/* As in "opdock lacks the type string, and the operators StringConcat and Frob of acme". */
static void decline_if_any(const struct missing *missing)
{
    if (!missing->count)
        return;
    const int operators = missing->operators.count, others = missing->others.count;
    char text[3600] = "";
    join(text, sizeof text, &missing->others, ", ", operators ? ", " : " and ");
    if (operators)
        append(text, sizeof text, "%sthe operator%s ", others ? ", and " : "",
               operators > 1 ? "s" : "");
    join(text, sizeof text, &missing->operators, ", ", " and ");
    append(text, sizeof text, "%s%s", missing->overflowed ? ", among others" : "",
           missing->remarks.count ? ": " : "");
    join(text, sizeof text, &missing->remarks, "; ", "; ");
    give_up(opd_fail(OPD_DECLINED, "opdock lacks %s", text));
}

void check_support(const struct source *root)
{
    struct missing missing = {0};
    FOR_EACH (const struct source, graph, &root->graphs)
        check_graph(&missing, graph);
    decline_if_any(&missing);
}

void check_support_alone(const struct source_node *node, const struct list *more)
{
    struct missing missing = {0};
    check_node(&missing, node);
    for (size_t i = 0; i < node->output_count; i++)
        check_symbol(&missing, node->outputs[i]);
    FOR_EACH (const char, item, more)
        add_item(&missing, &missing.others, item);
    decline_if_any(&missing);
}
