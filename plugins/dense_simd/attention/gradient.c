/* attention_grad: a task is one key head of one batch. gradient.h has the method. */
#include "gradient.h"

#include "../../common/loops/shorts.h"
#include "../kernels.h"
#include "axes.h"

/* A query's gradient is one running sum over the keys, and each thread keeps five copies of a
 * head's keys or values. */
enum { MOST_GRADIENT_KEYS = 1 << 14, MOST_STAGED = 1 << 20 };

static const struct format *format_of(const opd_setup *setup)
{
    return format_for(setup->backend, rounds_to_bf16(setup) ? IN_BF16 : IN_F32);
}

static opd_status query(opd_setup *setup)
{
    const opd_attention_params *p = setup->params;
    const int64_t least = min64(p->keys, min64(p->depth, p->value_depth));
    if (!least || p->keys > MOST_GRADIENT_KEYS ||
        max64(p->depth, p->value_depth) > MOST_STAGED / max64(p->keys, 256))
        return setup->host->fail(OPD_DECLINED,
                                 "takes 1 to 16,384 keys, if a head's take up to 4 MB");

    keep_bf16_together(setup, 7 | 1 << OPD_ATTENTION_OUTPUT_GRAD, 7);
    for (int i = 0; i < setup->input_count + setup->output_count; i++)
        settle_last_axis(i < setup->input_count ? setup->inputs[i]
                                                : setup->outputs[i - setup->input_count],
                         i == OPD_ATTENTION_MASK);
    /* Few rows and very short sums do not repay rounding to bf16. */
    format_weigh(setup, format_for(setup->backend, IN_BF16));
    setup->cost = 1 + (rounds_to_bf16(setup) != (min64(least, p->queries) >= 32));
    return OPD_OK;
}

/* Returns how many floats the buffers take. With NULL, it only counts them. */
static int64_t lay_out(struct gradient_task *t, const opd_setup *setup, float *scratch)
{
    const opd_attention_params *p = setup->params;
    *t = (struct gradient_task){
        p,
        format_of(setup),
        is_bf16(setup->outputs[0]),
        odd_lines(p->keys),
        .keys = {.depth = p->depth, .pitch = odd_lines(p->depth)},
        .values = {.depth = p->value_depth, .pitch = odd_lines(p->value_depth)}};
    /* Each has room for whole tiles of rows. */
    const int64_t keys = round_up(p->depth, GRADIENT_ROWS) * t->key_pitch,
                  values = round_up(p->value_depth, GRADIENT_ROWS) * t->key_pitch;
    const int64_t rows =
        GRADIENT_ROWS * max64(max64(t->keys.pitch, t->values.pitch), odd_lines(GRADIENT_ROWS));
    const int64_t scores = GRADIENT_ROWS * t->key_pitch;
    const struct {
        float **start;
        int64_t floats;
    } buffers[] = {{&t->keys.turned, keys},
                   {&t->keys.grads, keys},
                   {&t->keys.rows, rows},
                   {&t->keys.scores, scores},
                   {&t->values.turned, values},
                   {&t->values.grads, values},
                   {&t->values.rows, rows},
                   {&t->values.scores, scores},
                   {&t->plain_keys, round_up(p->keys, GRADIENT_ROWS) * t->keys.pitch},
                   {&t->left, rows},
                   {&t->right, scores},
                   {&t->result, rows}};
    int64_t floats = 0;
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; floats += buffers[i++].floats)
        *buffers[i].start = scratch ? scratch + floats : NULL;
    return floats;
}

static opd_status prepare(opd_setup *setup)
{
    const opd_attention_params *p = setup->params;
    setup->tasks = p->batch * p->key_heads;
    setup->worker_scratch_bytes =
        (size_t)lay_out(&(struct gradient_task){0}, setup, NULL) * sizeof(float);
    return OPD_OK;
}

/* From that batch, head and row on. */
static struct stored_rows rows_at(const opd_desc *desc, const void *memory, const int64_t place[3])
{
    if (!desc)
        return (struct stored_rows){0};
    int64_t offset = 0;
    for (int axis = 0; axis < 3; axis++)
        offset += place[axis] * step_of(desc, axis);
    return (struct stored_rows){(char *)memory + offset * opd_element_bytes(desc->dtype),
                                step_of(desc, 2)};
}

static struct stored_rows input_rows(const opd_call *call, int slot, const int64_t place[3])
{
    return rows_at(call->setup->inputs[slot], call->inputs[slot], place);
}

static struct stored_rows grad_rows(const opd_call *call, int slot, const int64_t place[3])
{
    return rows_at(call->setup->outputs[slot], call->outputs[slot], place);
}

static void run_head(const void *arg, int64_t task, void *scratch)
{
    const opd_call *call = arg;
    const opd_attention_params *p = call->params;
    const opd_desc *mask = call->setup->inputs[OPD_ATTENTION_MASK];
    const struct gradient_kernels *kernels =
        ISA_PICK(attention_gradient, call->setup->backend->isa);
    const int64_t keys[3] = {task / p->key_heads, task % p->key_heads};
    const int64_t group = p->heads / p->key_heads, blocks = ceil_div(p->queries, GRADIENT_ROWS);
    struct gradient_task t;
    lay_out(&t, call->setup, scratch);
    kernels->start(&t, input_rows(call, OPD_ATTENTION_KEY, keys),
                   input_rows(call, OPD_ATTENTION_VALUE, keys));
    format_enter(t.format);
    for (int64_t i = 0; i < group * blocks; i++) {
        const struct range queries = split_evenly(p->queries, blocks, i % blocks);
        const int64_t place[3] = {keys[0], keys[1] * group + i / blocks, queries.begin};
        kernels->add_block(
            &t, &(struct query_block){queries, input_rows(call, OPD_ATTENTION_QUERY, place),
                                      input_rows(call, OPD_ATTENTION_OUTPUT_GRAD, place),
                                      grad_rows(call, OPD_ATTENTION_QUERY, place),
                                      input_rows(call, OPD_ATTENTION_MASK, place), step_of(mask, 3),
                                      mask && mask->dtype == OPD_BOOL});
    }
    format_leave(t.format);
    kernels->finish(&t, grad_rows(call, OPD_ATTENTION_KEY, keys),
                    grad_rows(call, OPD_ATTENTION_VALUE, keys));
}

static opd_status execute(const opd_call *call)
{
    call->host->parallel_for(call, call->setup->tasks, run_head, call);
    return OPD_OK;
}

#define GRADIENT                                                                            \
    .size = sizeof(opd_kernel), .op = "attention_grad", .layout = OPD_STRIDED,              \
    .features = OPD_FEATURE_GROUPS | OPD_FEATURE_MASK | OPD_FEATURE_CAUSAL, .query = query, \
    .prepare = prepare, .execute = execute, STORES_BF16

const opd_kernel attention_grad_kernel = {GRADIENT, .name = "heads"};
const opd_kernel bf16_attention_grad_kernel = {GRADIENT, .name = "bf16_heads",
                                               .accuracy = OPD_ACCURACY_BF16};
