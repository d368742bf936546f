/* attention: how its rows and keys are shared among tasks, and what becomes of a row whose output
 * is not finite. task.h has the method. */
#include "../../common/simd/bf16.h"
#include "../../common/simd/blocking.h"
#include "../kernels.h"
#include "axes.h"
#include "task.h"

#include <math.h>
#include <string.h>

/* A score is one running sum, which keeps to the contract up to this many terms. */
enum { DEEPEST = 8192 };

struct attention {
    int64_t group, rows; /* The heads and the rows that share a key head. */
    int64_t lanes;
    int64_t blocks;      /* Those rows go in this many blocks, each of whole vectors. */
    int64_t parts;       /* The keys go in this many parts, whose results are merged. */
    int64_t units;       /* All the blocks of all the key heads. */
    int64_t shares;      /* What parallel_for hands out. Each has some units' parts. */
    int64_t task_floats; /* Of a worker's scratch. The staged keys follow. */
};

static const struct task_kernels *kernels_of(const opd_call *call)
{
    return ISA_PICK(task_kernels, call->setup->backend->isa);
}

/* ---- Planning ---- */

static bool is_paired(const opd_setup *setup)
{
    return setup->kernel->accuracy == OPD_ACCURACY_RELAXED;
}

/* Staging the keys and the queries has to be repaid. */
static opd_status weigh_pairing(opd_setup *setup)
{
    enum { LEAST_ROWS = 192, LEAST_KEYS = 384, LEAST_DEPTH = 32, MOST_STAGED = 1 << 20 };
    const opd_attention_params *p = setup->params;
    if (!setup->backend->options[OPTION_WINOGRAD]->ints[0])
        return setup->host->fail(OPD_DECLINED, "the ini file has winograd = false");
    if (p->past || !p->depth || p->depth > MOST_PAIRED_DEPTH ||
        p->keys > MOST_STAGED / round_up(p->depth, LINE_FLOATS))
        return setup->host->fail(
            OPD_DECLINED,
            "takes no past, and only heads of up to 256 channels whose keys fit 4 MB");
    const int64_t rows = p->heads / p->key_heads * p->queries;
    const bool pays =
        adders_of(setup->backend).gain > 1 && p->keys >= LEAST_KEYS && p->depth >= LEAST_DEPTH &&
        min64(rows, p->batch * p->heads * p->queries / setup->backend->threads) >= LEAST_ROWS &&
        p->before >= LEAST_KEYS;
    setup->cost += pays ? -0.5 : 0.5;
    return OPD_OK;
}

static opd_status query(opd_setup *setup)
{
    const opd_attention_params *p = setup->params;
    if (max64(p->depth, p->value_depth) > DEEPEST)
        return setup->host->fail(OPD_DECLINED, "takes heads of up to 8,192 channels");
    for (int slot = 0; slot < setup->input_count; slot++)
        settle_last_axis(setup->inputs[slot],
                         slot == OPD_ATTENTION_MASK || slot == OPD_ATTENTION_BIAS);
    settle_last_axis(setup->outputs[0], false);
    /* Few rows and very short sums do not repay rounding to bf16. */
    format_weigh(setup, format_for(setup->backend, IN_BF16));
    setup->cost = 1 + (rounds_to_bf16(setup) != (p->heads / p->key_heads * p->queries > FEW_ROWS &&
                                                 min64(p->past + p->keys, p->depth) >= 16));
    return is_paired(setup) ? weigh_pairing(setup) : OPD_OK;
}

/* Returns how many floats the buffers take. With NULL, it only counts them. */
static int64_t lay_out(struct task *t, float *scratch)
{
    t->depth_pitch = odd_lines(t->p->depth);
    t->value_pitch = odd_lines(t->p->value_depth);
    float **const buffers[] = {&t->sums, &t->queries, &t->turned, &t->scores, &t->terms, &t->copy};
    const int64_t sizes[] = {MOST_ROWS * t->value_pitch,
                             MOST_ROWS * t->depth_pitch,
                             max64(t->p->depth, LINE_FLOATS) * ROW_PITCH,
                             (int64_t)MOST_KEYS * ROW_PITCH,
                             (int64_t)MOST_ROWS * KEY_PITCH,
                             MOST_ROWS * max64(t->depth_pitch, t->value_pitch)};
    int64_t floats = 0;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; floats += sizes[i++])
        *buffers[i] = scratch ? scratch + floats : NULL;
    return floats;
}

