/* The vector backends at new sizes: the bits of a fresh plan, on the packing that there is. */
#include "common.h"

struct layer {
    const char *kernel;
    struct job (*job)(const struct layer *layer, int64_t size);
    int64_t in, out, taps, stride;
    opd_dtype dtype;
};

static struct tensor *operand(const struct layer *l, opd_desc desc, bool is_weights)
{
    desc.dtype = l->dtype == OPD_U8 && is_weights ? OPD_S8 : l->dtype;
    struct tensor *tensor = tensor_random(&desc);
    return l->dtype == OPD_U8 ? quantized(tensor, 1, 0.02, is_weights ? 0 : 100) : tensor;
}

static struct job product(const struct layer *l, int64_t rows)
{
    return (struct job){"matmul",
                        "",
                        {{"a", operand(l, *FLOATS(between(1, 2), rows, l->in), false), INPUT},
                         {"b", operand(l, *FLOATS(l->in, l->out), true), CONSTANT}}};
}

static struct job window(const struct layer *l, const char *op, int64_t width, int64_t group_in)
{
    const opd_desc *image = OPD_DESC(OPD_F32, OPD_NHWC, between(1, 2), l->in, between(1, 9), width);
    struct job job = {
        op,
        "",
        {{"input", operand(l, *image, false), INPUT},
         {"filter", operand(l, *FLOATS(l->out, group_in, l->taps, l->taps), true), CONSTANT}}};
    job_attr(&job, "paddings=%ld strides=%ld", (long)l->taps / 2, (long)l->stride);
    return job;
}

static struct job dense(const struct layer *l, int64_t width)
{
    return window(l, "conv2d", width, l->in);
}

static struct job depthwise(const struct layer *l, int64_t width)
{
    return window(l, "depthwise_conv2d", width, 1);
}

static struct job bottleneck(const struct layer *l, int64_t width)
{
    struct job job = window(l, "expand_depthwise_chain", width, 1);
    job_set(&job, "expansion", CONSTANT, tensor_random(FLOATS(l->out, l->in, 1, 1)));
    return job;
}

/* The layer at a size, with the constants of `first` unless that is NULL. */
static struct job job_at(struct build b, const struct layer *l, int64_t size,
                         const struct job *first)
{
    struct job job = l->job(l, size);
    for (int i = 0; first && job.operands[i].slot; i++)
        if (job.operands[i].role == CONSTANT)
            job.operands[i] = first->operands[i];
    if (strstr(l->kernel, "bf16"))
        job_attr(&job, "precision=bf16");
    opd_desc output = {sizeof output, OPD_F32, l->job == product ? OPD_ROW_MAJOR : OPD_NHWC,
                       .rank = OPD_INFER_RANK};
    opd_op *op = NULL;
    assert_ok(job_op(b.context, &job, NULL, &op) || opd_op_set_tensor(op, "output", &output) ||
              opd_op_infer(op, "output", &output));
    opd_op_destroy(op);
    job_set(&job, "output", OUTPUT, tensor_new(&output));
    return job;
}

static struct tensor *run(struct build b, const struct job *job, opd_plan *plan)
{
    const struct job_memory memory = job_memory(b.context, job);
    struct tensor *output = job_get(job, "output");
    memset(output->memory, 0xff, output->bytes);
    assert_ok(opd_plan_execute(plan, NULL, memory.inputs, memory.outputs));
    opd_plan_destroy(plan);
    return tensor_clone(output);
}

static opd_status read_once(void *user, void *data)
{
    struct tensor **unread = user;
    cr_assert_not_null(*unread, "the weights were packed again");
    memcpy(data, (*unread)->data, (*unread)->bytes);
    *unread = NULL;
    return OPD_OK;
}

static void check_layer(struct build b, const struct layer *l)
{
    static const int64_t sizes[] = {1, 3, 4, 6, 7, 8, 13, 20, 67};
    const struct job first = job_at(b, l, 40, NULL);
    struct tensor *unread = first.operands[1].tensor;
    opd_weights *weights = NULL;
    opd_op *op = NULL;
    opd_plan *origin = NULL;
    assert_ok(opd_weights_create_lazy(b.context, &unread->desc, read_once, &unread, &weights) ||
              job_op(b.context, &first, kernel_of(b, l->kernel), &op) ||
              opd_op_set_weights(op, first.operands[1].slot, weights) ||
              opd_plan_create(op, &origin));
    for (int i = 0; i < COUNT(sizes); i++) {
        const struct job job = job_at(b, l, sizes[i], &first);
        const opd_desc *inputs[OPD_MAX_SLOTS] = {&job.operands[0].tensor->desc},
                       *outputs[] = {&job_get(&job, "output")->desc};
        opd_plan *reshaped = NULL, *fresh = NULL;
        assert_ok(opd_plan_reshape(origin, inputs, outputs, &reshaped) ||
                  opd_op_set_tensor(op, job.operands[0].slot, inputs[0]) ||
                  opd_op_set_tensor(op, "output", outputs[0]) || opd_plan_create(op, &fresh));
        const struct tensor *actual = run(b, &job, reshaped), *expected = run(b, &job, fresh);
        cr_assert_arr_eq(actual->data, expected->data, actual->bytes, "%s", job_text(&job));
        if (l->job == bottleneck) /* Its short rows have ways of their own. */
            assert_meets_contract(b.context, &job, b.backend);
    }
    opd_plan_destroy(origin);
    opd_op_destroy(op);
    opd_weights_release(weights);
    tensors_release();
}

TEST_BUILDS("dense_simd", reshape, dense_kernels_keep_their_packing_and_a_fresh_plans_bits)
{
    static const struct layer layers[] = {{"panels", product, 576, 100, .dtype = OPD_F32},
                                          {"bf16_panels", product, 96, 100, .dtype = OPD_F32},
                                          {"paired", product, 576, 100, .dtype = OPD_F32},
                                          {"int8_panels", product, 384, 100, .dtype = OPD_U8},
                                          {"paired", dense, 48, 40, 1, 2, OPD_F32},
                                          {"direct", dense, 3, 16, 3, 2, OPD_F32},
                                          {"direct", dense, 32, 2, 3, 1, OPD_F32},
                                          {"bf16_direct", dense, 16, 24, 3, 1, OPD_F32},
                                          {"winograd_4x4", dense, 24, 24, 3, 1, OPD_F32},
                                          {"polyphase_3x3", dense, 24, 24, 3, 2, OPD_F32},
                                          {"int8_direct", dense, 16, 24, 3, 2, OPD_U8},
                                          {"int8_winograd_2x2", dense, 16, 24, 3, 1, OPD_U8}};
    for (int i = 0; i < COUNT(layers); i++)
        check_layer(build, &layers[i]);
}

/* With 256 channels, small maps take two vectors at a time, and larger ones are staged. */
TEST_BUILDS("depthwise_simd", reshape, depthwise_kernels_keep_their_packing_and_a_fresh_plans_bits)
{
    static const struct layer layers[] = {{"strips", depthwise, 256, 256, 5, 1, OPD_F32},
                                          {"strips", depthwise, 20, 20, 3, 2, OPD_F32},
                                          {"int8_bands", depthwise, 40, 40, 3, 1, OPD_U8},
                                          {"rings", bottleneck, 8, 48, 3, 2, OPD_F32},
                                          {"rings", bottleneck, 4, 36, 5, 1, OPD_F32}};
    for (int i = 0; i < COUNT(layers); i++)
        check_layer(build, &layers[i]);
}
