/* What opd_load_options changes in a file: its open sizes, its initializers and its inputs. */
#include "../../../util/abi.h"
#include "reader.h"

#include <inttypes.h>
#include <strings.h>

static opd_replacement replacement_at(const struct origin *origin, size_t i)
{
    const opd_replacement *const *list = origin->options->replacements;
    opd_replacement replacement = {0};
    if (list && list[i])
        copy_sized(&replacement, sizeof replacement, list[i]);
    if (replacement.size && (!replacement.name || !replacement.desc))
        refuse("replacement %zu has no name or no descriptor", i);
    return replacement;
}

void begin_changes(struct origin *origin)
{
    size_t count = 0;
    while (replacement_at(origin, count).size)
        count++;
    origin->is_replacing = NEW(origin->temp, bool, count);
}

int64_t fixed_size(const struct origin *origin, const Onnx__TensorShapeProto__Dimension *dim)
{
    const bool is_named = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    int64_t value = -1;
    for (const opd_fixed_size *const *at = origin->options->sizes; at && *at; at++) {
        opd_fixed_size fixed;
        copy_sized(&fixed, sizeof fixed, *at);
        if (fixed.value < 0)
            refuse("a size cannot be fixed at %" PRId64, fixed.value);
        if (fixed.name && is_named && strcmp(fixed.name, dim->dim_param) == 0)
            return fixed.value;
        if (fixed.denotation && *or_empty(dim->denotation) &&
            strcasecmp(fixed.denotation, dim->denotation) == 0)
            value = fixed.value;
    }
    return value;
}

bool is_fed(const struct origin *origin, const opd_onnx_value *input)
{
    opd_desc desc = {sizeof desc, dtype_of(input->type), .rank = input->rank};
    if (desc.rank > OPD_MAX_RANK)
        return false;
    const char *names[OPD_MAX_RANK + 1] = {0};
    for (int i = 0; i < desc.rank; i++) {
        desc.dims[i] = input->dims[i];
        names[i] = or_empty(input->dim_names[i]);
    }
    const opd_port port = {sizeof port, or_empty(input->name), &desc, .dim_names = names};
    return origin->options->is_fed(origin->options->user, &port);
}

static opd_onnx_tensor replace(opd_onnx_tensor own, const opd_replacement *replacement)
{
    const opd_desc *given = replacement->desc,
                   desc = desc_new(dtype_of(own.type), own.rank, own.dims);
    if (given->layout != OPD_ROW_MAJOR || given->place || given->rank < 0 ||
        given->rank > OPD_MAX_RANK || !opd_dtype_name(given->dtype))
        refuse("the replacement for '%s' must be a row-major tensor in host memory",
               replacement->name);
    if (given->dtype != desc.dtype || given->rank != desc.rank ||
        memcmp(given->dims, desc.dims, (size_t)desc.rank * sizeof *desc.dims) != 0)
        refuse("the replacement for '%s' is %s %s, but the initializer is %s %s", replacement->name,
               desc_text(given).text, opd_dtype_name(given->dtype), desc_text(&desc).text,
               or_empty(opd_dtype_name(desc.dtype)));
    return (opd_onnx_tensor){
        sizeof own,           own.type, own.rank, own.dims, replacement->data, desc_bytes(&desc),
        .ownership = OPD_COPY};
}

opd_onnx_tensor weights_for(struct origin *origin, const Onnx__TensorProto *tensor)
{
    const opd_onnx_tensor own = tensor_for(origin, tensor);
    for (size_t i = 0;; i++) {
        const opd_replacement replacement = replacement_at(origin, i);
        if (!replacement.size)
            return own;
        if (strcmp(replacement.name, or_empty(tensor->name)) == 0) {
            origin->is_replacing[i] = true;
            return replace(own, &replacement);
        }
    }
}

void end_changes(const struct origin *origin)
{
    for (size_t i = 0; replacement_at(origin, i).size; i++)
        if (!origin->is_replacing[i] && !replacement_at(origin, i).is_optional)
            refuse("it has no initializer '%s' to replace", replacement_at(origin, i).name);
}
