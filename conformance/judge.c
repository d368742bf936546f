#include "judge.h"

#include "text.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>

const char *position_text(const opd_desc *desc, int64_t index)
{
    const char *text = "";
    for (int i = desc->rank - 1; i >= 0; index /= desc->dims[i--])
        text = keep_text("[%ld]%s", (long)(index % desc->dims[i]), text);
    return text;
}

/* Whether the tensor is among the job's outputs, or else among its inputs. It may be in both. */
static bool has_role(const struct job *job, const struct tensor *tensor, bool is_output)
{
    EACH_OPERAND (o, job)
        if (o->tensor == tensor && (o->role == OUTPUT) == is_output)
            return true;
    return false;
}

static bool keeps_gaps(const struct tensor *tensor, const struct tensor *before)
{
    if (tensor->bytes == (size_t)opd_bytes_for(tensor->desc.dtype, tensor->count))
        return true;
    struct tensor *copy = tensor_clone(tensor);
    for (int64_t i = 0; i < copy->count; i++)
        put_bits(copy, i, get_bits(before, i));
    return memcmp(copy->memory, before->memory, copy->bytes) == 0;
}

const char *judge_memory(const struct job *job, const struct job *before)
{
    EACH_OPERAND (o, job) {
        const struct tensor *old = job_get(before, o->slot);
        if (!tensor_is_fenced(o->tensor))
            return keep_text("it writes outside %s, just before or after it", o->slot);
        if (o->role == OUTPUT && !keeps_gaps(o->tensor, old))
            return keep_text("it writes outside %s, in the gaps of the view", o->slot);
        if (!has_role(job, o->tensor, true) &&
            memcmp(o->tensor->memory, old->memory, old->bytes) != 0)
            return keep_text("it changes an input: %s", o->slot);
    }
    return NULL;
}

const char *judge_output(const struct job *job, const struct job *expected, const char *slot,
                         double tolerance, double least_scale)
{
    const struct tensor *got = job_get(job, slot), *wanted = job_get(expected, slot);
    const opd_dtype dtype = got->desc.dtype;
    struct gap gap = gap_between(&got->desc, got->data, &wanted->desc, wanted->data);
    gap.largest = fmax(gap.largest, least_scale);
    if (gap_error(gap, dtype) <= tolerance)
        return NULL;
    if (isnan(get_real(wanted, gap.index)))
        return keep_text("wrong values: %s%s is %g, but should be NaN", slot,
                         position_text(&got->desc, gap.index), get_real(got, gap.index));
    return keep_text(
        "wrong values: %s%s is %.9g, and should be %.9g; the error is %.2g, and may be %.2g", slot,
        position_text(&got->desc, gap.index), get_real(got, gap.index), get_real(wanted, gap.index),
        gap_error(gap, dtype), tolerance);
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

/* The bits of an element whose memory is full of that byte. */
static uint64_t filled_with(const struct tensor *tensor, int byte)
{
    _Alignas(uint64_t) char memory[sizeof(uint64_t)];
    return load_bits(tensor->desc.dtype, memset(memory, byte, sizeof memory), 0);
}

/* What a standard operator saves for its gradient is opaque, and may differ between kernels. */
static bool is_result(const struct job *job, const struct operand *o)
{
    return o->role == OUTPUT && !(job_is_standard(job) && strcmp(o->slot, "state") == 0);
}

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
        struct tensor output = in_memory_order(o->tensor);
        if (output_byte != NAN_BYTE && !has_role(&r->job, o->tensor, false) &&
            !job_is_set(&r->job, "accumulate"))
            for (int64_t i = 0; i < output.count; i++)
                put_bits(&output, i, filled_with(&output, output_byte));
    }
    OPD_TRY(opd_plan_execute(r->plan_test->plan, r->state, r->memory.inputs, r->memory.outputs));
    OPD_TRY(opd_context_synchronize(r->plan_test->context));
    return job_trim(r->plan_test->context, &r->job);
}

static const char *run_alone(struct runner *r, int output_byte, int scratch_byte)
{
    r->plan_test->tick();
    memset(r->scratch->data, scratch_byte, r->scratch->bytes);
    if (run(r, output_byte) != OPD_OK)
        return keep_text("it fails: %s", opd_last_error());
    if (!tensor_is_fenced(r->scratch))
        return "it writes outside its scratch";
    return judge_memory(&r->job, &r->start);
}

/* The first output that is not as it was after the first run, or NULL. */
static const struct operand *first_change(const struct runner *r)
{
    EACH_OPERAND (o, &r->job)
        if (is_result(&r->job, o) &&
            memcmp(o->tensor->memory, job_get(&r->result, o->slot)->memory, o->tensor->bytes) != 0)
            return o;
    return NULL;
}

static const char *why_it_changed(const struct runner *r, const struct operand *o)
{
    const struct tensor *first = job_get(&r->result, o->slot);
    for (int64_t i = 0; i < first->count; i++)
        if (get_bits(first, i) == filled_with(first, NAN_BYTE) &&
            get_bits(o->tensor, i) == filled_with(first, OTHER_BYTE))
            return keep_text("it leaves an output unwritten: %s%s", o->slot,
                             position_text(&first->desc, i));
    return keep_text(
        "%s differs between two runs: its tasks race, or it depends on what the output held, "
        "or on an earlier run",
        o->slot);
}

/* Gives a job other values, and a second call gives it its own again. The inputs of a gradient must
 * stay as they are if they come with a saved state. */
