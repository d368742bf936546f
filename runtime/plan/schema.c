#include "schema.h"

#include "../../core/desc.h"
#include "../../core/kernel_type.h"
#include "../../util/heap.h"
#include "../weights.h"

#include <string.h>

static const opd_slot *slot_of(const struct problem *problem, int index)
{
    return slot_at(problem->type, tensor_slot(problem, index));
}

/* `descs` has room for OPD_MAX_SLOTS. */
static opd_problem public_view(const struct problem *problem, const opd_host *host,
                               opd_desc **descs)
{
    static const void *const none[OPD_MAX_SLOTS];
    for (int i = 0; i < tensor_count(problem); i++)
        descs[i] = i == 0 || is_present(&problem->tensors[i]) ? &problem->tensors[i].desc : NULL;
    return (opd_problem){.size = sizeof(opd_problem),
                         .host = host,
                         .attrs = problem->attrs,
                         .input_count = problem->input_count,
                         .output_count = problem->output_count,
                         .inputs = (const opd_desc *const *)descs,
                         .outputs = descs + problem->input_count,
                         .params = (void *)problem->params,
                         .features = problem->features,
                         .flops = problem->flops,
                         .schema = &problem->type->schema,
                         .constants = problem->constants ? problem->constants : none};
}

/* What a schema has declared, and so need not check itself. */
static opd_status check_declarations(const struct problem *problem)
{
    const struct op_type *type = problem->type;
    for (int i = 0; i < tensor_count(problem); i++)
        if (!is_present(&problem->tensors[i]) &&
            (i == 0 || !(slot_of(problem, i)->flags & OPD_SLOT_OPTIONAL)))
            return invalid("the slot '%s' is required, but empty", tensor_label(problem, i).text);
    for (int i = 0; i < type->attrs.count; i++) {
        const opd_attr *attr = type->attrs.items[i];
        if (attr->required && !problem->attrs[i]->is_set)
            return invalid("it needs the attribute %s", attr->name);
    }
    const opd_dtype first = problem->tensors[0].desc.dtype;
    for (int i = 1; i < problem->input_count; i++)
        if (is_present(&problem->tensors[i]) && problem->tensors[i].desc.dtype != first &&
            !(slot_of(problem, i)->flags & OPD_SLOT_OWN_DTYPE))
            return invalid("%s is %s, but %s is %s", tensor_label(problem, i).text,
                           opd_dtype_name(problem->tensors[i].desc.dtype),
                           tensor_label(problem, 0).text, opd_dtype_name(first));
    return OPD_OK;
}

static bool is_row_major(const opd_desc *desc)
{
    const opd_desc compact = opd_on_host(desc, OPD_ROW_MAJOR);
    return !desc->place && opd_same_storage(desc, &compact);
}

