#include "pose.h"

#include "../../core/value.h"
#include "schema.h"

#include <string.h>

static struct tensor *handle_at(const opd_step *step, const struct problem *problem, int index)
{
    const int inputs = problem->input_count;
    return tensor_of(index < inputs ? step->inputs[index] : step->outputs[index - inputs]);
}

void step_from_problem(opd_step *step, const struct problem *problem, const char *purpose)
{
    *step = (opd_step){.size = sizeof *step,
                       .op = problem->type->schema.name,
                       .purpose = purpose,
                       .params = problem->params,
                       .features = problem->features,
                       .flops = problem->flops};
    for (int i = 0; i < tensor_count(problem); i++) {
        const bool is_there = is_present(&problem->tensors[i]);
        const int output = i - problem->input_count;
        /* The first input's descriptor decides the kernel type, so it stays even when absent. */
        if (is_there || i == 0)
            *(output < 0 ? &step->inputs[i] : &step->outputs[output]) =
                (opd_tensor *)&problem->tensors[i];
    }
}

opd_status tensor_settle(opd_plan *plan, struct tensor *tensor)
{
    if (tensor->desc.layout == OPD_ANY)
        tensor->desc = opd_on_host(&tensor->desc, OPD_ROW_MAJOR);
    return tensor->at.source == UNPLACED ? place_temporary(plan, tensor) : OPD_OK;
}

/* What opd_plan_execute checks of a caller's pointers, for the tensor at `index`. */
static opd_status check_use(const struct problem *problem, int index)
{
    const struct tensor *tensor = &problem->tensors[index];
    const struct operand at = tensor->at;
    if (index < problem->input_count && at.source == UNPLACED)
        return invalid("%s is a temporary that no step has written",
                       tensor_label(problem, index).text);
    if (index < problem->input_count || at.source == UNPLACED)
        return OPD_OK;
    if (at.source == CALLER_INPUT || at.source == CONSTANT || tensor->is_copy)
        return invalid("%s is read-only, as inputs, constants and conversions are",
                       tensor_label(problem, index).text);
    for (int i = 0; i < index && opd_element_count(&tensor->desc); i++) {
        const struct tensor *other = &problem->tensors[i];
        const bool may_share = i < problem->input_count &&
                               slot_at(problem->type, i)->flags & OPD_SLOT_IN_PLACE &&
                               opd_same_storage(&other->desc, &tensor->desc);
        if (other->at.source == at.source && other->at.index == at.index &&
            opd_element_count(&other->desc) && !may_share)
            return invalid("%s overlaps %s", tensor_label(problem, index).text,
                           tensor_label(problem, i).text);
    }
    return OPD_OK;
}

static opd_status take_tensors(struct builder *builder, struct problem *problem,
                               const opd_step *step)
{
    if (!step->inputs[0])
        return invalid("the first input is missing");
    for (int i = 0; i < OPD_MAX_SLOTS; i++)
        if ((i >= problem->input_count && step->inputs[i]) ||
            (i >= problem->output_count && step->outputs[i]))
            return invalid("it has only %d inputs and %d outputs", problem->input_count,
                           problem->output_count);
    problem->tensors =
        arena_copy(builder->temp, NULL, tensor_count(problem) * sizeof(struct tensor));
    if (!problem->tensors)
        return OPD_OUT_OF_MEMORY;
    for (int i = 0; i < tensor_count(problem); i++) {
        struct tensor *given = handle_at(step, problem, i);
        /* A kernel might want two layouts for a tensor that is in two of its slots. */
        for (int j = i + 1; given && j < tensor_count(problem); j++)
            if (handle_at(step, problem, j) == given && given->desc.layout == OPD_ANY)
                given->desc = opd_on_host(&given->desc, OPD_ROW_MAJOR);
        if (given && i < problem->input_count && step->unread_inputs >> i & 1) {
            problem->tensors[i].desc = given->desc;
        } else if (given) {
            problem->tensors[i] = *given;
            TRY(check_use(problem, i));
        }
    }
    return OPD_OK;
}

opd_status problem_amend(struct builder *builder, struct problem *problem, const opd_step *step)
{
    const struct tensor *before = problem->tensors;
    if (step->attrs)
        return invalid("a step with `params` is not validated, so it cannot have `attrs`");
    if (step->params != problem->params)
        problem->params = problem->f32_params = step->params;
    problem->features = step->features;
    problem->flops = step->flops;
    TRY(take_tensors(builder, problem, step));
    for (int i = problem->input_count; i < tensor_count(problem); i++) {
        opd_desc *desc = &problem->tensors[i].desc;
        if (desc->rank != OPD_INFER_RANK)
            continue;
        if (!before || !is_present(&before[i]))
            return invalid("with `params`, the temporary for %s needs a descriptor",
                           tensor_label(problem, i).text);
        opd_shape_like(desc, &before[i].desc);
        opd_set_layout(desc, desc->layout);
    }
    return OPD_OK;
}