/* What a part leaves for each row: its largest score, its total, and its output. */
enum { PART_LARGEST, PART_TOTAL, PART_OUTPUT };

static opd_status prepare(opd_setup *setup)
{
    enum { LEAST_PART = 128, BALANCED = 4 }; /* In keys, and in tasks for each thread. */
    const opd_attention_params *p = setup->params;
    struct attention *a = setup->data = setup->host->plan_allocate(setup, sizeof *a);
    if (!a)
        return OPD_OUT_OF_MEMORY;
    a->group = p->heads / p->key_heads;
    a->rows = a->group * p->queries;
    a->lanes = a->rows > FEW_ROWS ? blocking_of(setup->backend).lanes : FEW_ROWS;
    const int64_t matrices = p->batch * p->key_heads, keys = p->past + p->keys;
    /* Reading the keys and values takes about as long as four rows' products do. */
    const int64_t threads = useful_threads((double)matrices * (double)(a->rows + 4) * (double)keys *
                                               (double)(p->depth + p->value_depth),
                                           setup->backend->threads);
    /* Each block rounds all the keys and values for itself, so in bf16 they are larger. */
    a->blocks = ceil_div(a->rows, rounds_to_bf16(setup) ? MOST_ROWS : MOST_ROWS / 2);
    if (matrices * a->blocks < BALANCED * threads)
        a->blocks = min64(round_up(a->blocks, threads / gcd(matrices, threads)),
                          ceil_div(a->rows, a->lanes));
    a->units = matrices * a->blocks;
    a->parts = a->units < BALANCED * threads && !is_paired(setup)
                   ? clamp64(keys / LEAST_PART, 1, threads / gcd(a->units, threads))
                   : 1;
    a->shares = min64(a->units * a->parts, threads < setup->backend->threads ? threads : INT64_MAX);
    struct task t;
    t.p = p;
    a->task_floats = lay_out(&t, NULL);
    int64_t floats = a->task_floats;
    if (is_paired(setup)) {
        enum { UNITS_PER_STAGING = 24 };
        a->shares = min64(a->shares, round_up(ceil_div(a->units, UNITS_PER_STAGING), threads));
        floats += paired_scores_open(&(struct paired_scores){0}, setup, MOST_ROWS, NULL);
    }
    setup->tasks = a->shares;
    setup->worker_scratch_bytes = (size_t)floats * sizeof(float);
    if (a->parts > 1)
        setup->scratch_bytes =
            (size_t)(matrices * a->rows * a->parts * (PART_OUTPUT + p->value_depth)) *
            sizeof(float);
    static const char details[][32] = {"few queries", "queries across the lanes"};
    memcpy(setup->detail, details[a->rows > FEW_ROWS], sizeof *details);
    return OPD_OK;
}

/* ---- A task's rows ---- */

static struct matrix matrix_in(const opd_call *call, int slot, int64_t batch, int64_t head)
{
    const opd_desc *desc = call->setup->inputs[slot];
    if (!desc || !call->inputs[slot])
        return (struct matrix){0};
    return (struct matrix){(const float *)call->inputs[slot] + batch * step_of(desc, 0) +
                               head * step_of(desc, 1),
                           step_of(desc, 2)};
}

/* The rows of one batch's tensor, by head and query. */
struct grid {
    char *at;
    ptrdiff_t head, query; /* In bytes. */
};

static struct grid grid_of(const opd_desc *desc, const void *memory, int64_t batch, int head_axis)
{
    if (!desc || !memory)
        return (struct grid){0};
    const int64_t bytes = opd_element_bytes(desc->dtype);
    return (struct grid){(char *)memory + batch * step_of(desc, 0) * bytes,
                         step_of(desc, head_axis) * bytes, step_of(desc, 3 - head_axis) * bytes};
}

static void *row_in(struct grid grid, int64_t head, int64_t query)
{
    return grid.at ? grid.at + head * grid.head + query * grid.query : NULL;
}

