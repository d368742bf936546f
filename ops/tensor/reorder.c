/* reorder: another layout, place or data type, by way of the host if no kernel goes straight. */
#include "reorder.h"

#include "../../runtime/plan/convert.h"
#include "../../runtime/plan/planner.h"
#include "../families.h"
#include "elementwise.h"

#include <string.h>

static const char *feature_name(int bit)
{
    static const char *const names[] = {"casts", "quantization", "devices", "private layouts"};
    return (size_t)bit < sizeof names / sizeof *names ? names[bit] : NULL;
}

static opd_status infer(opd_problem *problem)
{
    const opd_desc *input = problem->inputs[0];
    opd_desc *output = problem->outputs[0];
    if (output->dtype == OPD_INFER_DTYPE)
        output->dtype = input->dtype;
    output->rank = input->rank;
    memcpy(output->dims, input->dims, sizeof output->dims);
    problem->features = reorder_features(input, output);
    return OPD_OK;
}

opd_status add_zero_step(struct builder *builder, struct tensor *output, const char *purpose)
{
    static const int64_t zero; /* In any data type. */
    struct tensor ends[] = {
        {opd_on_host(&output->desc, OPD_STRIDED), {CONSTANT, .memory = (void *)&zero}, NULL},
        *output};
    memset(ends[0].desc.strides, 0, sizeof ends[0].desc.strides);
    struct problem problem = reorder_problem(builder->registry, ends);
    TRY(planner_solve(builder, &problem, purpose));
    *output = ends[1];
    return OPD_OK;
}

/* The form in plain host memory that every place and private layout can convert to and from. */
static opd_desc nearest_on_host(const opd_desc *desc)
{
    return opd_on_host(desc, desc->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
}

static bool is_stopover(const opd_desc *special, const opd_desc *other)
{
    const opd_desc nearest = nearest_on_host(special);
    return (special->place || special->format) &&
           (desc_needs_conversion(other, &nearest) || !opd_same_quantization(other, &nearest));
}

static opd_status lower(struct builder *builder, struct problem *problem, const char *purpose)
{
    const opd_status status = planner_select(builder, problem, purpose);
    struct tensor *from = &problem->tensors[0], *to = &problem->tensors[1];
    const bool leaves = is_stopover(&from->desc, &to->desc);
    if (status != OPD_DECLINED || problem->key.library ||
        (!leaves && !is_stopover(&to->desc, &from->desc)))
        return status;

    struct tensor route[] = {
        *from,
        {nearest_on_host(leaves ? &from->desc : &to->desc), .at = {.source = UNPLACED}},
        *to};
    for (int leg = 0; leg < 2; leg++) {
        struct problem part = reorder_problem(builder->registry, route + leg);
        part.part_of = problem->part_of;
        TRY(planner_solve(builder, &part, purpose));
    }
    *to = route[2];
    return OPD_OK;
}

opd_status add_reorder_op(struct registry *registry)
{
    const opd_schema schema = {.size = sizeof schema,
                               .name = "reorder",
                               .help = "the same values in another layout, place or data type",
                               .inputs = image_input,
                               .outputs = image_output,
                               .infer = infer,
                               .feature_name = feature_name};
    static const struct lowering lowering = {.lower = lower};
    return registry_add_op(registry, &schema,
                           &(struct op_rules){.is_conversion = true, .lowering = &lowering});
}
