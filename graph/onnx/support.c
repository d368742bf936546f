/* Everything that a model uses and opdock lacks, in one message. */
#include "../model/program.h"
#include "importer.h"

#include <inttypes.h>
#include <string.h>

/* A list with one item to a line, and no item twice. */
struct missing {
    char text[3600];
    bool overflowed;
    int count; /* With those that came up again. */
};

static void add_item(struct missing *missing, const char *item)
{
    const struct label line = label("\n  %s\n", printable(item).text);
    missing->count++;
    if (strstr(missing->text, line.text))
        return;
    if (strlen(missing->text) + strlen(line.text) >= sizeof missing->text)
        missing->overflowed = true;
    else
        append(missing->text, sizeof missing->text, "%s", line.text + 1);
}

#define add(missing, ...) add_item((missing), label(__VA_ARGS__).text)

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
    if (!dtype_of(type))
        add(missing, "the type %s", type_name(type).text);
}

static void check_attr(struct missing *missing, const struct importer *importer,
                       const Onnx__AttributeProto *attr)
{
    const char *name = or_empty(attr->name),
               *rest = find_word(or_empty(importer->attrs), ' ', name);
    const struct label value = attr->has_s
                                   ? label("%.*s", (int)attr->s.len, or_empty((char *)attr->s.data))
                                   : label("%" PRId64, attr->i);
    if (!rest)
        add(missing, "%s's attribute %s", importer->name, name);
    else if (strcmp(name, "to") == 0 || strcmp(name, "dtype") == 0 ||
             (strcmp(name, "output_dtype") == 0 && attr->i))
        check_type(missing, attr->i);
    else if (*rest == '=' && !is_blank(attr) && !find_word(rest + 1, '|', value.text))
        add(missing, "%s with %s = %s", importer->name, name, value.text);
    else if (attr->t && strcmp(importer->name, "Constant") != 0)
        check_type(missing, attr->t->data_type);
}

static void check_symbol(struct missing *missing, const struct symbol *symbol)
{
    if (symbol && symbol->type)
        check_type(missing, symbol->type);
}

static void check_operator(struct missing *missing, const struct source_node *node)
{
    const Onnx__NodeProto *proto = node->proto;
    const bool standard = is_standard(proto->domain);
    const bool has_one_version = standard && strcmp(or_empty(proto->op_type), "Not") == 0;
    const int before = missing->count;
    if (standard && node->opset < OLDEST_OPSET && !has_one_version)
        add(missing, "opset %" PRId64 ", where %d is the oldest", node->opset, OLDEST_OPSET);
    if (!node->importer)
        add(missing,
            standard ? "the operator %s%s" : "the operator %s of %s, which no enabled backend has",
            or_empty(proto->op_type), standard ? "" : proto->domain);
    for (size_t i = 0; node->importer && i < proto->n_attribute; i++) {
        const Onnx__AttributeProto *attr = proto->attribute[i];
        if (node->importer != &foreign_importer)
            check_attr(missing, node->importer, attr);
        else if (impossible_kind(attr))
            add(missing, "%s's attribute %s: no operator can take a %s", proto->op_type,
                or_empty(attr->name), impossible_kind(attr));
    }
    if (node->remark && node->importer != &foreign_importer && missing->count > before)
        add(missing, "(%s)", node->remark);
}

bool is_supported(const struct source_node *node)
{
    struct missing missing = {.text = "\n"};
    check_operator(&missing, node);
    for (size_t i = 0; i < COUNT(node->bodies) && node->bodies[i]; i++)
        for (size_t j = 0; j < node->bodies[i]->node_count; j++)
            if (!is_supported(node->bodies[i]->nodes[j]))
                return false;
    return !missing.count;
}

void check_arity(const struct source_node *node, const struct importer *importer)
{
    const size_t least = (size_t)importer->least_inputs, count = node->own_inputs;
    const size_t outputs = node->proto->n_output;
    if (count < least || count > (size_t)importer->most_inputs || !outputs ||
        (outputs > 1 && !importer->lower))
        refuse("node '%s' has %zu inputs and %zu outputs, which no %s has", node->name, count,
               outputs, node->proto->op_type);
    for (size_t i = importer->kind == LOOP_NODE ? LOOP_CARRIED : 0;
         i < (importer->most_inputs == ANY_NUMBER ? count : least); i++)
        if (!node->inputs[i])
            refuse("node '%s' omits input %zu, which %s needs", node->name, i,
                   node->proto->op_type);
}

static void check_tensors(struct missing *missing, const struct source_node *node)
{
    const struct importer *importer = node->importer;
    for (size_t i = 0; i < node->proto->n_input; i++) {
        struct symbol **input = &node->inputs[i];
        if (*input && i < 32 && importer->spare_inputs >> i & 1 && (*input)->type &&
            !dtype_of((*input)->type)) {
            (*input)->readers--;
            *input = NULL;
        }
        check_symbol(missing, *input);
    }
}

static void note_types(struct missing *missing, const struct source *source)
{
    for (struct symbol *symbol = source->symbols; symbol < source->symbols + source->symbol_count;
         symbol++) {
        const Onnx__AttributeProto *value =
            symbol->producer && symbol->producer->importer && !symbol->producer->importer->lower
                ? find_attr(symbol->producer->proto, "value")
                : NULL;
        if (value && value->t)
            symbol->type = value->t->data_type;
        if (symbol->input < 0)
            continue;
        const Onnx__ValueInfoProto *info = source->inputs.items[symbol->input];
        const int kind = info->type ? (int)info->type->value_case : 0;
        symbol->type = tensor_type(info)->elem_type;
        if (kind == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE && !source->depth)
            check_type(missing, symbol->type);
        /* A body need not declare its inputs' types. */
        if (kind != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE && (kind || !source->depth))
            add(missing, "an input that is no tensor");
    }
}

static void check_graph(struct missing *missing, const struct source *source)
{
    if (source->graph->n_sparse_initializer)
        add(missing, "sparse initializers");
    note_types(missing, source);
    for (size_t i = 0; i < source->node_count; i++) {
        check_operator(missing, source->nodes[i]);
        if (source->nodes[i]->importer)
            check_tensors(missing, source->nodes[i]);
    }
    for (size_t i = 0; i < source->graph->n_output; i++) {
        check_symbol(missing, source->outputs[i]);
        if (!source->depth &&
            dtype_of(tensor_type(source->graph->output[i])->elem_type) == OPD_BF16)
            add(missing, "an output of the type bfloat16"); /* NumPy has no type for it. */
    }
}

void check_support(const struct source *root)
{
    struct missing missing = {.text = "\n"};
    FOR_EACH (const struct source, graph, &root->graphs)
        check_graph(&missing, graph);
    if (missing.count)
        give_up(opd_fail(OPD_DECLINED, "it needs what opdock does not support:%.*s%s",
                         (int)strlen(missing.text) - 1, missing.text,
                         missing.overflowed ? "\n  and more" : ""));
}