static opd_status read_constant(const struct problem *problem, int index, struct arena *arena,
                                const void **values)
{
    const struct tensor *tensor = &problem->tensors[index];
    if (tensor->at.source != CONSTANT || !is_row_major(&tensor->desc))
        return invalid("its schema reads the values of %s, so that must be constant weights, "
                       "and row-major",
                       tensor_label(problem, index).text);
    void *held = NULL;
    *values = tensor->at.memory;
    if (tensor->weights)
        TRY(weights_read(tensor->weights, values, &held));
    if (held)
        *values = arena_copy(arena, held, (size_t)desc_extent(&tensor->desc).high);
    heap_release(arena->heap, held);
    return arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

static opd_status read_constants(struct problem *problem, struct arena *arena)
{
    const void **values = NULL;
    for (int i = 0; i < problem->input_count; i++) {
        if (!is_present(&problem->tensors[i]) || !(slot_of(problem, i)->flags & OPD_SLOT_CONSTANT))
            continue;
        values = values ? values : arena_copy(arena, NULL, problem->input_count * sizeof *values);
        TRY(values ? read_constant(problem, i, arena, &values[i]) : OPD_OUT_OF_MEMORY);
    }
    problem->constants = values;
    return OPD_OK;
}

static opd_status infer_elementwise(opd_problem *problem)
{
    const opd_desc *first = problem->inputs[0];
    for (int i = 1; i < problem->input_count; i++)
        if (problem->inputs[i] && !opd_same_shape(problem->inputs[i], first))
            return invalid("the inputs must have one shape, but have %s and %s",
                           opd_shape_text(first).text, opd_shape_text(problem->inputs[i]).text);
    for (int i = 0; i < problem->output_count; i++)
        opd_shape_like(problem->outputs[i], first);
    return OPD_OK;
}

static opd_status check_output(struct problem *problem, int index)
{
    opd_desc *desc = &problem->tensors[index].desc, checked;
    if (slot_of(problem, index)->flags & OPD_SLOT_TRUE_SHAPE) {
        const struct tensor *result = &problem->tensors[index - 1];
        if (!is_present(result) || result->desc.place ||
            (result->desc.layout != OPD_ROW_MAJOR && result->desc.layout != OPD_ANY))
            return invalid("the shape of %s follows from the data, so it must be a row-major "
                           "tensor in host memory",
                           tensor_label(problem, index - 1).text);
        opd_shape_like(desc, OPD_DESC(OPD_S64, OPD_ROW_MAJOR, result->desc.rank));
    }
    if (desc->rank == OPD_INFER_RANK || desc->dtype == OPD_INFER_DTYPE)
        return invalid("its schema's infer gave %s no shape or no type",
                       tensor_label(problem, index).text);
    opd_desc shape = {sizeof shape, .layout = OPD_ANY};
    opd_shape_like(&shape, desc);
    if (desc_import(&checked, &shape, false) != OPD_OK)
        return invalid("%s: %s", tensor_label(problem, index).text, opd_last_error());
    opd_shape_like(desc, &checked);
    return OPD_OK;
}

static opd_status infer_as_it_is(struct problem *problem, const opd_host *host, struct arena *arena)
{
    const opd_schema *schema = &problem->type->schema;
    clear_error();
    TRY(check_declarations(problem));
    TRY(read_constants(problem, arena));
    if (schema->params_size && !(problem->params = arena_allocate(arena, schema->params_size)))
        return OPD_OUT_OF_MEMORY;
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        problem->tensors[i].desc.rank = is_present(&problem->tensors[i]) ? OPD_INFER_RANK : 0;

    opd_desc *descs[OPD_MAX_SLOTS];
    opd_problem public = public_view(problem, host, descs);
    TRY((schema->infer ? schema->infer : infer_elementwise)(&public));
    problem->features = public.features;
    problem->flops = public.flops;
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (descs[i])
            TRY(check_output(problem, i));
    return OPD_OK;
}

/* A copy in `tensors`, with f32 for what is stored in 16 bits. */
static struct problem in_f32(const struct problem *problem, struct tensor *tensors)
{
    struct problem wide = *problem;
    wide.tensors = memcpy(tensors, problem->tensors, tensor_count(problem) * sizeof *tensors);
    for (int i = 0; i < tensor_count(problem); i++)
        if (is_stored(problem, i))
            tensors[i].desc.dtype = OPD_F32;
    return wide;
}

/* The tensors that could be taken for f32, or 0 if none is in 16 bits. The schema reads the values
 * in a constant slot, so that one keeps its type. */
static uint64_t find_stored(const struct problem *problem)
{
    bool has_short = false;
    for (int i = 0; i < tensor_count(problem); i++)
        has_short |= is_short_float(problem->tensors[i].desc.dtype);
    if (!has_short || problem->type->schema.is_conversion ||
        !is_computed_in_f32(problem->tensors[0].desc.dtype))
        return 0;
    uint64_t stored = UINT64_MAX;
    for (int i = 0; i < problem->input_count; i++)
        if (slot_of(problem, i)->flags & OPD_SLOT_CONSTANT)
            stored &= ~(UINT64_C(1) << i);
    return stored;
}

static bool grants_wishes(const struct problem *problem, const opd_dtype *wishes)
{
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_computed_in_f32(wishes[i]) && problem->tensors[i].desc.dtype != wishes[i])
            return false;
    return true;
}

