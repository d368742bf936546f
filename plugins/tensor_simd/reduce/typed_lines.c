/* reduce and cumsum, for the types and the function that f32's own kernels leave. Totals are
 * doubles, or integers that wrap. */
#include "lines.h"

#include <math.h>

enum { MOST_SIDE_BY_SIDE = 64 };

struct job {
    const opd_call *call;
    struct line_job lines;
    opd_reduction function;
    bool reduces; /* Or else it keeps every running total. */
};

union total {
    double real;
    int64_t integer;
};

SPECIALIZED union total load(const void *in, int64_t at, opd_dtype dtype)
{
    if (dtype == OPD_F32 || dtype == OPD_F64)
        return (union total){.real = dtype == OPD_F64 ? ((const double *)in)[at]
                                                      : ((const float *)in)[at]};
    return (union total){.integer = dtype == OPD_S64   ? ((const int64_t *)in)[at]
                                    : dtype == OPD_S32 ? ((const int32_t *)in)[at]
                                    : dtype == OPD_U32 ? (int64_t)((const uint32_t *)in)[at]
                                    : dtype == OPD_S16 ? ((const int16_t *)in)[at]
                                    : dtype == OPD_U16 ? ((const uint16_t *)in)[at]
                                    : dtype == OPD_S8  ? ((const int8_t *)in)[at]
                                                       : ((const uint8_t *)in)[at]};
}

SPECIALIZED void store(void *out, int64_t at, union total total, opd_dtype dtype)
{
    if (dtype == OPD_F32)
        ((float *)out)[at] = (float)total.real;
    else if (dtype == OPD_F64)
        ((double *)out)[at] = total.real;
    else if (dtype == OPD_S64)
        ((int64_t *)out)[at] = total.integer;
    else if (dtype == OPD_S32 || dtype == OPD_U32)
        ((uint32_t *)out)[at] = (uint32_t)total.integer;
    else if (dtype == OPD_S16 || dtype == OPD_U16)
        ((uint16_t *)out)[at] = (uint16_t)total.integer;
    else
        ((uint8_t *)out)[at] = (uint8_t)total.integer;
}

SPECIALIZED double with_real(double total, double x, opd_reduction function)
{
    if (function == OPD_LARGEST || function == OPD_SMALLEST)
        return isnan(x) || (function == OPD_LARGEST ? x > total : x < total) ? x : total;
    return function == OPD_PRODUCT ? total * x : total + (function == OPD_SUM ? x : x * x);
}

SPECIALIZED int64_t with_integer(int64_t total, int64_t x, opd_reduction function)
{
    const uint64_t a = (uint64_t)total, b = (uint64_t)x;
    if (function == OPD_LARGEST || function == OPD_SMALLEST)
        return function == OPD_LARGEST ? max64(total, x) : min64(total, x);
    return (int64_t)(function == OPD_PRODUCT ? a * b : a + (function == OPD_SUM ? b : b * b));
}

/* Runs `count` lines that lie side by side, from element `from` of the input. */
SPECIALIZED void run_lines(const struct job *job, int64_t from, int64_t to, int64_t count,
                           bool reals)
{
    static const union total real_starts[] = {{-0.0}, {0}, {1}, {-INFINITY}, {INFINITY}};
    static const int64_t integer_starts[] = {0, 0, 1, INT64_MIN, INT64_MAX};
    const opd_dtype dtype = job->call->setup->key->dtype;
    const opd_reduction function = job->function;
    const struct line_job lines = job->lines;
    const bool reduces = job->reduces;
    const void *in = job->call->inputs[0];
    void *out = job->call->outputs[0];
    union total totals[MOST_SIDE_BY_SIDE];
    for (int64_t line = 0; line < count; line++)
        totals[line] =
            reals ? real_starts[function] : (union total){.integer = integer_starts[function]};
    for (int64_t i = 0; i < lines.length; i++, from += lines.inner)
        for (int64_t line = 0; line < count; line++) {
            const union total x = load(in, from + line, dtype);
            if (reals)
                totals[line].real = with_real(totals[line].real, x.real, function);
            else
                totals[line].integer = with_integer(totals[line].integer, x.integer, function);
            if (!reduces)
                store(out, from + line, totals[line], dtype);
        }
    for (int64_t line = 0; reduces && line < count; line++)
        store(out, to + line, totals[line], dtype);
}

SPECIALIZED void run_block(const struct job *job, int64_t task, bool reals)
{
    const struct line_job *lines = &job->lines;
    const struct line_task t = line_task(lines, task);
    if (lines->inner == 1)
        for (int64_t line = t.lines.begin; line < t.lines.end; line++)
            run_lines(job, line * lines->length, line, 1, reals);
    else
        run_lines(job, line_start(lines, t.slice, t.lines.begin, lines->length),
                  line_start(lines, t.slice, t.lines.begin, 1), range_size(t.lines), reals);
}

static void run_task(const void *arg, int64_t task, void *scratch)
{
    (void)scratch;
    const struct job *job = arg;
    if (opd_is_float(job->call->setup->key->dtype))
        run_block(job, task, true);
    else
        run_block(job, task, false);
}

static opd_status run(const opd_call *call, const opd_line_params *p, opd_reduction function,
                      bool reduces)
{
    struct job job = {call, lines_in_memory(call->setup, p), function, reduces};
    job.lines.block =
        job.lines.inner > 1 ? MOST_SIDE_BY_SIDE : ceil_div(TASK_ELEMENTS, job.lines.length);
    call->host->parallel_for(call, line_tasks(&job.lines), run_task, &job);
    return OPD_OK;
}

static opd_status query_reduce(opd_setup *setup)
{
    const opd_reduce_params *p = setup->params;
    if (setup->key->dtype == OPD_F32 && p->function != OPD_PRODUCT)
        return setup->host->fail(OPD_DECLINED, "of f32, it takes only the product");
    lines_settle_layouts(setup, p->lines);
    return OPD_OK;
}

static opd_status execute_reduce(const opd_call *call)
{
    const opd_reduce_params *p = call->params;
    return run(call, p->lines, p->function, true);
}

static opd_status query_cumsum(opd_setup *setup)
{
    if (setup->key->dtype == OPD_F32 && !setup->features)
        return setup->host->fail(OPD_DECLINED, "of f32, it takes only the product");
    return lines_query(setup);
}

static opd_status execute_cumsum(const opd_call *call)
{
    return run(call, call->params, call->setup->features ? OPD_PRODUCT : OPD_SUM, false);
}

const opd_kernel typed_lines_list[] = {
    VECTOR_KERNEL("reduce", "any_type", .dtypes = INTEGERS | REALS, .query = query_reduce,
                  .features = OPD_FEATURE_FUNCTIONS_TO(OPD_SMALLEST), .execute = execute_reduce),
    VECTOR_KERNEL("cumsum", "any_type", .dtypes = INTEGERS | REALS, .features = OPD_FEATURE_PRODUCT,
                  .query = query_cumsum, .execute = execute_cumsum),
    {0}};
