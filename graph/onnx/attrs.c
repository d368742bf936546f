/* A node's attributes and names, as its importer reads them. */
#include "importer.h"

#include <string.h>

const struct attribute *find_attr(const struct source_node *node, const char *name)
{
    for (size_t i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0)
            return &node->attributes[i];
    return NULL;
}

int64_t int_in(const struct attribute *attr)
{
    return attr->type == OPD_ONNX_INT ? *attr->ints : 0;
}

struct weights *tensor_in(const struct attribute *attr)
{
    return attr && attr->type == OPD_ONNX_TENSOR ? attr->tensor : NULL;
}

bool is_blank(const struct attribute *attr)
{
    return attr->type == OPD_ONNX_STRING && !**attr->texts;
}

static const struct attribute *typed_attr(const struct site *s, const char *name, int type,
                                          const char *words)
{
    const struct attribute *attr = find_attr(s->node, name);
    if (attr && attr->type != type)
        refuse("the attribute %s must be %s", name, words);
    return attr;
}

int64_t int_attr(const struct site *s, const char *name, int64_t otherwise)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_INT, "an integer");
    return attr ? *attr->ints : otherwise;
}

double float_attr(const struct site *s, const char *name, double otherwise)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_FLOAT, "a float");
    return attr ? *attr->floats : otherwise;
}

const char *text_attr(const struct site *s, const char *name, const char *otherwise)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_STRING, "a string");
    return attr && !is_blank(attr) ? *attr->texts : otherwise;
}

struct ints ints_attr(const struct site *s, const char *name)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_INTS, "a list of integers");
    return attr ? (struct ints){true, (int64_t)attr->count, attr->ints} : (struct ints){0};
}

struct floats floats_attr(const struct site *s, const char *name)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_FLOATS, "a list of floats");
    return attr ? (struct floats){true, (int64_t)attr->count, attr->floats} : (struct floats){0};
}

struct list texts_attr(const struct site *s, const char *name)
{
    const struct attribute *attr = typed_attr(s, name, OPD_ONNX_STRINGS, "a list of strings");
    struct list texts = {0};
    for (size_t i = 0; attr && i < attr->count; i++)
        list_push(&texts, s->g->scope, attr->texts[i]);
    return texts;
}

bool has_attr(const struct site *s, const char *name)
{
    return find_attr(s->node, name) != NULL;
}

const char *input_name(const struct site *s, int input)
{
    return s->node->inputs[input] ? s->node->inputs[input]->name : "";
}

bool names_output(const struct site *s, int output)
{
    return output < s->output_count && s->node->outputs[output];
}

/* ---- For a node that one of the context's operators runs as it is ---- */

const char *impossible_kind(const struct attribute *attr)
{
    static const char *const kinds[] = {[OPD_ONNX_GRAPH] = "GRAPH",
                                        [OPD_ONNX_STRINGS + 1] = "TENSORS",
                                        "GRAPHS",
                                        "SPARSE_TENSOR",
                                        "SPARSE_TENSORS",
                                        "TYPE_PROTO",
                                        "TYPE_PROTOS"};
    return attr->type > 0 && (size_t)attr->type < COUNT(kinds) ? kinds[attr->type] : "UNDEFINED";
}

static struct attr read_attr(struct scope *scope, const struct attribute *given)
{
    struct attr attr = {.name = given->name, .count = (int)given->count};
    if (given->has_nul)
        decline("a string in the attribute %s has a NUL byte, which no operator can take",
                attr.name);
    if (given->type == OPD_ONNX_TENSOR) {
        attr.tensor = read_tensor(scope, given->tensor, attr.name);
        attr.tensor->blob->data = blob_data(attr.tensor->blob, scope);
    } else if (given->type == OPD_ONNX_STRING) {
        attr.text = *given->texts;
    } else if (given->type == OPD_ONNX_STRINGS) {
        attr.texts = given->texts;
    } else if (given->type == OPD_ONNX_INT || given->type == OPD_ONNX_INTS) {
        attr.ints = scope_copy(scope, given->ints, given->count * sizeof *given->ints);
    } else {
        attr.floats = NEW(scope, double, attr.count);
        for (int i = 0; i < attr.count; i++)
            attr.floats[i] = given->floats[i];
    }
    return attr;
}

struct attr *read_attrs(struct scope *scope, const struct source_node *node)
{
    struct attr *attrs = NULL;
    for (size_t i = 0; i < node->attribute_count; i++) {
        struct attr attr = read_attr(scope, &node->attributes[i]);
        attr.next = attrs;
        attrs = KEEP(scope, attr);
    }
    return attrs;
}
