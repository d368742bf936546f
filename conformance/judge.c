#include "judge.h"

#include "chain.h"

#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>

__attribute__((format(printf, 1, 2))) static const char *fault(const char *format, ...)
{
    static char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return text;
}

const char *position_text(const opd_desc *desc, int64_t index)
{
    static char text[OPD_MAX_RANK * 24];
    int64_t digits[OPD_MAX_RANK];
    for (int i = desc->rank - 1; i >= 0; index /= desc->dims[i--])
        digits[i] = index % desc->dims[i];
    text[0] = '\0';
    for (int i = 0, length = 0; i < desc->rank; i++)
        length += snprintf(text + length, sizeof text - (size_t)length, "[%ld]", (long)digits[i]);
    return text;
}

static char *element_of(const struct tensor *tensor, int64_t index)
{
    return (char *)tensor->data + byte_offset(&tensor->desc, index);
}

static bool is_output(const struct job *job, const struct tensor *tensor)
{
    EACH_OPERAND (o, job)
        if (o->tensor == tensor && o->role == OUTPUT)
            return true;
    return false;
}

/* Whether an output's first values count. */
static bool is_read(const struct job *job, const struct tensor *tensor)
{
    EACH_OPERAND (o, job)
        if (o->tensor == tensor && o->role != OUTPUT)
            return true;
    return job_is_set(job, "accumulate");
}

static bool keeps_gaps(const struct tensor *tensor, const struct tensor *before)
{
    const size_t width = dtype_bytes(tensor->desc.dtype);
    if (tensor->bytes == (size_t)tensor->count * width)
        return true;
    const struct tensor *copy = tensor_clone(tensor);
    for (int64_t i = 0; i < copy->count; i++)
        memcpy(element_of(copy, i), element_of(before, i), width);
    return memcmp(copy->memory, before->memory, copy->bytes) == 0;
}

const char *judge_memory(const struct job *job, const struct job *before)
{
    EACH_OPERAND (o, job) {
        const struct tensor *old = job_get(before, o->slot);
        if (!tensor_is_fenced(o->tensor))
            return fault("it writes outside %s, just before or after it", o->slot);
        if (o->role == OUTPUT && !keeps_gaps(o->tensor, old))
            return fault("it writes outside %s, in the gaps of the view", o->slot);
        if (!is_output(job, o->tensor) && memcmp(o->tensor->memory, old->memory, old->bytes) != 0)
            return fault("it changes an input: %s", o->slot);
    }
    return NULL;
}

const char *judge_output(const struct job *job, const struct job *expected, const char *slot,
                         double tolerance)
{
    const struct tensor *got = job_get(job, slot), *wanted = job_get(expected, slot);
    const opd_dtype dtype = got->desc.dtype;
    const struct gap gap = gap_between(&got->desc, got->data, &wanted->desc, wanted->data);
    if (gap_error(gap, dtype) <= tolerance)
        return NULL;
    return fault(
        "wrong values: %s%s is %.9g, and should be %.9g; the error is %.2g, and may be %.2g", slot,
        position_text(&got->desc, gap.index), element_value(dtype, element_of(got, gap.index)),
        element_value(dtype, element_of(wanted, gap.index)), gap_error(gap, dtype), tolerance);
}

/* ---- One thread's tensors, scratch and state ---- */

struct runner {
    const struct plan_test *plan_test;
    struct job job, start, result; /* The two are copies, from before a run and after the first. */
    struct job_memory memory;
    struct tensor *scratch;
    opd_state *state;
    const char *failure; /* A slot whose values have differed. */
    atomic_int *waiting;
};

enum { NAN_BYTE = 0xff, OTHER_BYTE = 0x42 };

static opd_status runner_open(struct runner *r, const struct plan_test *h, const struct job *job)
{
    *r = (struct runner){h, *job, job_clone(job), .memory = job_memory(h->context, job),
                         .scratch = tensor_aligned(opd_plan_describe(h->plan)->scratch_bytes)};
    return opd_state_create(h->plan, r->scratch->data, &r->state);
}