/* Whether the two differ only in that `wide` has f32 for some outputs in 16 bits. */
static bool is_same_but_wider(const struct problem *wide, const struct problem *problem)
{
    bool is = wide->features == problem->features;
    for (int i = problem->input_count; is && i < tensor_count(problem); i++) {
        const opd_desc *a = &wide->tensors[i].desc, *b = &problem->tensors[i].desc;
        is = opd_same_shape(a, b) &&
             (a->dtype == b->dtype || (a->dtype == OPD_F32 && is_short_float(b->dtype)));
    }
    return is;
}

/* Gives `problem` what has been inferred for `wide`, with the types that are wished for. */
static void adopt(struct problem *problem, const struct problem *wide, const opd_dtype *wishes)
{
    struct tensor *tensors = problem->tensors;
    *problem = *wide;
    problem->tensors = tensors;
    problem->is_mixed = true;
    for (int i = problem->input_count; i < tensor_count(problem); i++) {
        const opd_dtype wish = wishes[i] == OPD_INFER_DTYPE ? wishes[0] : wishes[i];
        tensors[i].desc = wide->tensors[i].desc;
        if (tensors[i].desc.dtype == OPD_F32 && is_short_float(wish))
            tensors[i].desc.dtype = wish;
    }
}

/* A schema is asked about tensors in 16 bits twice. If it takes them as they are, kernels of their
 * type can run the problem. If it takes f32 in their place, f32 kernels can. */
static opd_status infer_stored(struct problem *problem, uint64_t stored, const opd_host *host,
                               struct arena *arena)
{
    struct tensor tensors[tensor_count(problem)];
    opd_dtype wishes[OPD_MAX_SLOTS] = {0};
    for (int i = 0; i < tensor_count(problem); i++)
        wishes[i] = problem->tensors[i].desc.dtype;
    problem->stored = stored;
    struct problem wide = in_f32(problem, tensors);
    problem->stored = 0;

    const bool mixes = problem_mixes_floats(problem);
    const opd_status as_it_is = infer_as_it_is(problem, host, arena);
    const bool suits = as_it_is == OPD_OK && grants_wishes(problem, wishes);
    if (!suits && !mixes)
        return as_it_is;
    const opd_status widened = infer_as_it_is(&wide, host, arena);
    if (!suits || widened == OPD_OUT_OF_MEMORY)
        TRY(widened);
    if (!suits)
        adopt(problem, &wide, wishes);
    else if (widened != OPD_OK || wishes[0] == OPD_F32 || !is_same_but_wider(&wide, problem))
        return OPD_OK;
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (tensors[i].desc.dtype != OPD_F32)
            stored &= ~(UINT64_C(1) << i);
    problem->stored = stored;
    problem->f32_params = wide.params;
    return OPD_OK;
}

opd_status schema_infer(struct problem *problem, const opd_host *host, struct arena *arena)
{
    const uint64_t stored = find_stored(problem);
    return stored ? infer_stored(problem, stored, host, arena)
                  : infer_as_it_is(problem, host, arena);
}

void schema_trust(struct problem *problem)
{
    problem->stored = find_stored(problem);
    problem->is_mixed = problem->stored && problem_mixes_floats(problem);
}

void schema_set_key(struct problem *problem, const opd_host *host, const opd_kernel_type *wishes)
{
    struct tensor tensors[tensor_count(problem)];
    opd_desc *descs[OPD_MAX_SLOTS];
    const struct problem seen = problem->is_mixed ? in_f32(problem, tensors) : *problem;
    const opd_problem public = public_view(&seen, host, descs);
    problem->key = get_expected_kernel_type(&public, wishes);
}
