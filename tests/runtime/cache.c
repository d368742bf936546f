#include "../support/asserts.h"

Test(cache, memory_levels_off_under_its_limit)
{
    opd_context *context = open_context("cache_mb = 1");
    const struct conv conv = conv_square(4, 1, 1, 52, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    const struct job_memory memory = job_memory(context, &job);
    job_set(&job, "output", OUTPUT, NULL);
    opd_op *op = NULL;
    assert_ok(job_op(context, &job, NULL, &op));
    const long before = heap_use.bytes, largest_scratch = 200000;
    long most = 0;
    for (int size = 0; size < 2000; size++) {
        assert_ok(
            opd_op_set_tensor(op, "input",
                              OPD_DESC(OPD_F32, OPD_NHWC, 1, 4, 3 + size / 50, 3 + size % 50)) ||
            opd_op_run(op, memory.inputs, memory.outputs));
        most = heap_use.bytes - before > most ? heap_use.bytes - before : most;
    }
    cr_assert(most > 1 << 19 && most < (1 << 20) + largest_scratch, "%ld bytes", most);
    opd_op_destroy(op);
    opd_context_destroy(context);
    cr_assert_eq(heap_use.bytes, 0);
}

Test(cache, the_least_recently_used_plan_goes_first)
{
    opd_context *context = open_context("cache_mb = 1");
    const struct tensor *values = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 500), 1);
    opd_op *op = NULL;
    assert_ok(opd_op_create(context, "activation", &op));
    /* Size 1 comes up all the time, and size 2 only at the start and the end. */
    for (int i = 2; i <= 1000; i++) {
        const int64_t size = i % 2 ? 1 : i == 1000 ? 2 : 1 + i / 2;
        assert_ok(opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, size)));
        const long calls = heap_use.calls;
        assert_ok(opd_op_run(op, (const void *[]){values->data}, &values->data));
        cr_assert_eq(heap_use.calls == calls, size == 1 && i > 3, "run %d", i);
    }
    opd_op_destroy(op);
    opd_context_destroy(context);
}

Test(cache, every_part_of_an_op_is_in_its_key)
{
    opd_context *context = open_context("[plugins]\nenable = gemm_cpu, moody");
    const opd_desc *one = OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1);
    const float input = -1;
    float output = 0;
    opd_op *op = NULL;
    assert_ok(opd_op_create(context, "conv2d", &op) || opd_op_set_tensor(op, "input", one) ||
              opd_op_set(op, "activation", "leaky_relu"));
    for (int i = 1; i <= 12; i++) {
        /* A new handle often gets the address of the last. */
        const float weight = (float)i;
        const double alpha = 1 << i / 4;
        opd_weights *weights = NULL;
        assert_ok(opd_op_set_tensor(op, "filter", NULL) ||
                  opd_weights_create(context, one, &weight, OPD_COPY, &weights) ||
                  opd_op_set_weights(op, "filter", weights));
        opd_weights_release(weights);
        for (int half = 1; half <= 2; half++) {
            assert_ok(opd_op_set_floats(op, "alpha", 1, (double[]){alpha / half}) ||
                      opd_op_run(op, (const void *[]){&input}, (void *[]){&output}));
            cr_assert_eq(output, -weight * alpha / half);
        }
    }
    assert_ok(opd_op_set_backends(op, "moody"));
    assert_fails(opd_op_run(op, (const void *[]){&input}, (void *[]){&output}), OPD_DECLINED,
                 "activation");
    opd_op_destroy(op);
    opd_context_destroy(context);
}
