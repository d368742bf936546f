#include "ir.h"

#include <math.h>
#include <string.h>

enum { MOST_NODES = 1 << 20 };

struct value *value_new(struct graph *g, const opd_desc *desc)
{
    struct value *value = NEW(g->scope, struct value, 1);
    value->desc = desc_new(desc->dtype, desc->rank, desc->dims);
    value->quantization =
        (struct quantization){desc->quant_count, desc->quant_axis, desc->scales, desc->zero_points};
    return value;
}

struct value *constant_new(struct graph *g, const opd_desc *desc, void **data)
{
    struct value *value = value_new(g, desc);
    value->blob = NEW(g->scope, struct blob, 1);
    value->blob->bytes = desc_bytes(&value->desc);
    value->blob->data = *data = scope_block(g->scope, value->blob->bytes);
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

union element {
    uint64_t bits;
    float f32;
    double f64;
};

static union element element_of(const struct value *value, int64_t index)
{
    const int64_t width = opd_element_bytes(value->desc.dtype);
    const int64_t at = value->offset + element_offset(&value->desc, index) * width;
    union element element = {0};
    blob_read(value->blob, at, &element, (size_t)width);
    return element;
}

int64_t constant_int(const struct value *value, int64_t index)
{
    const opd_dtype_traits *type = opd_traits(value->desc.dtype);
    if (type->kind == OPD_KIND_FLOAT)
        refuse("a tensor is %s where integers are needed", type->name);
    const int spare = type->kind == OPD_KIND_SIGNED ? 64 - type->bits : 0; /* For the sign. */
    return (int64_t)(element_of(value, index).bits << spare) >> spare;
}

double constant_float(const struct value *value, int64_t index)
{
    return value->desc.dtype == OPD_F32   ? element_of(value, index).f32
           : value->desc.dtype == OPD_F64 ? element_of(value, index).f64
                                          : (double)constant_int(value, index);
}

struct node *node_new(struct graph *g, enum node_kind kind, int inputs)
{
    struct node *node = NEW(g->scope, struct node, 1);
    *node = (struct node){kind, g->name, g->sources, inputs, 1, .remark = g->remark};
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

void add_outputs(struct graph *g, struct node *node, int count, const opd_desc *const *descs)
{
    node->output_count = 1 + count;
    node->outputs = NEW(g->scope, struct value *, node->output_count);
    for (int i = 0; i < count; i++)
        node->outputs[1 + i] = descs[i] ? value_new(g, descs[i]) : NULL;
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

struct value *node_emit(struct graph *g, struct node *node, const opd_desc *result)
{
    node->outputs[0] = value_new(g, result);
    if (!fold(g, node))
        add_node(g, node);
    carry_stored(g, node);
    return node->outputs[0];
}