static void list_rows(struct task *t, const opd_call *call, int64_t batch, int64_t key_head,
                      struct range rows)
{
    const opd_attention_params *p = t->p;
    const int64_t group = ((const struct attention *)call->data)->group, keys = p->past + p->keys;
    opd_desc *const *descs = call->setup->inputs;
    const void *const *in = call->inputs;
    const struct grid queries =
                          grid_of(descs[OPD_ATTENTION_QUERY], in[OPD_ATTENTION_QUERY], batch, 1),
                      bias = grid_of(descs[OPD_ATTENTION_BIAS], in[OPD_ATTENTION_BIAS], batch, 1),
                      mask = grid_of(descs[OPD_ATTENTION_MASK], in[OPD_ATTENTION_MASK], batch, 1),
                      out = grid_of(call->setup->outputs[0], call->outputs[0], batch, p->head_axis);
    t->count = (int)range_size(rows);
    for (int64_t r = 0, query = rows.begin / group, member = rows.begin % group; r < t->count;
         r++) {
        const int64_t head = key_head * group + member, position = p->past + query;
        t->rows[r] = (struct row){row_in(queries, head, query), row_in(bias, head, query),
                                  row_in(mask, head, query), row_in(out, head, query),
                                  .window = {clamp64(position - p->before, 0, keys),
                                             min64(position + p->after + 1, keys)}};
        member = member + 1 < group ? member + 1 : 0;
        query += !member;
    }
}

/* Returns the number of its first row, among those of all the key heads. */
static int64_t open_task(struct task *t, const opd_call *call, int64_t unit, void *scratch)
{
    const opd_setup *setup = call->setup;
    const struct attention *a = call->data;
    const opd_attention_params *p = t->p = call->params;
    const struct range vectors =
        split_evenly(ceil_div(a->rows, a->lanes), a->blocks, take_digit(&unit, a->blocks));
    const struct range rows = {vectors.begin * a->lanes, min64(vectors.end * a->lanes, a->rows)};
    const int64_t batch = unit / p->key_heads, head = unit % p->key_heads;
    t->past = (struct keys){{0, p->past},
                            matrix_in(call, OPD_ATTENTION_PAST_KEY, batch, head),
                            matrix_in(call, OPD_ATTENTION_PAST_VALUE, batch, head)};
    t->recent = (struct keys){{p->past, p->past + p->keys},
                              matrix_in(call, OPD_ATTENTION_KEY, batch, head),
                              matrix_in(call, OPD_ATTENTION_VALUE, batch, head)};
    const opd_desc *mask = setup->inputs[OPD_ATTENTION_MASK];
    t->bias_step = step_of(setup->inputs[OPD_ATTENTION_BIAS], 3);
    t->mask_step = step_of(mask, 3);
    t->mask_is_bool = mask && mask->dtype == OPD_BOOL;
    t->mask_replaces = setup->features & OPD_FEATURE_FILL;
    t->fill = (float)p->fill;
    const struct format *format =
        format_for(setup->backend, rounds_to_bf16(setup) ? IN_BF16 : IN_F32);
    t->bf16 = is_rounded(format) ? format : NULL;
    t->multiplier = format->blocks;
    t->paired = NULL;
    lay_out(t, scratch);
    list_rows(t, call, batch, head, rows);
    return unit * a->rows + rows.begin;
}

/* ---- Its outputs ---- */

/* For a task's one row: 0 times each value in its window. */
static void weigh_by_zeros(const struct task *t)
{
    float *output = t->rows[0].output;
    for (struct range left = t->rows[0].window; left.begin < left.end;) {
        const struct keys block = first_block(t, left, MOST_KEYS);
        for (int64_t key = 0; key < range_size(block.range); key++)
            for (int64_t c = 0; c < t->p->value_depth; c++)
                output[c] += 0 * block.values.at[key * block.values.pitch + c];
        left.begin = block.range.end;
    }
}

/* A row goes again by itself, since what spoiled it may lie only in another row's window, or be an
 * overflow of sums that were not yet divided. */
static void settle_row(struct task *t, const struct task_kernels *kernels)
{
    const opd_attention_params *p = t->p;
    const bool is_zero =
        !t->recent.range.end || (p->zero_rows == OPD_ZERO_BLIND_ROWS && kernels->is_blind(t));
    if (!is_zero) {
        kernels->attend_few(t, t->rows[0].window);
        kernels->store(t, &(int){0});
    }
    if (is_zero || (p->zero_rows == OPD_ZERO_NAN_ROWS && isnan(t->total[0])))
        memset(t->rows[0].output, 0, (size_t)p->value_depth * sizeof(float));
    if (!is_zero && p->zero_rows == OPD_ZERO_NAN_ROWS && isnan(t->total[0]))
        weigh_by_zeros(t);
}

