#include "onnx.h"

#include <ctype.h>
#include <opdock/desc.h>

/* NOLINTBEGIN(clang-analyzer-core.Null*,clang-analyzer-core.NonNull*): the text is well formed. */

/* Protobuf's wire format, written apart from the library that reads it. */
struct message {
    char *bytes;
    size_t length, room;
};

static void put_bytes(struct message *m, const void *bytes, size_t length)
{
    if (m->length + length >= m->room) {
        m->room = 2 * (m->length + length) + 1;
        m->bytes = realloc(m->bytes, m->room);
    }
    if (length)
        memcpy(m->bytes + m->length, bytes, length);
    m->length += length;
}

static void put_varint(struct message *m, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        put_bytes(m, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put_bytes(m, &(uint8_t){(uint8_t)value}, 1);
}

static void put_int(struct message *m, uint64_t field, int64_t value)
{
    put_varint(m, field << 3);
    put_varint(m, (uint64_t)value);
}

/* Frees `part`. */
static void put_part(struct message *m, uint64_t field, struct message part)
{
    put_varint(m, field << 3 | 2);
    put_varint(m, part.length);
    put_bytes(m, part.bytes, part.length);
    free(part.bytes);
}

static void put_text(struct message *m, uint64_t field, const char *text)
{
    put_part(m, field, (struct message){strdup(text), .length = strlen(text)});
}

static struct message wrapped(uint64_t field, struct message part)
{
    struct message m = {0};
    put_part(&m, field, part);
    return m;
}

static struct message property(const char *key, const char *value)
{
    struct message entry = {0};
    put_text(&entry, 1, key);
    put_text(&entry, 2, value);
    return entry;
}

static int type_number(const char *name)
{
    opd_dtype dtype = OPD_F32;
    while (strcmp(opd_traits(dtype)->name, name) != 0)
        dtype++;
    return opd_traits(dtype)->onnx;
}

static struct message value_info(const char *name, const char *type, char *dims)
{
    struct message info = {0}, tensor = {0}, shape = {0};
    put_text(&info, 1, name);
    for (char *dim = NULL; type && (dim = strsep(&dims, ",")) && strcmp(dim, "-") != 0;) {
        struct message dimension = {0};
        if (isalpha(*dim))
            put_text(&dimension, 2, dim);
        else
            put_int(&dimension, 1, strtoll(dim, NULL, 10));
        put_part(&shape, 1, dimension);
    }
    if (type) {
        put_int(&tensor, 1, type_number(type));
        put_part(&tensor, 2, shape);
        put_part(&info, 2, wrapped(1, tensor));
    }
    return info;
}

/* A constant's random values follow from its name, so that two files can have the same. */
static struct message raw_values(const char *name, const char *type, int64_t count, char *values)
{
    struct message raw = {0};
    const bool positive = values && *values == '+', scaled = values && *values == '*',
               random = !values || positive || scaled;
    const double width = scaled ? 2 * strtod(values + 1, NULL) : 1;
    unsigned short seed[3] = {(unsigned short)name[0], (unsigned short)name[1],
                              (unsigned short)count};
    while (random ? count-- > 0 : values != NULL) {
        const char *text = random ? NULL : strsep(&values, ",");
        const float real = random ? (float)(width * (erand48(seed) - (positive ? -0.5 : 0.5)))
                                  : strtof(text, NULL);
        const int64_t whole = random ? 0 : strtoll(text, NULL, 10);
        put_bytes(&raw,
                  *type != 'f'         ? (const void *)&whole
                  : strstr(type, "64") ? (void *)&(double){real}
                                       : &real,
                  strstr(type, "64")   ? 8
                  : strstr(type, "32") ? 4
                                       : 1);
    }
    return raw;
}

static struct message tensor_message(char **words, bool external)
{
    struct message tensor = {0};
    int64_t count = 1;
    for (char *dim = NULL; (dim = strsep(&words[3], ",")) && strcmp(dim, "-") != 0;) {
        put_int(&tensor, 1, strtoll(dim, NULL, 10));
        count *= external ? 1 : strtoll(dim, NULL, 10);
    }
    put_int(&tensor, 2, type_number(words[2]));
    put_text(&tensor, 8, words[1]);
    if (!external)
        put_part(&tensor, 9, raw_values(words[1], words[2], count, words[4]));
    for (int i = 0; external && i < 2; i++)
        put_part(&tensor, 13, property(i ? "offset" : "location", words[4 + i]));
    put_int(&tensor, 14, external);
    return tensor;
}

/* Graphs that have been written, and wait for the attribute that names them by their letter. */
static struct message bodies[26];

static struct message attribute(char *text)
{
    enum { FLOAT = 1, INT, STRING, TENSOR, GRAPH, INTS = 7, STRINGS };
    struct message attr = {0};
    put_text(&attr, 1, strsep(&text, "="));
    if (*text == '@') {
        put_text(&attr, 21, text + 1);
        return attr;
    }
    if (*text == '&') {
        put_part(&attr, 6, bodies[text[1] - 'a']);
        put_int(&attr, 20, GRAPH);
        return attr;
    }
    if (*text == '[') {
        for (char *rest = text + 1; rest;)
            put_text(&attr, 9, strsep(&rest, ","));
        put_int(&attr, 20, STRINGS);
        return attr;
    }
    const int type = *text == '<'               ? TENSOR
                     : isalpha(*text) || !*text ? STRING
                     : strchr(text, '.')        ? FLOAT
                     : strchr(text, ',')        ? INTS
                                                : INT;
    if (type == TENSOR)
        put_part(&attr, 5,
                 tensor_message((char *[]){"", "", "f32", (char[]){"1"}, text + 1, "0"}, true));
    if (type == STRING)
        put_text(&attr, 4, text);
    if (type == FLOAT) {
        put_varint(&attr, 2 << 3 | 5);
        put_bytes(&attr, &(float){strtof(text, NULL)}, 4);
    }
    for (char *number = NULL;
         (type == INT || type == INTS) && (number = strsep(&text, ",")) && *number;)
        put_int(&attr, type == INT ? 3 : 8, strtoll(number, NULL, 10));
    put_int(&attr, 20, type);
    return attr;
}

/* A node and a function's heading are written alike, with these numbers. */
static const struct fields {
    uint64_t domain, type, overload, input, output, attribute;
} of_node = {7, 4, 8, 1, 2, 5}, of_function = {10, 1, 13, 4, 5, 11};

static struct message signature(char **words, const struct fields *fields, struct message *exposed)
{
    struct message m = {0};
    char *op = words[0];
    if (strchr(op, '/'))
        put_text(&m, fields->domain, strsep(&op, "/"));
    put_text(&m, fields->type, strsep(&op, ":"));
    if (op)
        put_text(&m, fields->overload, op);
    uint64_t field = fields->input;
    for (char **word = words + 1; *word; word++) {
        if (strcmp(*word, "->") == 0)
            field = fields->output;
        else if (strchr(*word, '='))
            put_part(&m, fields->attribute, attribute(*word));
        else
            put_text(&m, field, strcmp(*word, "_") == 0 ? "" : *word);
        if (exposed && strcmp(word[-1], "->") == 0)
            put_part(exposed, 12, value_info(*word, NULL, NULL));
    }
    return m;
}

static struct message opset_message(const char *version)
{
    struct message opset = {0};
    put_int(&opset, 2, strtoll(version, NULL, 10));
    return opset;
}

static void put_in_function(struct message *model, struct message *function, char **words)
{
    if (strcmp(words[0], "opset") == 0) {
        put_part(function, 9, opset_message(words[1]));
    } else if (strcmp(words[0], "end") == 0) {
        put_part(model, 25, *function);
        *function = (struct message){0};
    } else {
        put_part(function, 7, signature(words, &of_node, NULL));
    }
}

static void put_outputs(struct message *graph, char **names)
{
    for (char *type = NULL; (type = *names); names++) {
        const char *name = strsep(&type, ":");
        put_part(graph, 12, value_info(name, type, (char[]){"-"}));
    }
}

static void put_in_graph(struct message *graph, struct message *exposed, char **words)
{
    if (strcmp(words[0], "in") == 0)
        put_part(graph, 11, value_info(words[1], words[2], words[3]));
    else if (strcmp(words[0], "const") == 0 || strcmp(words[0], "external") == 0)
        put_part(graph, 5, tensor_message(words, *words[0] == 'e'));
    else if (strcmp(words[0], "out") == 0)
        put_outputs(graph, words + 1);
    else
        put_part(graph, 1, signature(words, &of_node, exposed));
}

void write_model(const char *path, const char *text, bool expose)
{
    struct message graph = {0}, exposed = {0}, function = {0}, model = {0}, *body = NULL;
    char *copy = strdup(text), *rest = copy;
    const char *version = "20";
    for (char *statement = NULL; (statement = strsep(&rest, ";"));) {
        char *words[40] = {strtok(statement, " ")};
        for (int i = 0; words[i]; i++)
            words[i + 1] = strtok(NULL, " ");
        const char *kind = words[0];
        if (!kind)
            continue;
        if (strcmp(kind, "graph") == 0) {
            body = &bodies[*words[1] - 'a'];
            *body = (struct message){0};
        } else if (body) {
            put_in_graph(body, NULL, words);
            body = strcmp(kind, "out") == 0 ? NULL : body;
        } else if (function.length) {
            put_in_function(&model, &function, words);
        } else if (strcmp(kind, "function") == 0) {
            function = signature(words + 1, &of_function, NULL);
        } else if (strcmp(kind, "opset") == 0) {
            version = words[1];
        } else if (strcmp(kind, "meta") == 0) {
            put_part(&model, 14, property(words[1], words[2]));
        } else {
            put_in_graph(&graph, &exposed, words);
        }
    }
    put_bytes(&graph, exposed.bytes, expose ? exposed.length : 0);
    put_int(&model, 1, 9);
    put_part(&model, 7, graph);
    put_part(&model, 8, opset_message(version));
    write_bytes(path, model.bytes, model.length);
    free(model.bytes);
    free(exposed.bytes);
    free(copy);
}

/* NOLINTEND(clang-analyzer-core.Null*,clang-analyzer-core.NonNull*) */
