/* Which of a model's tensors are in 16 bits. */
#include "fixture.h"

#include <math.h>

GRAPH_SUITE(storage);

/* These builds store bf16 on any processor. */
#define STORING \
    "isa = baseline\n[plugins]\nenable = depthwise_simd_wide, tensor_simd_wide, reference"

/* Each node's ONNX operators, and after a colon its first output's type unless that is f32. */
static const char *types_text(const struct net *net)
{
    static char text[1024];
    text[0] = '\0';
    for (const opd_node_info *const *node = net->info->nodes; *node; node++) {
        const opd_dtype dtype = opd_plan_tensor((*node)->plan, "output")->dtype;
        APPEND(text, "%s%s%s%s", *text ? " " : "", (*node)->sources, dtype == OPD_F32 ? "" : ":",
               dtype == OPD_F32 ? "" : opd_dtype_name(dtype));
        for (const opd_step_info *const *step = opd_plan_describe((*node)->plan)->steps; *step;
             step++)
            cr_assert(!strstr((*step)->purpose, "bf16"), "%s: %s", (*node)->name, (*step)->purpose);
    }
    return text;
}

/* Runs the model with bf16 allowed, but for the nodes `kept`, and holds it to its result in f32. */
static void assert_stores(const char *nodes, const char *kept, const char *types)
{
    opd_model *model = model_of(context, TEXT("in x f32 1,16,20,20; const w f32 16,1,3,3 *0.3; "
                                              "const v f32 32,1,3,3 *0.3; const two f32 4 1,1,2,2; "
                                              "Conv x w -> a group=16 pads=1,1,1,1; %s; out y",
                                              nodes));
    const struct net exact = net_run_model(model, NULL, NULL);
    cr_assert_null(strchr(types_text(&exact), ':'));
    assert_ok(opd_model_set_precision(model, NULL, OPD_BF16));
    if (kept)
        assert_ok(opd_model_set_precision(model, kept, OPD_F32));
    const struct net net = net_run_model(model, exact.inputs, NULL);
    cr_assert_str_eq(types_text(&net), types, "%s became %s", nodes, types_text(&net));
    cr_assert_lt(relative_error(net.outputs[0], exact.outputs[0]), 1e-2);
}

Test(storage, is_bf16_where_the_writer_and_every_reader_take_that)
{
    static const char *const joined =
        "MaxPool a -> p kernel_shape=1,1; Conv a w -> b group=16 pads=1,1,1,1; "
        "Concat p b -> j axis=1; Conv j v -> y group=32";
    use_settings(STORING);
    assert_stores(joined, NULL, "Conv:bf16 MaxPool:bf16 Conv:bf16 Concat:bf16 Conv output");
    assert_stores(joined, "y", "Conv:bf16 MaxPool Conv Concat Conv output");
    assert_stores(joined, "p", "Conv MaxPool Conv Concat Conv output");
    assert_stores(
        "GlobalAveragePool a -> g; Mul a g -> m; Resize m _ two -> r; Conv r w -> y group=16", NULL,
        "Conv:bf16 GlobalAveragePool Mul:bf16 Resize:bf16 Conv output");
    /* No kernel takes Exp in bf16, and arithmetic that leads to no layer is left exact. */
    assert_stores("Exp a -> e; Conv e w -> y group=16", NULL, "Conv Exp Conv output");
    assert_stores("Mul a a -> m; Sub m a -> y", NULL, "Conv Mul Sub output");
}

Test(storage, a_half_model_is_offered_to_a_kernel_of_its_type)
{
    use_settings("[plugins]\nenable = halves, " DEFAULT_BACKENDS);
    const struct net net = net_run(context,
                                   "in x f32 3,50; Cast x -> h to=10; Sin h -> n; Relu n -> r; "
                                   "Relu r -> y; out y:f16",
                                   NULL);
    cr_assert_str_eq(types_text(&net), "Cast:f16 Cast Sin Relu:f16 Relu:f16 Relu:f16 output:f16");
    cr_assert_str_eq(opd_plan_describe(net.info->nodes[4]->plan)->kernel, "f16_relu");
    for (int64_t i = 0; i < net.inputs[0]->count; i++)
        cr_assert_float_eq(get_real(net.outputs[0], i), fmax(0, sin(get(net.inputs[0], i))), 1e-3);
}

Test(storage, half_weights_reach_a_product_as_they_are_and_an_output_may_be_bf16)
{
    static const char *const model =
        "in x f32 2,96; const w f32 300,96; const s s64 1 100; const e s64 1 300; Cast w -> h "
        "to=16; "
        "%s; Slice g s e -> part; Gemm x part -> p transB=1; Cast p -> y to=16; out y:bf16";
    const struct net net = net_run(context, TEXT(model, "Cast h -> g to=1"), NULL);
    cr_assert_eq(opd_plan_tensor(net.info->nodes[0]->plan, "b")->dtype, OPD_BF16);
    cr_assert_eq(net.outputs[0]->desc.dtype, OPD_BF16);
    const struct tensor *got = net.outputs[0];
    const struct net widened = net_run(context, TEXT(model, "Neg h -> n; Neg n -> g"), net.inputs);
    cr_assert_eq(opd_plan_tensor(widened.info->nodes[0]->plan, "b")->dtype, OPD_F32);
    cr_assert_lt(relative_error(got, widened.outputs[0]), 0x1p-7);
}
