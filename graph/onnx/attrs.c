/* A node's attributes and names, as its importer reads them. */
#include "importer.h"

#include <string.h>

const Onnx__AttributeProto *find_attr(const Onnx__NodeProto *node, const char *name)
{
    for (size_t i = 0; i < node->n_attribute; i++)
        if (strcmp(or_empty(node->attribute[i]->name), name) == 0)
            return node->attribute[i];
    return NULL;
}

bool is_blank(const Onnx__AttributeProto *attr)
{
    return attr->type == ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__STRING && !attr->s.len;
}

static const Onnx__AttributeProto *typed_attr(const struct site *s, const char *name,
                                              Onnx__AttributeProto__AttributeType type,
                                              const char *words)
{
    const Onnx__AttributeProto *attr = find_attr(s->proto, name);
    if (attr && attr->type != type)
        refuse("the attribute %s must be %s", name, words);
    return attr;
}

#define TYPED_ATTR(s, name, type, words) \
    typed_attr((s), (name), ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type, (words))

int64_t int_attr(const struct site *s, const char *name, int64_t otherwise)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, INT, "an integer");
    return attr ? attr->i : otherwise;
}

double float_attr(const struct site *s, const char *name, double otherwise)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, FLOAT, "a float");
    return attr ? attr->f : otherwise;
}

const char *text_attr(const struct site *s, const char *name, const char *otherwise)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, STRING, "a string");
    return attr && !is_blank(attr)
               ? scope_print(s->g->scope, "%.*s", (int)attr->s.len, (char *)attr->s.data)
               : otherwise;
}

struct ints ints_attr(const struct site *s, const char *name)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, INTS, "a list of integers");
    return attr ? (struct ints){true, (int64_t)attr->n_ints, attr->ints} : (struct ints){0};
}

struct floats floats_attr(const struct site *s, const char *name)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, FLOATS, "a list of floats");
    return attr ? (struct floats){true, (int64_t)attr->n_floats, attr->floats} : (struct floats){0};
}

struct list texts_attr(const struct site *s, const char *name)
{
    const Onnx__AttributeProto *attr = TYPED_ATTR(s, name, STRINGS, "a list of strings");
    struct list texts = {0};
    for (size_t i = 0; attr && i < attr->n_strings; i++)
        list_push(&texts, s->g->scope,
                  scope_print(s->g->scope, "%.*s", (int)attr->strings[i].len,
                              or_empty((char *)attr->strings[i].data)));
    return texts;
}

bool has_attr(const struct site *s, const char *name)
{
    return find_attr(s->proto, name) != NULL;
}

const char *input_name(const struct site *s, int input)
{
    return s->proto->input[input];
}

bool names_output(const struct site *s, int output)
{
    return output < s->output_count && *s->proto->output[output];
}

/* ---- For a node that one of the context's operators runs as it is ---- */

#define KIND(name) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name

const char *impossible_kind(const Onnx__AttributeProto *attr)
{
    const ProtobufCEnumValue *kind = protobuf_c_enum_descriptor_get_value(
        &onnx__attribute_proto__attribute_type__descriptor, (int)attr->type);
    if (attr->type == KIND(TENSOR)
            ? attr->t != NULL
            : attr->type && attr->type <= KIND(STRINGS) && attr->type != KIND(GRAPH))
        return NULL;
    return kind ? kind->name : "UNDEFINED";
}

static char *read_text(struct scope *scope, const char *name, ProtobufCBinaryData bytes)
{
    char *text = scope_print(scope, "%.*s", (int)bytes.len, bytes.len ? (char *)bytes.data : "");
    if (strlen(text) != bytes.len)
        decline("a string in the attribute %s has a NUL byte, which no operator can take", name);
    return text;
}

static struct attr read_attr(struct scope *scope, Onnx__AttributeProto *given,
                             struct origin *origin)
{
    struct attr attr = {.name = or_empty(given->name), .count = 1};
    if (given->type == KIND(TENSOR)) {
        const struct value tensor = read_tensor(scope, given->t, attr.name, origin);
        tensor.blob->data = blob_data(tensor.blob, scope);
        attr.tensor = KEEP(scope, tensor);
    } else if (given->type == KIND(STRING)) {
        attr.text = read_text(scope, attr.name, given->s);
    } else if (given->type == KIND(STRINGS)) {
        const char **texts = NEW(scope, const char *, given->n_strings);
        for (attr.count = 0; (size_t)attr.count < given->n_strings; attr.count++)
            texts[attr.count] = read_text(scope, attr.name, given->strings[attr.count]);
        attr.texts = texts;
    } else if (given->type == KIND(INT) || given->type == KIND(INTS)) {
        attr.count = given->type == KIND(INTS) ? (int)given->n_ints : 1;
        attr.ints = given->type == KIND(INTS) && attr.count ? given->ints : &given->i;
    } else {
        attr.count = given->type == KIND(FLOATS) ? (int)given->n_floats : 1;
        attr.floats = NEW(scope, double, attr.count);
        for (int i = 0; i < attr.count; i++)
            attr.floats[i] = given->type == KIND(FLOATS) ? given->floats[i] : given->f;
    }
    return attr;
}

struct attr *read_attrs(struct scope *scope, const struct source_node *node, struct origin *origin)
{
    struct attr *attrs = NULL;
    for (size_t i = 0; i < node->proto->n_attribute; i++) {
        struct attr attr = read_attr(scope, node->proto->attribute[i], origin);
        attr.next = attrs;
        attrs = KEEP(scope, attr);
    }
    return attrs;
}