static opd_status read_attrs(struct problem *problem, const char *text, struct arena *arena)
{
    const struct op_type *type = problem->type;
    const opd_value **attrs =
        arena_copy(arena, problem->attrs, (type->attrs.count + 1) * sizeof(void *));
    char *words = arena_text(arena, text), *rest = NULL;
    if (arena->failed)
        return OPD_OUT_OF_MEMORY;
    problem->attrs = attrs;
    for (char *name = strtok_r(words, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *value = strchr(name, '=');
        if (!value)
            return invalid("'%s' is not NAME=VALUE", name);
        *value++ = '\0';
        struct label hint;
        const int index = attrs_find(&type->attrs, name, &hint);
        if (index < 0)
            return invalid("unknown attribute '%s'%s", name, hint.text);
        if (index == type->data_format || index == type->filter_format)
            return invalid("%s does not apply, since a step's axes are in logical order", name);
        const opd_status status =
            value_parse(arena, type->attrs.items[index], value, &attrs[index]);
        if (status != OPD_OK)
            return fail(status, "%s: %s", name, opd_last_error());
    }
    return OPD_OK;
}

/* Holds what the schema has inferred against what the step's output already had. */
static opd_status check_result(struct problem *problem, int index, const opd_desc *given)
{
    opd_desc *result = &problem->tensors[index].desc;
    if (given->rank == OPD_INFER_RANK)
        opd_set_layout(result, result->layout);
    else if (given->dtype != result->dtype || !opd_same_shape(given, result))
        return invalid("%s is %s %s, but the result is %s %s", tensor_label(problem, index).text,
                       opd_shape_text(given).text, opd_dtype_name(given->dtype),
                       opd_shape_text(result).text, opd_dtype_name(result->dtype));
    return OPD_OK;
}

static opd_status validate(struct builder *builder, struct problem *problem, const opd_step *step)
{
    struct arena *arena = &builder->plan->arena;
    TRY(take_tensors(builder, problem, step));
    if (step->attrs)
        TRY(read_attrs(problem, step->attrs, arena));
    TRY(schema_infer(problem, builder->registry->host, arena));
    for (int i = problem->input_count; i < tensor_count(problem); i++)
        if (is_present(&problem->tensors[i]))
            TRY(check_result(problem, i, &handle_at(step, problem, i)->desc));
    return OPD_OK;
}

/* The caller's list of backends holds for an operator's parts, unless it only names the plugin that
 * defines the operator, which need have no kernels for those. */
static const char *library_for(const struct registry *registry, const struct problem *whole,
                               const struct op_type *part)
{
    const char *library = whole->key.library;
    const struct backend *owner = op_owner(whole->type);
    const bool names_owner = library && owner && !strpbrk(library, ", ") &&
                             registry_find_backend(registry, library) == owner;
    return names_owner && op_owner(part) != owner ? NULL : library;
}

opd_status problem_pose(struct builder *builder, struct problem *problem, const opd_step *step,
                        const struct op_type *type, const struct problem *whole)
{
    const struct op_type *posed = registry_resolve_op(builder->registry, step->op, op_owner(type));
    if (!posed)
        return OPD_INVALID_ARGUMENT;
    int inputs = posed->input_capacity;
    while (inputs > posed->least_inputs && !step->inputs[inputs - 1])
        inputs--;
    *problem = problem_new(posed, NULL, inputs);
    if (posed == whole->type)
        problem->attrs = whole->attrs;
    if (step->params && step->params == whole->params &&
        strcmp(posed->schema.name, whole->type->schema.name) != 0)
        return invalid("%s: its step %s has the parameters of another operator", type->name,
                       step->op);
    const opd_status status = (step->params ? problem_amend : validate)(builder, problem, step);
    if (status != OPD_OK)
        return fail(status, "%s: its step %s: %s", type->name, step->op,
                    error_or("the schema refused"));
    if (step->params && whole->stored)
        schema_trust(problem);
    opd_kernel_type wishes = whole->key;
    wishes.library = step->is_part ? library_for(builder->registry, whole, posed) : NULL;
    schema_set_key(problem, builder->registry->host, &wishes);
    return OPD_OK;
}

opd_status step_settle(opd_plan *plan, const opd_step *step, const struct problem *problem)
{
    for (int i = 0; i < tensor_count(problem); i++) {
        struct tensor *handle = handle_at(step, problem, i);
        if (!is_present(&problem->tensors[i]))
            continue;
        if (i >= problem->input_count) {
            *handle = problem->tensors[i];
            TRY(tensor_settle(plan, handle));
        } else if (handle->desc.layout == OPD_ANY) {
            handle->desc = problem->tensors[i].desc;
        }
    }
    return OPD_OK;
}