static void reverse_inputs(const struct job *job)
{
    const bool has_state = job_is_standard(job) && job_get(job, "state");
    EACH_OPERAND (o, job) {
        if (o->role != INPUT || o->tensor->keeps_order || has_state)
            continue;
        struct tensor values = in_memory_order(o->tensor);
        for (int64_t i = 0, j = values.count - 1; i < j; i++, j--) {
            const uint64_t bits = get_bits(&values, i);
            put_bits(&values, i, get_bits(&values, j));
            put_bits(&values, j, bits);
        }
    }
}

static const char *run_on_other_inputs(struct runner *r)
{
    reverse_inputs(&r->job);
    reverse_inputs(&r->start);
    const char *found = run_alone(r, NAN_BYTE, 0);
    reverse_inputs(&r->job);
    reverse_inputs(&r->start);
    return found;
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
        return keep_text(
            "%s depends on what the workspace held: it relies on zeroed scratch, or leaves "
            "part of a converted output unwritten",
            first_change(r)->slot);
    return found;
}

/* Such results may be far smaller than their terms, so their error is taken as a share of 1. */
static bool may_have_cancelled(const struct plan_test *h, const struct tensor *expected)
{
    const struct tensor values = in_memory_order(expected);
    for (int64_t i = 0; i < values.count; i++)
        if (isfinite(get_real(&values, i)) && fabs(get_real(&values, i)) >= 0.25)
            return false;
    return opd_is_float(values.desc.dtype) && values.count <= h->most_that_cancel;
}

static bool reads_floats(const struct job *job)
{
    EACH_OPERAND (o, job)
        if (o->role != OUTPUT && opd_is_float(o->tensor->desc.dtype))
            return true;
    return false;
}

static bool scales_exactly(const opd_desc *desc)
{
    int exponent = 0;
    return !desc->quant_count ||
           (desc->quant_count == 1 && frexpf(*desc->scales, &exponent) == 0.5);
}

/* It only copies, or makes integers by arithmetic that rounds nothing. */
static bool has_one_answer(const struct job *job, const opd_desc *to)
{
    if (!job_is_standard(job))
        return !opd_is_float(to->dtype) && !to->quant_count && !reads_floats(job);
    if (strcmp(job->op, "resize") == 0)
        return job_value(job, "sampling") &&
               !is_among(job_value(job, "sampling"), " linear cubic ");
    if (strcmp(job->op, "reorder") != 0)
        return is_among(job->op, " gather where top_k lookup dynamic_quantize ");
    const opd_desc *from = &job_get(job, "input")->desc;
    if (opd_element_bytes(to->dtype) == 1 &&
        (from->dtype == OPD_F32 || opd_element_bytes(from->dtype) == 1))
        return scales_exactly(from) && scales_exactly(to);
    return from->dtype == to->dtype && !from->quant_count && !to->quant_count;
}

static const char *judge_values(struct plan_test *h, const struct runner *r)
{
    EACH_OPERAND (o, &r->result) {
        const struct tensor *wanted = job_get(h->expected, o->slot);
        if (!is_result(&r->job, o))
            continue;
        const bool is_small = may_have_cancelled(h, wanted);
        const opd_accuracy accuracy = opd_plan_describe(h->plan)->accuracy;
        const double allowed =
            has_one_answer(&r->job, &wanted->desc) && accuracy == OPD_ACCURACY_FULL
                ? 0
                : allowed_error(o->slot, wanted->desc.dtype, accuracy);
        const char *found =
            judge_output(&r->result, h->expected, o->slot, allowed, is_small ? 1 : 0);
        h->compared |= !is_small;
        if (found)
            return found;
    }
    return NULL;
}

/* Each of two threads goes on until both have had their turns, so that they overlap throughout.
 * `waiting` counts down from 4: once as each starts, and once as each has had its turns. */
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

/* The second thread needs other values, or memory that it shares with the first would do no harm.
 */
static const char *judge_threads(struct runner *first)
{
    const struct job job = job_clone(&first->start);
    reverse_inputs(&job);
    struct runner second;
    if (runner_open(&second, first->plan_test, &job) != OPD_OK)
        return keep_text("it cannot make a second state: %s", opd_last_error());
    const char *found = run_alone(&second, NAN_BYTE, NAN_BYTE);
    second.result = job_clone(&second.job);
    atomic_int waiting = 4;
    first->waiting = second.waiting = &waiting;
    pthread_t thread;
    if (!found && pthread_create(&thread, NULL, run_beside_another, &second) != 0)
        found = "it cannot be run on two threads, since the system refuses a thread";
    if (!found) {
        run_beside_another(first);
        pthread_join(thread, NULL);
    }
    first->waiting = NULL;
    opd_state_destroy(second.state);
    if (first->failure || second.failure)
        return keep_text("%s differs when the plan runs on two threads at once",
                         first->failure ? first->failure : second.failure);
    return found;
}

const char *judge_plan(struct plan_test *plan_test)
{
    struct runner r;
    if (runner_open(&r, plan_test, plan_test->job) != OPD_OK)
        return keep_text("it cannot make a state: %s", opd_last_error());
    const char *found = plan_test->starts_on_other_inputs ? run_on_other_inputs(&r) : NULL;
    found = found ? found : judge_repeats(&r);
    found = found || !plan_test->expected ? found : judge_values(plan_test, &r);
    found = found ? found : judge_threads(&r);
    opd_state_destroy(r.state);
    return found;
}
