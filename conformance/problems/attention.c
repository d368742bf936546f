/* attention, its gradient, and rotary. */
#include "problems.h"

#include <float.h>
#include <math.h>
#include <opdock/ops.h>

/* Heads are often side by side in memory, as a product leaves them. */
static struct tensor *draw_heads(const struct draw *d, const int64_t dims[4], double magnitude)
{
    opd_desc desc = *OPD_DESC(d->dtype, one_in(4) ? draw_layout(d) : OPD_ROW_MAJOR, dims[0],
                              dims[1], dims[2], dims[3]);
    if (one_in(2) && opd_element_count(&desc)) {
        desc.layout = OPD_STRIDED;
        desc.strides[3] = 1;
        desc.strides[1] = dims[3];
        desc.strides[2] = dims[3] * dims[1];
        desc.strides[0] = dims[3] * dims[1] * dims[2];
    }
    return draw_tensor(d, desc, magnitude);
}

/* It shuts out padding at either end, later keys, or keys at random. */
static struct tensor *draw_score_mask(const struct draw *d, opd_desc scores)
{
    const double shut = d->dtype == OPD_F32 && one_in(2) ? -FLT_MAX : -INFINITY;
    const int64_t keys = scores.dims[3], queries = scores.dims[2];
    const int64_t kind = between(0, 3), edge = between(0, keys);
    const opd_desc desc = retyped(one_in(2) ? scores : draw_narrowed(d, scores, !one_in(8)),
                                  one_in(2) ? OPD_BOOL : d->dtype);
    struct tensor *mask = tensor_new(&desc);
    for (int64_t i = 0; i < mask->count; i++) {
        const int64_t key = i % keys, position = i / keys % queries + keys - queries;
        const bool is_open = kind == 0   ? key < edge
                             : kind == 1 ? key >= edge
                             : kind == 2 ? key <= position
                                         : !one_in(3);
        put_real(mask, i, desc.dtype == OPD_BOOL ? is_open : is_open ? 0 : shut);
    }
    return mask;
}

static void draw_attention_attrs(const struct draw *d, struct job *job, int64_t keys)
{
    static const char *const zero_rows[] = {"none", "none", "blind", "nan"};
    job_attr(job, "zero_rows=%s output_format=%s", PICK(zero_rows), one_in(2) ? "BHQD" : "BQHD");
    if (one_in(3))
        job_attr(job, "scale=%g", job_get(job, "query")->desc.dims[3] < 9 ? 2.0 : 0.125);
    if (draw_uses(d, OPD_FEATURE_CAUSAL, 4))
        job_attr(job, "causal=1");
    if (draw_uses(d, OPD_FEATURE_WINDOW, 6))
        job_attr(job, "left_window=%d right_window=%d", (int)between(-1, keys),
                 (int)between(1, keys));
    const struct tensor *mask = job_get(job, "mask");
    if (mask && mask->desc.dtype == OPD_BOOL && draw_uses(d, OPD_FEATURE_FILL, 2))
        job_attr(job, "fill=%s", PICK(((const char *[]){"-inf", "-8", "0"})));
    if (draw_uses(d, OPD_FEATURE_SOFTCAP, 6))
        job_attr(job, "softcap=1.5");
}

struct job draw_attention(const struct draw *d)
{
    static const int64_t depths[] = {15, 32, 36, 64, 64, 80, 128};
    const int64_t batch = draw_size(d, 2), key_heads = draw_size(d, d->real ? 2 : 3);
    const int64_t heads = key_heads * (draw_uses(d, OPD_FEATURE_GROUPS, 2) ? between(2, 4) : 1);
    const int64_t queries = one_in(3) ? 1 : d->real ? between(2, 150) : draw_size(d, 40);
    const int64_t depth = d->real ? PICK(depths) : draw_channels(d);
    const int64_t value_depth = one_in(4) ? draw_size(d, 70) : depth;
    const int64_t most = !d->real ? 4 * (int64_t)d->number : queries == 1 ? 1500 : 200;
    const int64_t keys = one_in(2) ? queries : between(1, most + 1);
    const bool has_past = draw_uses(d, OPD_FEATURE_PAST, 2);
    const int64_t past = has_past && !one_in(6) ? between(1, most + 1) : 0;
    struct job job = {.op = "attention"};
    job_set(&job, "query", INPUT, draw_heads(d, (int64_t[]){batch, heads, queries, depth}, 2));
    for (int i = 0; i < (has_past ? 4 : 2); i++) {
        static const char *const slots[] = {"key", "value", "past_key", "past_value"};
        const int64_t dims[] = {batch, key_heads, i < 2 ? keys : past, i % 2 ? value_depth : depth};
        job_set(&job, slots[i], INPUT, draw_heads(d, dims, 2));
    }
    const opd_desc scores = *OPD_DESC(d->dtype, OPD_ROW_MAJOR, batch, heads, queries, past + keys);
    if (draw_uses(d, OPD_FEATURE_MASK, 2))
        job_set(&job, "mask", INPUT, draw_score_mask(d, scores));
    if (draw_uses(d, OPD_FEATURE_BIAS, 4))
        job_set(&job, "bias", CONSTANT, draw_tensor(d, draw_narrowed(d, scores, 0), 2));
    draw_attention_attrs(d, &job, past + keys);
    if (one_in(2))
        draw_nan(d, &job, PICK(((const char *[]){"query", "key", "value"})));
    job_add_output(d->context, &job, "output", one_in(4) ? OPD_NHWC : OPD_ROW_MAJOR);
    return job;
}