static void finish(struct task *t, const struct task_kernels *kernels)
{
    int unsettled[MOST_ROWS];
    for (int i = 0, count = kernels->store(t, unsettled); i < count; i++) {
        t->rows[0] = t->rows[unsettled[i]];
        t->count = 1;
        settle_row(t, kernels);
    }
}

static float *part_of(const opd_call *call, int64_t row, int64_t part)
{
    const int64_t floats = PART_OUTPUT + ((const opd_attention_params *)call->params)->value_depth;
    return (float *)call->scratch +
           (row * ((const struct attention *)call->data)->parts + part) * floats;
}

static void run_share(const void *arg, int64_t share, void *scratch)
{
    const opd_call *call = arg;
    const struct attention *a = call->data;
    const struct task_kernels *kernels = kernels_of(call);
    const struct range own = split_evenly(a->units * a->parts, a->shares, share);
    struct task t;
    struct paired_scores paired;
    if (is_paired(call->setup))
        paired_scores_open(&paired, call->setup, MOST_ROWS, (float *)scratch + a->task_floats);
    for (int64_t i = own.begin; i < own.end; i++) {
        const int64_t first = open_task(&t, call, i / a->parts, scratch);
        if (is_paired(call->setup) && t.count > FEW_ROWS)
            paired_scores_stage(t.paired = &paired, t.recent.keys, t.p->keys);
        const struct range all = {t.rows[0].window.begin, t.rows[t.count - 1].window.end};
        const struct range part = split_evenly(range_size(all), a->parts, i % a->parts);
        (t.count > FEW_ROWS ? kernels->attend_many : kernels->attend_few)(
            &t, (struct range){all.begin + part.begin, all.begin + part.end});
        if (a->parts == 1)
            finish(&t, kernels);
        for (int r = 0; a->parts > 1 && r < t.count; r++) {
            float *result = part_of(call, first + r, i % a->parts);
            result[PART_LARGEST] = t.largest[r];
            result[PART_TOTAL] = t.total[r];
            for (int64_t c = 0; c < t.p->value_depth; c++)
                result[PART_OUTPUT + c] = t.sums[r * t.value_pitch + c] * t.share[r];
        }
    }
}

static void merge_row(struct task *t, const opd_call *call, int r, int64_t row)
{
    const int64_t parts = ((const struct attention *)call->data)->parts;
    float *restrict sums =
        memset(t->sums + r * t->value_pitch, 0, (size_t)t->value_pitch * sizeof(float));
    float largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < parts; i++)
        largest = fmaxf(largest, part_of(call, row, i)[PART_LARGEST]);
    for (int64_t i = 0; i < parts; i++) {
        const float *restrict part = part_of(call, row, i);
        const float weight = part[PART_TOTAL] * expf(part[PART_LARGEST] - largest);
        for (int64_t c = 0; c < t->p->value_depth; c++)
            sums[c] += weight * part[PART_OUTPUT + c];
        total += weight;
    }
    t->total[r] = total;
    t->share[r] = total == 0 ? 0 : 1 / total;
}

/* It is too little work to share. */
static void merge_parts(const void *arg, int64_t index, void *scratch)
{
    (void)index;
    const opd_call *call = arg;
    struct task t;
    for (int64_t unit = 0; unit < ((const struct attention *)call->data)->units; unit++) {
        const int64_t first = open_task(&t, call, unit, scratch);
        for (int r = 0; r < t.count; r++)
            merge_row(&t, call, r, first + r);
        finish(&t, kernels_of(call));
    }
}

static opd_status execute(const opd_call *call)
{
    const struct attention *a = call->data;
    call->host->parallel_for(call, a->shares, run_share, call);
    if (a->parts > 1)
        call->host->parallel_for(call, 1, merge_parts, call);
    return OPD_OK;
}

#define ATTENTION                                                                                 \
    .size = sizeof(opd_kernel), .op = "attention", .layout = OPD_STRIDED,                         \
    .features = OPD_FEATURE_ANY_ATTENTION, .keeps_nan = true, .query = query, .prepare = prepare, \
    .execute = execute

const opd_kernel attention_kernel = {ATTENTION, .name = "blocks"};
const opd_kernel paired_attention_kernel = {ATTENTION, .name = "paired_blocks",
                                            .accuracy = OPD_ACCURACY_RELAXED};
const opd_kernel bf16_attention_kernel = {ATTENTION, .name = "bf16_blocks",
                                          .accuracy = OPD_ACCURACY_BF16};
