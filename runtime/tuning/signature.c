#include "signature.h"

#include "../../core/desc.h"
#include "file.h"

#include <inttypes.h>

static void add_attr(char *text, const opd_attr *attr, const opd_value *value)
{
    append(text, MESSAGE_SIZE, " %s=", attr->name);
    if (value->text || attr->type == OPD_ATTR_CHOICE || value->tensor) {
        append(text, MESSAGE_SIZE, "%s",
               value->text     ? value->text
               : value->tensor ? opd_shape_text(value->tensor).text
                               : attr->choices[value->ints[0]]);
        return;
    }
    for (int i = 0; i < value->count && i < MESSAGE_SIZE; i++)
        if (value->texts)
            append(text, MESSAGE_SIZE, "%s%s", i ? "," : "", value->texts[i]);
        else if (value->floats)
            append(text, MESSAGE_SIZE, "%s%a", i ? "," : "", value->floats[i]);
        else
            append(text, MESSAGE_SIZE, "%s%" PRId64, i ? "," : "", value->ints[i]);
}

/* The formats are left out, as the tensors' layouts tell them. */
static void add_attrs(char *text, const struct problem *problem)
{
    const struct op_type *type = problem->type;
    for (int i = 0; i < type->attrs.count; i++)
        if (problem->attrs[i] != type->presets.items[i] && i != type->data_format &&
            i != type->filter_format)
            add_attr(text, type->attrs.items[i], problem->attrs[i]);
}

/* If an operator has no such kernel, the precision makes no difference, and one entry serves both.
 */
static bool has_bf16_kernel(const struct op_type *type)
{
    FOR_EACH (const struct kernel, kernel, &type->kernels)
        if (kernel->public.accuracy == OPD_ACCURACY_BF16)
            return true;
    return false;
}

const char *signature_of(const struct problem *problem, const struct op_type *selected_as,
                         struct arena *arena)
{
    const struct op_type *type = problem->type;
    char text[MESSAGE_SIZE] = "";
    append(text, sizeof text, "%s", selected_as->name);
    for (int i = 0; i < tensor_count(problem); i++) {
        const struct tensor *tensor = &problem->tensors[i];
        if (is_present(tensor))
            append(text, sizeof text, " %s=%s:%s (%s%s)",
                   slot_label(type, tensor_slot(problem, i)).text,
                   opd_shape_text(&tensor->desc).text, opd_dtype_name(tensor->desc.dtype),
                   layout_label(&tensor->desc).text, tensor->weights ? ", constant" : "");
    }
    if (type->schema.describe) {
        opd_text words = {""};
        type->schema.describe(problem->params, &words);
        append(text, sizeof text, " %.*s", (int)sizeof words.text, words.text);
    } else {
        add_attrs(text, problem);
    }
    if (problem->features)
        append(text, sizeof text, " [%s]", features_label(type, problem->features).text);
    if (problem->key.precision == OPD_BF16 && has_bf16_kernel(selected_as))
        append(text, sizeof text, " precision=bf16");
    return tuning_field(arena, text);
}
