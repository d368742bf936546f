#include "kernel_type.h"

#include "desc.h"

opd_status precision_check(opd_dtype precision)
{
    if (!precision || precision == OPD_F32 || precision == OPD_BF16)
        return OPD_OK;
    const char *name = opd_dtype_name(precision);
    return invalid("precision: %s is not one of f32, bf16",
                   name ? name : label("%d", precision).text);
}

opd_kernel_type get_expected_kernel_type(const opd_problem *problem, const opd_kernel_type *wishes)
{
    const opd_desc *first = problem->inputs[0];
    const bool is_single = opd_is_float(first->dtype) && first->dtype != OPD_F64;
    opd_kernel_type expected = {.size = sizeof expected,
                                .op = problem->schema->name,
                                .dtype = first->dtype,
                                .place = first->place,
                                .layout = first->layout,
                                .library = wishes->library,
                                .precision = is_single ? wishes->precision : OPD_F32,
                                .memory_price = wishes->memory_price};
    if (problem->schema->get_expected_kernel_type)
        problem->schema->get_expected_kernel_type(problem, &expected);
    return expected;
}

struct label kernel_type_mismatch(const struct op_type *type, const opd_kernel_type *expected,
                                  uint64_t features, const opd_kernel *kernel)
{
    if (!(kernel->dtypes & OPD_DTYPE_BIT(expected->dtype))) {
        struct label reason = {"does not take "}; /* Every plan says it often, so no printf. */
        label_add(&reason, opd_dtype_name(expected->dtype));
        return reason;
    }
    if (kernel->variant != expected->variant)
        return label("is %s int8 kernel", kernel->variant == OPD_VARIANT_INT8 ? "an" : "not an");
    if (kernel->accuracy == OPD_ACCURACY_BF16 && expected->precision != OPD_BF16)
        return (struct label){"needs precision = bf16"};
    return label("does not understand %s", features_label(type, features & ~kernel->features).text);
}

opd_desc get_kernel_type_for_tensor(const opd_kernel *kernel, const opd_desc *tensor,
                                    const opd_slot *slot, const opd_desc *first_input)
{
    opd_desc desc = *tensor;
    if (kernel->layout == OPD_ANY)
        return desc;
    opd_layout layout = slot->flags & OPD_SLOT_IMAGE ? kernel->layout : OPD_ROW_MAJOR;
    if (kernel->layout == OPD_STRIDED && opd_has_strides(&desc) && desc.place == kernel->place)
        layout = desc.layout;
    else if (layout == OPD_STRIDED)
        layout = first_input->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR;
    desc.place = kernel->place;
    opd_set_layout(&desc, layout);
    return desc;
}

struct label kernel_type_label(const opd_kernel_type *expected, const opd_desc *first_input)
{
    opd_desc first = *first_input;
    first.place = NULL;
    return label("%s, %s, %s, library %s, %s%s", opd_dtype_name(expected->dtype),
                 expected->place ? expected->place->name : "host", layout_label(&first).text,
                 expected->library ? expected->library : "any",
                 expected->variant == OPD_VARIANT_INT8 ? "int8" : "plain",
                 expected->precision == OPD_BF16 ? ", bf16 allowed" : "");
}
