#include "job.h"

#include "text.h"

#include <stdarg.h>

static bool prefers_standard_ops;

void jobs_prefer_standard_ops(void)
{
    prefers_standard_ops = true;
}

const char *job_name_of(const opd_op_info *op)
{
    const char *name = bare_name(op->name);
    return is_standard(op) ? name : keep_text("%s:%s", op->backend, name);
}

const opd_op_info *job_info(const opd_context *context, const struct job *job)
{
    const opd_op_info *op = prefers_standard_ops ? op_defined_by(context, "opdock", job->op) : NULL;
    return op ? op : op_named(context, job->op);
}

void job_attr(struct job *job, const char *format, ...)
{
    char attr[sizeof job->attrs];
    va_list args;
    va_start(args, format);
    vsnprintf(attr, sizeof attr, format, args);
    va_end(args);
    APPEND(job->attrs, " %.*s", (int)sizeof attr - 2, attr);
}

/* Where the last ATTR=VALUE starts, or -1. */
static ptrdiff_t find_word(const struct job *job, const char *attr)
{
    ptrdiff_t found = -1;
    for (const char *at = job->attrs; (at = strstr(at, attr)); at++)
        if ((at == job->attrs || at[-1] == ' ') && at[strlen(attr)] == '=')
            found = at - job->attrs;
    return found;
}

const char *job_value(const struct job *job, const char *attr)
{
    static char value[128];
    const ptrdiff_t at = find_word(job, attr);
    return at >= 0 && sscanf(job->attrs + at + strlen(attr), "=%127s", value) == 1 ? value : NULL;
}

bool job_says(const struct job *job, const char *attr, const char *value)
{
    const char *own = job_value(job, attr);
    return own && strcasecmp(own, value) == 0;
}

bool job_is_set(const struct job *job, const char *attr)
{
    return is_true(job_value(job, attr));
}

void job_drop(struct job *job, const char *attr)
{
    for (ptrdiff_t at = 0; (at = find_word(job, attr)) >= 0;)
        memset(job->attrs + at, ' ', strcspn(job->attrs + at, " "));
}

struct tensor *job_set(struct job *job, const char *slot, enum role role, struct tensor *tensor)
{
    struct operand *o = job->operands;
    while (o->slot && strcmp(o->slot, slot) != 0)
        o++;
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
    snprintf(text, sizeof text, "%s%s%s", job->op, *job->attrs == ' ' ? "" : " ", job->attrs);
    EACH_OPERAND (o, job) {
        const opd_desc *desc = &o->tensor->desc;
        APPEND(text, "\n  %s%s: %s %s %s", o->slot, o->role == CONSTANT ? " (constant)" : "",
               opd_dtype_name(desc->dtype), layouts[desc->layout], opd_shape_text(desc).text);
        if (desc->quant_count)
            APPEND(text, ", %ld scales, zero point %d", (long)desc->quant_count,
                   desc->zero_points ? desc->zero_points[0] : 0);
    }
    return text;
}

struct job_memory job_memory(const opd_context *context, const struct job *job)
{
    const opd_op_info *op = job_info(context, job);
    struct job_memory memory = {0};
    EACH_OPERAND (o, job) {
        const int slot =
            find_slot(o->role == OUTPUT ? op->outputs : op->inputs, o->slot, &(uint32_t){0});
        if (slot >= 0 && o->role == OUTPUT)
            memory.outputs[slot] = o->tensor->data;
        else if (slot >= 0 && o->role == INPUT)
            memory.inputs[slot] = o->tensor->data;
    }
    return memory;
}

opd_status job_trim(const opd_context *context, const struct job *job)
{
    for (const opd_slot *const *at = job_info(context, job)->outputs + 1; *at; at++) {
        const struct tensor *result = job_get(job, at[-1]->name),
                            *sizes = job_get(job, (*at)->name);
        if ((*at)->flags & OPD_SLOT_TRUE_SHAPE && sizes &&
            !clear_past_true_shape(&result->desc, result->data, sizes->data))
            return opd_fail(OPD_DEVICE_FAILURE,
                            "%s is unwritten, or has sizes that do not fit in %s", (*at)->name,
                            at[-1]->name);
    }
    return OPD_OK;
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
    const opd_op_info *info = job_info(context, job);
    opd_status status = opd_op_create(context, info ? info->name : job->op, op);
    char attrs[sizeof job->attrs], *rest = memcpy(attrs, job->attrs, sizeof attrs);
    for (char *value = NULL; status == OPD_OK && (value = strtok_r(rest, " ", &rest));) {
        const char *name = strsep(&value, "=");
        status = strcmp(name, "precision") == 0 && strcmp(value, "bf16") == 0
                     ? opd_op_set_precision(*op, OPD_BF16)
                     : opd_op_set(*op, name, value);
    }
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

opd_status job_infer(opd_context *context, const struct job *job, const char *slot,
                     opd_layout layout, opd_desc *desc)
{
    opd_op *op = NULL;
    *desc = (opd_desc){sizeof *desc, .layout = layout, .rank = OPD_INFER_RANK};
    opd_status status = job_op(context, job, NULL, &op);
    status = status ? status : opd_op_set_tensor(op, slot, desc);
    status = status ? status : opd_op_infer(op, slot, desc);
    opd_op_destroy(op);
    return status;
}

opd_status job_add_output(opd_context *context, struct job *job, const char *slot,
                          opd_layout layout)
{
    opd_desc desc;
    OPD_TRY(job_infer(context, job, slot, layout, &desc));
    job_set(job, slot, OUTPUT, tensor_new(&desc));
    return OPD_OK;
}

struct job job_gradient(const struct job *forward)
{
    static const char *const slots[][2] = {{"input", "input_grad"},
                                           {"filter", "filter_grad"},
                                           {"bias", "bias_grad"},
                                           {"residual", "residual_grad"}};
    struct job job = *forward;
    job.op = keep_text("%s_grad", forward->op);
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

struct job job_clone(const struct job *job)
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

struct job job_retyped(const struct job *job, uint64_t operands, opd_dtype dtype)
{
    struct job copy = *job;
    for (int i = 0; job->operands[i].slot && i < OPD_MAX_SLOTS; i++) {
        const struct tensor *from = job->operands[i].tensor;
        opd_desc desc = from->desc;
        if (!(operands >> i & 1) || copy.operands[i].tensor != from || desc.dtype == dtype ||
            (desc.dtype != OPD_F32 && !is_short_float(desc.dtype)))
            continue;
        desc.dtype = dtype;
        struct tensor *to = tensor_new(&desc), written = in_memory_order(to);
        const struct tensor read = in_memory_order(from);
        to->keeps_order = from->keeps_order;
        for (int64_t e = 0; e < read.count; e++)
            put_real(&written, e, get_real(&read, e));
        for (struct operand *o = copy.operands; o->slot; o++)
            o->tensor = o->tensor == from ? to : o->tensor;
    }
    return copy;
}
