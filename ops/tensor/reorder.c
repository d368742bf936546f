/* reorder: another layout, place or data type, by way of the host if no kernel goes straight. */
#include "../common/checks.h"

static const char *feature_name(int bit)
{
    static const char *const names[] = {"casts", "quantization", "devices", "private layouts"};
    return (size_t)bit < sizeof names / sizeof *names ? names[bit] : NULL;
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[0];
    opd_desc *output = problem->outputs[0];
    const opd_dtype dtype = output->dtype == OPD_INFER_DTYPE ? input->dtype : output->dtype;
    opd_shape_like(output, input);
    output->dtype = dtype;
    problem->features = (input->dtype != dtype ? OPD_FEATURE_CAST : 0) |
                        (opd_same_quantization(input, output) ? 0 : OPD_FEATURE_QUANTIZATION) |
                        (input->place || output->place ? OPD_FEATURE_DEVICE : 0) |
                        (input->format || output->format ? OPD_FEATURE_PRIVATE : 0);
    return OPD_OK;
}

/* The form in plain host memory that every place and private layout can convert to and from. */
static opd_desc nearest_on_host(const opd_desc *desc)
{
    return opd_on_host(desc, desc->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
}

/* Whether that form of `special` lies on the way to `other`, and is not the end of it. */
static bool is_stopover(const opd_desc *special, const opd_desc *other)
{
    const opd_desc nearest = nearest_on_host(special);
    const bool is_stored_so =
        other->layout == OPD_ANY || (!other->place && opd_same_storage(other, &nearest));
    return (special->place || special->format) && !(is_stored_so && other->dtype == nearest.dtype &&
                                                    opd_same_quantization(other, &nearest));
}

static opd_status lower(opd_planner *planner, opd_step *whole)
{
    const opd_status status = planner->add_kernel(planner, whole);
    const opd_desc *from = opd_tensor_desc(whole->inputs[0]),
                   *to = opd_tensor_desc(whole->outputs[0]);
    const bool leaves = is_stopover(from, to);
    if (status != OPD_DECLINED || planner->key->library || (!leaves && !is_stopover(to, from)))
        return status;

    const opd_desc nearest = nearest_on_host(leaves ? from : to);
    opd_tensor *route[] = {whole->inputs[0], planner->temporary(planner, &nearest),
                           whole->outputs[0]};
    for (int i = 0; i < 2; i++) {
        const opd_step leg = {sizeof leg, "reorder",      whole->purpose,
                              {route[i]}, {route[i + 1]}, .is_part = true};
        TRY(planner->add_step(planner, &leg));
    }
    return OPD_OK;
}

const opd_schema reorder_ops[] = {
    SCHEMA("reorder", "the same values in another layout, place or data type",
           .inputs = image_input, .outputs = image_output, .infer = infer,
           .feature_name = feature_name, .lower = lower, .is_conversion = true),
    {0}};