static opd_status run(struct runner *r, int output_byte)
{
    EACH_OPERAND (o, &r->job) {
        if (o->role != OUTPUT)
            continue;
        memcpy(o->tensor->memory, job_get(&r->start, o->slot)->memory, o->tensor->bytes);
        for (int64_t i = 0;
             output_byte != NAN_BYTE && !is_read(&r->job, o->tensor) && i < o->tensor->count; i++)
            memset(element_of(o->tensor, i), output_byte, dtype_bytes(o->tensor->desc.dtype));
    }
    const opd_status status =
        opd_plan_execute(r->plan_test->plan, r->state, r->memory.inputs, r->memory.outputs);
    return status ? status : opd_context_synchronize(r->plan_test->context);
}

static const char *run_alone(struct runner *r, int output_byte, int scratch_byte)
{
    r->plan_test->tick();
    memset(r->scratch->data, scratch_byte, r->scratch->bytes);
    if (run(r, output_byte) != OPD_OK)
        return fault("it fails: %s", opd_last_error());
    if (!tensor_is_fenced(r->scratch))
        return fault("it writes outside its scratch");
    return judge_memory(&r->job, &r->start);
}

/* The first output that is not as it was after the first run, or NULL. A state is opaque. */
static const struct operand *first_change(const struct runner *r)
{
    EACH_OPERAND (o, &r->job)
        if (o->role == OUTPUT && strcmp(o->slot, "state") != 0 &&
            memcmp(o->tensor->memory, job_get(&r->result, o->slot)->memory, o->tensor->bytes) != 0)
            return o;
    return NULL;
}

static const char *why_it_changed(const struct runner *r, const struct operand *o)
{
    const struct tensor *first = job_get(&r->result, o->slot);
    const size_t width = dtype_bytes(first->desc.dtype);
    char fills[2][sizeof(double)];
    memset(fills[0], NAN_BYTE, width);
    memset(fills[1], OTHER_BYTE, width);
    for (int64_t i = 0; i < first->count; i++)
        if (memcmp(element_of(first, i), fills[0], width) == 0 &&
            memcmp(element_of(o->tensor, i), fills[1], width) == 0)
            return fault("it leaves an output unwritten: %s%s", o->slot,
                         position_text(&first->desc, i));
    return fault(
        "%s differs between two runs: its tasks race, or it depends on what the output held, "
        "or on an earlier run",
        o->slot);
}

static const char *judge_repeats(struct runner *r)
{
    const char *found = run_alone(r, NAN_BYTE, 0);
    r->result = job_clone(&r->job);
    found = found ? found : run_alone(r, OTHER_BYTE, 0);
    if (!found && first_change(r))
        return why_it_changed(r, first_change(r));
    found = found ? found : run_alone(r, NAN_BYTE, NAN_BYTE);
    if (!found && first_change(r))
        return fault(
            "%s depends on what the workspace held: it relies on zeroed scratch, or leaves "
            "part of a converted output unwritten",
            first_change(r)->slot);
    return found;
}

static const char *judge_nans(const struct operand *o, const struct tensor *expected)
{
    for (int64_t i = 0; i < expected->count; i++)
        if (isnan(get(expected, i)) && !isnan(get(o->tensor, i)))
            return fault("wrong values: %s%s is %g, but should be NaN, as the kernel has keeps_nan",
                         o->slot, position_text(&expected->desc, i), get(o->tensor, i));
    return NULL;
}

/* The tolerance is relative, so it says nothing of a few results that happen to cancel. */
static bool is_ill_conditioned(const struct tensor *expected)
{
    const struct gap own =
        gap_between(&expected->desc, expected->data, &expected->desc, expected->data);
    return is_float(expected->desc.dtype) && own.largest < 0.25;
}

static bool has_nan(const struct job *job)
{
    EACH_OPERAND (o, job)
        for (int64_t i = 0; o->role != OUTPUT && i < o->tensor->count; i++)
            if (isnan(get(o->tensor, i)))
                return true;
    return false;
}

static bool scales_exactly(const opd_desc *desc)
{
    int exponent = 0;
    return !desc->quant_count ||
           (desc->quant_count == 1 && frexpf(*desc->scales, &exponent) == 0.5);
}

