#include "job.h"

#include <stdarg.h>
#include <stdio.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `o`. */
#define EACH_OPERAND(o, job) for (const struct operand *o = (job)->operands; (o)->slot; (o)++)

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

void job_attr(struct job *job, const char *format, ...)
{
    char attr[sizeof job->attrs / 2];
    va_list args;
    va_start(args, format);
    vsnprintf(attr, sizeof attr, format, args);
    va_end(args);
    APPEND(job->attrs, " %s", attr);
}

struct tensor *job_set(struct job *job, const char *slot, enum role role, struct tensor *tensor)
{
    struct operand *o = job->operands;
    while (o->slot && strcmp(o->slot, slot) != 0)
        o++;
    cr_assert_lt(o - job->operands, COUNT(job->operands) - 1);
    if (tensor)
        *o = (struct operand){slot, tensor, role};
    for (; !tensor && o->slot; o++)
        o[0] = o[1];
    return tensor;
}

struct tensor *job_get(const struct job *job, const char *slot)
{
    EACH_OPERAND (o, job)
        if (strcmp(o->slot, slot) == 0)
            return o->tensor;
    return NULL;
}

const char *job_text(const struct job *job)
{
    static const char *const layouts[] = {"row-major", "NHWC", "view", "private", "any"};
    static char text[2048];
    snprintf(text, sizeof text, "%s %s", job->op, job->attrs);
    EACH_OPERAND (o, job) {
        const opd_desc *desc = &o->tensor->desc;
        APPEND(text, "\n  %s%s: %s %s ", o->slot, o->role == CONSTANT ? " (constant)" : "",
               opd_dtype_name(desc->dtype), layouts[desc->layout]);
        for (int i = 0; i < desc->rank; i++)
            APPEND(text, "%s%ld", i ? "x" : "", (long)desc->dims[i]);
        if (desc->quant_count)
            APPEND(text, ", %ld scales, zero point %d", (long)desc->quant_count,
                   desc->zero_points ? desc->zero_points[0] : 0);
    }
    return text;
}

static int slot_number(const opd_slot *const *slots, const char *name)
{
    for (int i = 0; slots[i]; i++) {
        if (slots[i]->flags & OPD_SLOT_REPEATED)
            return i + (int)strtol(name + strlen(slots[i]->name), NULL, 10);
        if (strcmp(slots[i]->name, name) == 0)
            return i;
    }
    cr_assert_fail("there is no slot %s", name);
    return 0;
}

struct job_memory job_memory(const opd_context *context, const struct job *job)
{
    const opd_op_info *const *info = opd_context_describe(context)->ops;
    while (strcmp((*info)->name, job->op) != 0)
        info++;
    struct job_memory memory = {0};
    EACH_OPERAND (o, job)
        if (o->role == OUTPUT)
            memory.outputs[slot_number((*info)->outputs, o->slot)] = o->tensor->data;
        else if (o->role == INPUT)
            memory.inputs[slot_number((*info)->inputs, o->slot)] = o->tensor->data;
    return memory;
}

static opd_status set_operand(opd_context *context, opd_op *op, const struct operand *o)
{
    if (o->role != CONSTANT)
        return opd_op_set_tensor(op, o->slot, &o->tensor->desc);
    opd_weights *weights = NULL;
    opd_status status =
        opd_weights_create(context, &o->tensor->desc, o->tensor->data, OPD_BORROW, &weights);
    status = status ? status : opd_op_set_weights(op, o->slot, weights);
    opd_weights_release(weights);
    return status;
}

opd_status job_op(opd_context *context, const struct job *job, const char *backends, opd_op **op)
{
    opd_status status = opd_op_create(context, job->op, op);
    char name[64], value[128];
    int length = 0;
    for (const char *at = job->attrs; sscanf(at, " %63[^=]=%127s%n", name, value, &length) == 2;
         at += length)
        status = status ? status : opd_op_set(*op, name, value);
    EACH_OPERAND (o, job)
        status = status ? status : set_operand(context, *op, o);
    return status ? status : opd_op_set_backends(*op, backends);
}

opd_status job_plan(opd_context *context, const struct job *job, const char *backends,
                    opd_plan **plan)
{
    opd_op *op = NULL;
    opd_status status = job_op(context, job, backends, &op);
    status = status ? status : opd_plan_create(op, plan);
    opd_op_destroy(op);
    return status;
}

