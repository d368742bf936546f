#include "ir.h"

#include <math.h>
#include <string.h>

enum { MOST_NODES = 1 << 20 };

struct value *value_new(struct graph *g, const struct shape *shape)
{
    struct value *value = NEW(g->scope, struct value, 1);
    value->shape = shape_of(shape->dtype, shape->rank, shape->dims);
    return value;
}

struct value value_in_blob(const opd_desc *desc, struct blob *blob)
{
    const opd_desc compact = desc_new(desc->dtype, desc->rank, desc->dims);
    struct value value = {shape_of_desc(&compact), .blob = blob};
    memcpy(value.strides, compact.strides, sizeof value.strides);
    return value;
}

struct value *constant_new(struct graph *g, const opd_desc *desc, void **data)
{
    const struct value value = value_in_blob(desc, NEW(g->scope, struct blob, 1));
    const size_t bytes = (size_t)opd_bytes_for(desc->dtype, opd_element_count(desc));
    value.blob->bytes = bytes;
    value.blob->data = *data =
        bytes <= TINY_BYTES ? scope_array(g->scope, bytes, 1) : scope_block(g->scope, bytes);
    return KEEP(g->scope, value);
}

void become_constant(struct graph *g, struct value *value, void **data)
{
    const opd_desc desc = pinned_desc(&value->shape);
    const struct value *constant = constant_new(g, &desc, data);
    value->blob = constant->blob;
    value->elements = NULL;
    memcpy(value->strides, constant->strides, sizeof value->strides);
}

void set_elements(struct graph *g, struct value *value, const struct size *elements)
{
    const int64_t count = count_of(value), width = opd_element_bytes(value->shape.dtype);
    bool are_fixed = true;
    for (int64_t i = 0; i < count; i++)
        are_fixed &= is_fixed(elements[i]);
    if (!are_fixed) {
        value->elements = scope_copy(g->scope, elements, (size_t)count * sizeof *elements);
        value->per_shape = true;
        return;
    }
    void *data = NULL;
    become_constant(g, value, &data);
    for (int64_t i = 0; i < count; i++) /* The low bytes come first. */
        memcpy((char *)data + i * width, &(int64_t){pinned(elements[i])}, (size_t)width);
}

struct value *value_of_sizes(struct graph *g, int count, const struct size *sizes)
{
    struct value *value =
        value_new(g, count < 0 ? &(const struct shape){.dtype = OPD_S64} : SHAPE(OPD_S64, count));
    set_elements(g, value, sizes);
    value->per_shape = true;
    return value;
}

struct value *constant_table(struct graph *g, const opd_desc *desc, void **data)
{
    const opd_desc checked = desc_new(desc->dtype, desc->rank, desc->dims);
    if (desc_bytes(&checked) > g->table_budget)
        decline("a table of %s is past the limit on constants", desc_text(desc).text);
    g->table_budget -= desc_bytes(&checked);
    struct value *value = constant_new(g, desc, data);
    value->per_shape = true;
    return value;
}

static int64_t whole_number(opd_dtype dtype, double number)
{
    const int64_t high = dtype == OPD_BOOL ? 1 : INT64_MAX >> (64 - opd_traits(dtype)->bits) % 64;
    if (isinf(number) && is_unsigned(dtype))
        return number > 0 ? -1 : 0;
    if (isinf(number))
        return number > 0 ? high : dtype == OPD_BOOL ? 0 : -high - 1;
    return number > -0x1p63 && number < 0x1p63 ? (int64_t)number : 0;
}

struct value *constant_scalar(struct graph *g, opd_dtype dtype, double number)
{
    void *data = NULL;
    struct value *value = constant_new(g, &(opd_desc){.dtype = dtype}, &data);
    if (dtype == OPD_F32)
        *(float *)data = (float)number;
    else if (dtype == OPD_F64)
        *(double *)data = number;
    else /* The low bytes come first. */
        memcpy(data, &(int64_t){whole_number(dtype, number)}, value->blob->bytes);
    return value;
}

int64_t element_bits(opd_dtype dtype, const void *element)
{
    const opd_dtype_traits *type = opd_traits(dtype);
    const int spare = type->kind == OPD_KIND_SIGNED ? 64 - type->bits : 0; /* For the sign. */
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)opd_element_bytes(dtype));
    return (int64_t)(bits << spare) >> spare;
}

static int64_t constant_bits(const struct value *value, int64_t index)
{
    const int64_t width = opd_element_bytes(value->shape.dtype);
    int64_t at = 0, element = 0;
    for (int i = value->shape.rank - 1; i >= 0; index /= value->shape.dims[i--].now)
        at += index % value->shape.dims[i].now * value->strides[i];
    blob_read(value->blob, value->offset + at * width, &element, (size_t)width);
    return element_bits(value->shape.dtype, &element);
}

struct size element_at(const struct value *value, int64_t index)
{
    return value->elements ? value->elements[index] : size_constant(constant_bits(value, index));
}

int64_t constant_int(const struct value *value, int64_t index)
{
    if (opd_is_float(value->shape.dtype))
        refuse("a tensor is %s where integers are needed", opd_dtype_name(value->shape.dtype));
    return constant_bits(value, index);
}

double constant_float(const struct value *value, int64_t index)
{
    if (value->shape.dtype == OPD_U64)
        return (double)(uint64_t)constant_bits(value, index);
    if (value->shape.dtype == OPD_F64)
        return double_of_bits(constant_bits(value, index));
    return value->shape.dtype == OPD_F32 ? float_of_bits(constant_bits(value, index))
                                         : (double)constant_int(value, index);
}