/* It only copies, or makes bytes by arithmetic that a float holds exactly. */
static bool has_one_answer(const struct job *job)
{
    if (strcmp(job->op, "reorder") != 0)
        return strcmp(job->op, "gather") == 0 || strcmp(job->op, "where") == 0 ||
               strcmp(job->op, "top_k") == 0 || strcmp(job->op, "lookup") == 0 ||
               strcmp(job->op, "dynamic_quantize") == 0 ||
               (strcmp(job->op, "resize") == 0 && !strstr(job->attrs, "linear") &&
                !strstr(job->attrs, "cubic"));
    const opd_desc *from = &job_get(job, "input")->desc, *to = &job_get(job, "output")->desc;
    if (dtype_bytes(to->dtype) == 1 && (from->dtype == OPD_F32 || dtype_bytes(from->dtype) == 1))
        return scales_exactly(from) && scales_exactly(to);
    return from->dtype == to->dtype && !from->quant_count && !to->quant_count;
}

static const char *judge_values(struct plan_test *h, const struct runner *r)
{
    const struct job expected = job_clone(&r->start);
    if (job_expect(h->context, &expected) != OPD_OK)
        return NULL;
    EACH_OPERAND (o, &r->result) {
        const struct tensor *wanted = job_get(&expected, o->slot);
        if (o->role != OUTPUT || strcmp(o->slot, "state") == 0 || is_ill_conditioned(wanted))
            continue;
        const opd_accuracy accuracy = opd_plan_describe(h->plan)->accuracy;
        const double allowed = has_one_answer(&r->job) && accuracy == OPD_ACCURACY_FULL
                                   ? 0
                                   : allowed_error(o->slot, wanted->desc.dtype, accuracy);
        const char *found = has_nan(&r->start) ? judge_nans(o, wanted) : NULL;
        found = found ? found : judge_output(&r->result, &expected, o->slot, allowed);
        h->compared = true;
        if (found)
            return found;
    }
    return NULL;
}

/* Each goes on until both have had their turns, so that they overlap all the while. */
static void *run_beside_another(void *arg)
{
    struct runner *r = arg;
    const int turns = r->plan_test->is_large ? 1 : 4, most_turns = r->plan_test->is_large ? 1 : 200;
    for (--*r->waiting; *r->waiting > 2;)
        sched_yield();
    for (int turn = 1; turn <= turns || (*r->waiting && turn < most_turns); turn++) {
        const bool ran = run(r, NAN_BYTE) == OPD_OK;
        if (!ran || first_change(r))
            r->failure = ran ? first_change(r)->slot : "the status";
        if (turn == turns)
            --*r->waiting;
    }
    return NULL;
}

/* With other values, or sharing memory with the first thread would do no harm. */
static struct job with_inputs_reversed(const struct runner *r)
{
    struct job other = job_clone(&r->start);
    EACH_OPERAND (o, &other)
        for (int64_t i = 0; o->role == INPUT && !job_get(&other, "state") && i < o->tensor->count;
             i++)
            memcpy(element_of(o->tensor, i),
                   element_of(job_get(&r->start, o->slot), o->tensor->count - 1 - i),
                   dtype_bytes(o->tensor->desc.dtype));
    return other;
}

static const char *judge_threads(struct runner *first)
{
    const struct job job = with_inputs_reversed(first);
    struct runner second;
    if (runner_open(&second, first->plan_test, &job) != OPD_OK)
        return fault("it cannot make a second state: %s", opd_last_error());
    const char *found = run_alone(&second, NAN_BYTE, NAN_BYTE);
    second.result = job_clone(&second.job);
    atomic_int waiting = 4;
    first->waiting = second.waiting = &waiting;
    pthread_t thread;
    if (!found && pthread_create(&thread, NULL, run_beside_another, &second) == 0) {
        run_beside_another(first);
        pthread_join(thread, NULL);
    }
    first->waiting = NULL;
    opd_state_destroy(second.state);
    if (first->failure || second.failure)
        return fault("%s differs when the plan runs on two threads at once",
                     first->failure ? first->failure : second.failure);
    return found;
}

const char *judge_plan(struct plan_test *plan_test)
{
    struct runner r;
    if (runner_open(&r, plan_test, plan_test->job) != OPD_OK)
        return fault("it cannot make a state: %s", opd_last_error());
    const char *found = judge_repeats(&r);
    found = found ? found : judge_values(plan_test, &r);
    found = found ? found : judge_threads(&r);
    opd_state_destroy(r.state);
    return found;
}
