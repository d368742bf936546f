#include "frozen.h"

#include <string.h>

struct frozen_value *freeze_value(struct graph *g, const struct value *value)
{
    struct frozen_value *frozen = NEW(g->home, struct frozen_value, 1);
    frozen->dtype = value->shape.dtype;
    frozen->rank = value->shape.rank;
    for (int i = 0; i < frozen->rank; i++)
        frozen->dims[i] = size_slot(g->sizes, value->shape.dims[i]);
    if (!is_constant(value)) { /* A constant's scales go with its weights. */
        frozen->quantization = value->quantization;
        keep_quantization(g->home, &frozen->quantization);
    }
    return frozen;
}

static void freeze_attrs(struct graph *g, const struct node *node, struct frozen_node *frozen)
{
    for (struct attr *attr = node->attrs; attr; attr = attr->next)
        if (is_fixed_attr(attr))
            pin_attr(g, attr);
    struct attr *attrs = keep_attrs(g->home, node->attrs);
    for (struct attr *attr = attrs; attr; attr = attr->next) {
        int *slots = attr->sizes ? NEW(g->home, int, attr->count) : NULL;
        for (int i = 0; slots && i < attr->count; i++)
            slots[i] = size_slot(g->sizes, attr->sizes[i]);
        attr->slots = slots;
        attr->sizes = NULL;
        frozen->has_open_attrs |= slots != NULL;
    }
    frozen->attrs = attrs;
}

struct frozen_node freeze_node(struct graph *g, const struct node *node)
{
    struct frozen_node frozen = {node->kind,
                                 node->name,
                                 scope_text(g->home, node->sources),
                                 node->remark ? scope_text(g->home, node->remark) : "",
                                 node->input_count,
                                 node->output_count,
                                 NEW(g->home, struct frozen_value *, node->input_count),
                                 NEW(g->home, struct frozen_value *, node->output_count),
                                 .axis = node->axis};
    if (node->kind == COMPUTE) {
        frozen.op = op_of(g->scope->context, node);
        frozen.is_foreign = node->foreign != NULL;
        frozen.precision = precision_of(g, node);
        freeze_attrs(g, node, &frozen);
    } else if (node->kind == REMAP) {
        frozen.remap = KEEP(g->home, *node->remap);
        for (int i = 0; i < OPD_MAX_RANK; i++)
            frozen.starts[i] = size_slot(g->sizes, node->starts[i]);
    }
    return frozen;
}

opd_weights *weights_of(struct graph *g, const struct value *value)
{
    enum { HANDLE_BYTES = 1024 };
    const opd_desc desc = desc_of(value);
    if (value->per_shape || (value->blob->bytes <= TINY_BYTES && !value->blob->permanent)) {
        g->held_bytes += HANDLE_BYTES + 2 * desc_bytes(&desc); /* A copy, and a packing. */
        return scope_weights(g->home, &desc, blob_data(value->blob, g->scope) + value->offset,
                             OPD_COPY);
    }
    struct blob *blob = blob_keep(value->blob, g->derived, g->scope, g->model_scope);
    return blob_weights(blob, value->offset, &desc, g->model_scope);
}

opd_desc frozen_desc(const struct frozen_value *value, const int64_t *sizes)
{
    int64_t dims[OPD_MAX_RANK];
    for (int i = 0; i < value->rank; i++)
        dims[i] = sizes[value->dims[i]];
    return desc_new(value->dtype, value->rank, dims);
}

int64_t frozen_count(const struct frozen_value *value, const int64_t *sizes)
{
    int64_t count = 1;
    for (int i = 0; i < value->rank; i++)
        count *= sizes[value->dims[i]];
    return count;
}

const int *freeze_elements(struct graph *g, const struct value *value)
{
    int *slots = NEW(g->home, int, count_of(value));
    for (int64_t i = 0; i < count_of(value); i++)
        slots[i] = size_slot(g->sizes, element_at(value, i));
    return slots;
}

void *write_elements(const struct frozen_value *value, const int64_t *sizes, void *to)
{
    const int64_t width = opd_element_bytes(value->dtype), count = frozen_count(value, sizes);
    for (int64_t i = 0; i < count; i++) /* The low bytes come first. */
        memcpy((char *)to + i * width, &sizes[value->elements[i]], (size_t)width);
    return to;
}

static const opd_desc *with_scales(struct scope *scope, const opd_desc *desc,
                                   const struct frozen_value *value)
{
    if (!value || !value->quantization.count)
        return value ? desc : NULL;
    const opd_desc whole = quantized(desc, &value->quantization);
    return KEEP(scope, whole);
}

opd_op *posed_op(struct scope *scope, const struct posing *posing)
{
    static const opd_desc unread;
    const struct frozen_node *node = posing->node;
    struct binding binding = {node->op, node->attrs, posing->sizes, node->input_count,
                              .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++) {
        binding.weights[i] = node->inputs[i] ? node->inputs[i]->weights : NULL;
        binding.inputs[i] =
            binding.weights[i] ? &unread : with_scales(scope, posing->inputs[i], node->inputs[i]);
    }
    for (int i = 0; i < node->output_count; i++)
        binding.outputs[i] = with_scales(scope, posing->outputs[i], node->outputs[i]);
    opd_op *op = bind_op(scope, &binding);
    must(opd_op_set_precision(op, node->precision));
    return op;
}