struct node *node_new(struct graph *g, enum node_kind kind, int inputs)
{
    struct node *node = NEW(g->scope, struct node, 1);
    *node =
        (struct node){kind, g->name, g->sources, inputs, 1, .half = g->half, .remark = g->remark};
    node->inputs = NEW(g->scope, struct value *, inputs);
    node->outputs = NEW(g->scope, struct value *, 1);
    return node;
}

struct node *node_with(struct graph *g, const char *op, struct value *const inputs[4])
{
    struct node *node = node_new(g, COMPUTE, 4);
    node->op = op;
    memcpy(node->inputs, inputs, 4 * sizeof(struct value *));
    return node;
}

struct node *node_copy(struct graph *g, const struct node *node)
{
    struct node *copy = KEEP(g->scope, *node);
    copy->inputs = scope_copy(g->scope, node->inputs, (size_t)node->input_count * sizeof(void *));
    copy->outputs = NEW(g->scope, struct value *, 1);
    copy->output_count = 1;
    return copy;
}

void set_input(struct graph *g, struct node *node, int slot, struct value *value)
{
    if (slot >= node->input_count) {
        node->inputs = memcpy(NEW(g->scope, struct value *, slot + 1), node->inputs,
                              (size_t)node->input_count * sizeof(struct value *));
        node->input_count = slot + 1;
    }
    node->inputs[slot] = value;
}

static struct attr *add_attr(struct graph *g, struct node *node, const char *name, int count)
{
    const struct attr attr = {node->attrs, name, .count = count};
    return node->attrs = KEEP(g->scope, attr);
}

void set_text(struct graph *g, struct node *node, const char *name, const char *text)
{
    add_attr(g, node, name, 1)->text = text;
}

void set_ints(struct graph *g, struct node *node, const char *name, int count, const int64_t *ints)
{
    add_attr(g, node, name, count)->ints = scope_copy(g->scope, ints, (size_t)count * sizeof *ints);
}

void set_floats(struct graph *g, struct node *node, const char *name, int count,
                const double *floats)
{
    add_attr(g, node, name, count)->floats =
        scope_copy(g->scope, floats, (size_t)count * sizeof *floats);
}

struct attr *set_sizes(struct graph *g, struct node *node, const char *name, int count,
                       const struct size *sizes)
{
    struct attr *attr = add_attr(g, node, name, count);
    attr->sizes = scope_copy(g->scope, sizes, (size_t)count * sizeof *sizes);
    return attr;
}

struct size attr_size(const struct attr *attr, int index)
{
    return attr->sizes ? attr->sizes[index] : size_constant(attr->ints[index]);
}

bool is_fixed_attr(const struct attr *attr)
{
    bool all = true;
    for (int i = 0; all && attr->sizes && i < attr->count; i++)
        all = is_fixed(attr->sizes[i]);
    return all;
}

void pin_attr(struct graph *g, struct attr *attr)
{
    if (!attr->sizes)
        return;
    if (attr->bits_of)
        attr->floats = NEW(g->scope, double, attr->count);
    else
        attr->ints = NEW(g->scope, int64_t, attr->count);
    for (int i = 0; i < attr->count; i++)
        if (attr->bits_of)
            attr->floats[i] = number_of_bits(attr->bits_of, pinned(attr->sizes[i]));
        else
            attr->ints[i] = pinned(attr->sizes[i]);
    attr->sizes = NULL;
}

void set_int(struct graph *g, struct node *node, const char *name, int64_t value)
{
    set_ints(g, node, name, 1, &value);
}

void set_float(struct graph *g, struct node *node, const char *name, double value)
{
    set_floats(g, node, name, 1, &value);
}

struct attr *node_attr(const struct node *node, const char *name)
{
    struct attr *attr = node->attrs;
    while (attr && strcmp(attr->name, name) != 0)
        attr = attr->next;
    return attr;
}

bool has_text(const struct node *node, const char *name, const char *text)
{
    const struct attr *attr = node_attr(node, name);
    return attr && attr->text && strcmp(attr->text, text) == 0;
}

void add_outputs(struct graph *g, struct node *node, int count, const struct shape *const *shapes)
{
    node->output_count = 1 + count;
    node->outputs = NEW(g->scope, struct value *, node->output_count);
    for (int i = 0; i < count; i++)
        node->outputs[1 + i] = shapes[i] ? value_new(g, shapes[i]) : NULL;
}

bool has_fixed_results(const struct node *node)
{
    bool all = true;
    for (int i = 0; all && i < node->output_count; i++)
        all = !node->outputs[i] || is_fixed_shape(&node->outputs[i]->shape);
    for (int i = 0; all && node->kind == REMAP && i < OPD_MAX_RANK; i++)
        all = is_fixed(node->starts[i]);
    for (const struct attr *attr = node->attrs; all && attr; attr = attr->next)
        all = !attr->sizes;
    return all;
}

static void add_node(struct graph *g, struct node *node)
{
    if (g->nodes.count == MOST_NODES)
        decline("the network takes over %d operators", MOST_NODES);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->producer = node;
    list_push(&g->nodes, g->scope, node);
}

static struct value *emit(struct graph *g, struct node *node, struct value *output)
{
    node->outputs[0] = output;
    for (struct attr *attr = node->attrs; attr; attr = attr->next)
        if (is_fixed_attr(attr))
            pin_attr(g, attr);
    if (!fold(g, node))
        add_node(g, node);
    carry_stored(g, node);
    return output;
}

struct value *node_emit(struct graph *g, struct node *node, const struct shape *result)
{
    return emit(g, node, value_new(g, result));
}

struct value *node_emit_like(struct graph *g, struct node *node, const struct shape *result,
                             const struct value *model)
{
    struct value *output = value_new(g, result);
    output->shape.dtype = model->shape.dtype;
    output->quantization = model->quantization;
    return emit(g, node, output);
}