/* With one key, the true gradients of the query and the key are 0, which no tolerance suits. */
struct job draw_attention_grad(const struct draw *d)
{
    static const char *const slots[][2] = {
        {"query", "query_grad"}, {"key", "key_grad"}, {"value", "value_grad"}};
    static const int64_t depths[] = {15, 32, 64, 64, 80, 128};
    const int64_t batch = draw_size(d, 2), key_heads = draw_size(d, 2);
    const int64_t heads = key_heads * (draw_uses(d, OPD_FEATURE_GROUPS, 3) ? between(2, 3) : 1);
    const int64_t queries = 1 + (d->real ? between(1, 140) : draw_size(d, 40));
    const int64_t keys = one_in(2) ? queries : 1 + (d->real ? between(1, 200) : draw_size(d, 70));
    const int64_t depth = d->real ? PICK(depths) : draw_channels(d);
    const int64_t value_depth = one_in(4) ? draw_size(d, 70) : depth;
    struct job job = {.op = "attention_grad"};
    for (int i = 0; i < COUNT(slots); i++) {
        const int64_t dims[] = {batch, i ? key_heads : heads, i ? keys : queries,
                                i < 2 ? depth : value_depth};
        const struct tensor *input = job_set(&job, slots[i][0], INPUT, draw_heads(d, dims, 1));
        job_set(&job, slots[i][1], OUTPUT,
                tensor_new((const opd_desc[]){draw_relaid(d, input->desc)}));
    }
    job_set(&job, "output_grad", INPUT,
            draw_heads(d, (int64_t[]){batch, heads, queries, value_depth}, 1));
    if (draw_uses(d, OPD_FEATURE_MASK, 2))
        job_set(
            &job, "mask", INPUT,
            draw_score_mask(d, *OPD_DESC(d->dtype, OPD_ROW_MAJOR, batch, heads, queries, keys)));
    if (draw_uses(d, OPD_FEATURE_CAUSAL, 3))
        job_attr(&job, "causal=1");
    if (one_in(3))
        job_attr(&job, "scale=%g", depth < 9 ? 2.0 : 0.125);
    return job;
}

struct job draw_rotary(const struct draw *d)
{
    const int64_t length = 2 * (d->real ? 16 * between(1, 4) : draw_channels(d));
    const int64_t width = one_in(2) ? length : 2 * between(1, length / 2);
    struct tensor *input =
        draw_heads(d,
                   (int64_t[]){draw_size(d, 2), draw_size(d, 9),
                               d->real ? between(1, 300) : draw_size(d, 9), length},
                   2);
    opd_desc angles = draw_narrowed(d, input->desc, 1);
    angles.dims[angles.rank - 1] = one_in(2) ? width : width / 2;
    struct job job = {"rotary", "", {{"input", input, INPUT}}};
    job_set(&job, "cos", INPUT, draw_tensor(d, angles, 1));
    job_set(&job, "sin", INPUT, draw_tensor(d, draw_relaid(d, angles), 1));
    job_attr(&job, "width=%d interleaved=%d", width < length ? (int)width : 0, one_in(2));
    const opd_desc output = draw_relaid(d, input->desc);
    job_set(&job, "output", OUTPUT, one_in(3) ? input : tensor_new(&output));
    return job;
}