opd_status job_try(opd_context *context, const struct job *job, const char *backends)
{
    opd_plan *plan = NULL;
    opd_status status = job_plan(context, job, backends, &plan);
    if (status == OPD_OK) {
        const struct job_memory memory = job_memory(context, job);
        status = opd_plan_execute(plan, NULL, memory.inputs, memory.outputs);
    }
    opd_plan_destroy(plan);
    return status;
}

void job_run(opd_context *context, const struct job *job, const char *backends)
{
    if (job_try(context, job, backends) != OPD_OK)
        cr_assert_fail("%s\n%s", opd_last_error(), job_text(job));
}

bool job_is_taken(opd_context *context, const struct job *job, const char *backends)
{
    opd_plan *plan = NULL;
    const opd_status status = job_plan(context, job, backends, &plan);
    opd_plan_destroy(plan);
    if (status != OPD_OK && status != OPD_DECLINED)
        cr_assert_fail("%s\n%s", opd_last_error(), job_text(job));
    return status == OPD_OK;
}

struct job job_gradient(const struct job *forward)
{
    static const char *const slots[][2] = {{"input", "input_grad"},
                                           {"filter", "filter_grad"},
                                           {"bias", "bias_grad"},
                                           {"residual", "residual_grad"}};
    static char op[64];
    snprintf(op, sizeof op, "%s_grad", forward->op);
    struct job job = *forward;
    job.op = op;
    for (int i = 0; i < COUNT(slots); i++) {
        const struct tensor *tensor = job_get(forward, slots[i][0]);
        job_set(&job, slots[i][1], OUTPUT, tensor ? tensor_new(&tensor->desc) : NULL);
    }
    struct tensor *output = job_get(forward, "output");
    job_set(&job, "bias", INPUT, NULL);
    job_set(&job, "residual", INPUT, NULL);
    job_set(&job, "state", INPUT, job_get(forward, "state"));
    job_set(&job, "output", INPUT, job_get(forward, "filter") ? output : NULL);
    job_set(&job, "output_grad", INPUT, tensor_random(&output->desc));
    return job;
}

const char *steps_text(const opd_plan *plan)
{
    static char text[1024];
    text[0] = '\0';
    for (const opd_step_info *const *step = opd_plan_describe(plan)->steps; *step; step++)
        if (!(*step)->once)
            APPEND(text, "%s%s:%s", *text ? " " : "", (*step)->op, (*step)->backend);
    return text;
}

const char *assert_selects(opd_context *context, const struct job *job, const char *backend)
{
    opd_plan *plan = NULL;
    assert_ok(job_plan(context, job, NULL, &plan));
    cr_assert_str_eq(opd_plan_describe(plan)->backend, backend);
    const char *steps = steps_text(plan);
    opd_plan_destroy(plan);
    return steps;
}

/* A tensor that is in two slots stays one tensor. */
static struct job job_clone(const struct job *job)
{
    struct job clone = *job;
    for (int i = 0; job->operands[i].slot; i++) {
        int first = 0;
        while (job->operands[first].tensor != job->operands[i].tensor)
            first++;
        clone.operands[i].tensor =
            first < i ? clone.operands[first].tensor : tensor_clone(job->operands[i].tensor);
    }
    return clone;
}

static void assert_close(const struct job *job, const char *backends, const struct operand *actual,
                         const struct tensor *expected, double tolerance)
{
    const bool is_float = expected->desc.dtype == OPD_F32 || expected->desc.dtype == OPD_F64;
    const double error = (is_float ? relative_error : difference)(actual->tensor, expected);
    if (error > tolerance)
        cr_assert_fail("on %s, %s is off by %g: %s", backends ? backends : "the default",
                       actual->slot, error, job_text(job));
}

void assert_matches_reference(opd_context *context, const struct job *job, const char *backends,
                              double tolerance)
{
    const struct job expected = job_clone(job);
    job_run(context, &expected, "reference");
    job_run(context, job, backends);
    /* Once the outputs' elements are made equal, every byte must be, in inputs and in gaps too. */
    const struct job actual = job_clone(job);
    for (int i = 0; job->operands[i].slot; i++) {
        const struct operand *o = &actual.operands[i];
        if (o->role != OUTPUT)
            continue;
        assert_close(job, backends, o, expected.operands[i].tensor, tolerance);
        for (int64_t e = 0; e < o->tensor->count; e++) {
            put(o->tensor, e, 0);
            put(expected.operands[i].tensor, e, 0);
        }
    }
    EACH_OPERAND (o, &actual)
        if (memcmp(o->tensor->memory, job_get(&expected, o->slot)->memory, o->tensor->bytes) != 0)
            cr_assert_fail("%s wrote into %s: %s", backends ? backends : "the default", o->slot,
                           job_text(job));
}
