/* One import for every size: what a new size costs, and that it changes nothing else. */
#include "fixture.h"

#include <opdock/desc.h>

GRAPH_SUITE(sizes);

static opd_session *session_of(opd_context *in, const char *text, size_t cache_bytes)
{
    const opd_session_options options = {sizeof options, .cache_bytes = cache_bytes};
    opd_session *session = NULL;
    assert_ok(opd_session_create(model_of(in, text), &options, &session));
    nets_release();
    return session;
}

static opd_results *run_on(opd_session *session, const struct tensor *x)
{
    opd_results *results = NULL;
    assert_ok(opd_session_run(session, (const opd_desc *[]){&x->desc}, (const void *[]){x->data},
                              &results));
    return results;
}

static void run_zeros(opd_session *session, const opd_desc *desc)
{
    opd_results_destroy(run_on(session, tensor_full(desc, 0)));
    tensors_release();
}

static int count_of_warnings(const char *word)
{
    int count = 0;
    for (const char *at = warnings; (at = strstr(at, word)); at++)
        count++;
    return count;
}

/* Another import would prepare the kernel again, and not reshape it. */
Test(sizes, opening_packs_and_a_new_size_only_reshapes_what_has_changed)
{
    opd_context *sizing = open_context("[plugins]\nenable = sizing, tensor_simd, reference");
    const opd_session_options options = {
        sizeof options, .typical = (const opd_desc *[]){OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 2, 3)}};
    opd_session *session = NULL;
    assert_ok(opd_session_create(
        model_of(sizing, "in x f32 b,n,3; const w f32 3,3; const v f32 3,3; const s s64 2 -1,3; "
                         "Reshape x s -> r; MatMul r w -> y; "
                         "const a s64 1 0; ReduceSum r a -> m; MatMul m v -> z; out y z"),
        &options, &session));
    cr_assert_eq(count_of_warnings("pack"), 2, "%s", warnings);
    for (int64_t n = 1; n < 25; n++) {
        warnings[0] = '\0';
        run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1 + n % 2, 2 * n - 1, 3));
        cr_assert_str_eq(warnings, "sizing: reshape few\n", "%s", warnings);
    }
    opd_session_destroy(session);
    nets_release();
    opd_context_destroy(sizing);
}

/* Each makes `r` from an `x` of 1xNx3, in a way that could tie the import to one size. */
static const char *const size_readers[] = {
    "Shape x -> s start=1 end=2; Range zero s one -> i; Add i one -> j; const last s64 1 -1; "
    "Gather j last -> n; Range zero n one -> k; Gather x k -> r axis=1",
    "Shape x -> s start=1 end=2; Range zero s one -> i; ReduceMax i -> m; Add m one -> n; "
    "Range zero n one -> k; Gather x k -> r axis=1",
    "Shape x -> s start=1 end=2; const most s64 - 30; Range zero most one -> i; Less i s -> m; "
    "Cast m -> f to=1; ReduceSum f -> t; Mul x t -> r",
    "const box s64 2 7,40; Resize x _ _ box -> b axes=1,2 keep_aspect_ratio_policy=not_smaller; "
    "const a s64 1 2; const z s64 1 0; const e s64 1 3; Slice b z e a -> r",
    "DynamicQuantizeLinear x -> q s z; DequantizeLinear q s z -> d; QuantizeLinear d s z -> p; "
    "DequantizeLinear p s z -> r",
    "DynamicQuantizeLinear x -> q s z; Transpose q -> t perm=0,2,1; MatMulInteger t q z z -> p; "
    "Cast p -> f to=1; MatMul x f -> r"};

Test(sizes, sizes_and_scales_that_a_model_computes_take_no_other_import)
{
    opd_context *sizing = open_context("[plugins]\nenable = sizing, tensor_simd, reference");
    for (size_t m = 0; m < COUNT(size_readers); m++) {
        char text[1024];
        snprintf(text, sizeof text,
                 "in x f32 1,n,3; const zero s64 - 0; const one s64 - 1; const w f32 3,3; %s; "
                 "MatMul r w -> y; out y",
                 size_readers[m]);
        opd_model *model = model_of(sizing, text);
        opd_session *session = NULL;
        assert_ok(opd_session_create(model, NULL, &session));
        for (int64_t n = 2; n < 12; n++, tensors_release()) {
            struct tensor *x = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, n, 3));
            warnings[0] = '\0';
            opd_results *ours = run_on(session, x);
            cr_assert(n == 2 || !count_of_warnings("prepare"), "model %zu: %s", m, warnings);
            opd_results_destroy(ours);
        }
        opd_session_destroy(session);
        nets_release();
    }
    opd_context_destroy(sizing);
}

static const char *const open_models[] = {
    "in x f32 b,32,h,w; const w f32 48,32,3,3 *0.05; const d f32 48,1,5,5 *0.2; "
    "const t f32 48,8,3,3 *0.05; Conv x w -> c pads=1,1,1,1; Relu c -> r; "
    "Conv r d -> e group=48 strides=2,2 auto_pad=SAME_UPPER; "
    "MaxPool e -> p kernel_shape=2,2 strides=2,2 pads=1,1,1,1 ceil_mode=1; "
    "ConvTranspose p t -> u strides=2,2; Shape x -> s start=2; const k s64 1 8; Shape x -> n "
    "end=1; "
    "Concat n k s -> z axis=0; Resize u _ _ z -> y mode=linear; out y",
    /* Rows and heads by shape arithmetic, and a causal mask that follows from sizes. */
    "in x f32 b,32,h,w; const q f32 32,32 *0.2; const three s64 3 0,32,-1; Reshape x three -> f; "
    "Transpose f -> t perm=0,2,1; MatMul t q -> a; MatMul a f -> s; Shape s -> all; "
    "const one s64 - 1; const zero s64 - 0; Gather all one -> n; Range zero n one -> i; "
    "const second s64 1 1; Unsqueeze i second -> j; LessOrEqual i j -> m; const low f32 - -1e9; "
    "Where m s low -> e; Softmax e -> p; MatMul p t -> y; out y",
    "in x f32 b,32,h,w; const starts s64 2 1,-3; const ends s64 2 9,100; const axes s64 2 2,3; "
    "Slice x starts ends axes -> s; const pads s64 8 0,0,1,2,0,0,0,1; Pad x pads -> p mode=edge; "
    "const flat s64 1 -1; Reshape s flat -> a; Reshape p flat -> c; Size x -> n; Cast n -> f to=1; "
    "Sqrt f -> r; Concat a c -> d axis=0; Div d r -> y; out y"};

static bool has_same_bits(const opd_results *a, const opd_results *b)
{
    size_t bytes = 0;
    assert_ok(opd_desc_bytes(a->outputs[0]->desc, &bytes));
    return opd_same_shape(a->outputs[0]->desc, b->outputs[0]->desc) &&
           memcmp(a->data[0], b->data[0], bytes) == 0;
}

Test(sizes, a_result_has_the_bits_of_a_fresh_session_and_is_right)
{
    for (size_t m = 0; m < COUNT(open_models); m++) {
        write_model("open.onnx", open_models[m], false);
        opd_session *used = NULL, *fresh = NULL;
        assert_ok(opd_session_create(model_in(context, "open.onnx"), NULL, &used));
        for (int i = 0; i < 12; i++, tensors_release()) {
            const int64_t side = i % 4 ? 14 : 3;
            struct tensor *x = tensor_random(OPD_DESC(OPD_F32, layout_random(), between(1, 3), 32,
                                                      between(1, side), between(1, side)));
            opd_model *model = model_in(context, "open.onnx");
            assert_ok(opd_session_create(model, NULL, &fresh));
            opd_results *ours = run_on(used, x), *first = run_on(fresh, x);
            cr_assert(has_same_bits(ours, first), "model %zu on %s", m,
                      opd_shape_text(&x->desc).text);
            const struct net net = net_run_model(model, &x, "reference");
            cr_assert_leq(gap_error(gap_between(ours->outputs[0]->desc, ours->data[0],
                                                &net.outputs[0]->desc, net.out[0]),
                                    OPD_F32),
                          1e-4, "model %zu on %s", m, opd_shape_text(&x->desc).text);
            opd_results_destroy(ours);
            opd_results_destroy(first);
            opd_session_destroy(fresh);
        }
        opd_session_destroy(used);
    }
}

static void count_node(void *count, const opd_node_info *node, const void *const *inputs)
{
    (void)inputs;
    *(int *)count += node != NULL;
}

static int nodes_run(opd_session *session, const struct tensor *x, const bool *wanted,
                     opd_results **results)
{
    int count = 0;
    const opd_run_options options = {sizeof options, &count, count_node, .wanted = wanted};
    assert_ok(opd_session_run_with(session, (const opd_desc *[]){&x->desc},
                                   (const void *[]){x->data}, &options, results));
    return count;
}

Test(sizes, what_follows_from_sizes_is_computed_once_and_not_in_each_run)
{
    opd_session *session = session_of(
        context,
        "in x f32 n; Size x -> n; const o s64 - 1; const z s64 - 0; Range z n o -> i; "
        "Cast i -> f to=1; Range z n o -> j; Cast j -> g to=1; Mul g g -> h; Sub f x -> s; "
        "Div s h -> y; out y",
        0);
    const struct tensor *x = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5), 1);
    for (int i = 0; i < 2; i++) {
        opd_results *results = NULL;
        cr_assert_eq(nodes_run(session, x, NULL, &results), 2);
        cr_assert_eq(((float *)results->data[0])[4], 3.0F / 16);
        opd_results_destroy(results);
    }
    opd_session_destroy(session);
}

Test(sizes, a_run_computes_only_what_the_wanted_outputs_need)
{
    opd_session *session = session_of(context,
                                      "in x f32 n; Exp x -> a; Sqrt a -> b; Floor x -> c; "
                                      "NonZero c -> d; out a b c d",
                                      0);
    const struct tensor *x = tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 3), 0);
    opd_results *all = NULL, *one = NULL;
    const int most = nodes_run(session, x, NULL, &all);
    cr_assert_lt(nodes_run(session, x, (const bool[]){false, true, false, false}, &one), most - 2);
    cr_assert(!one->data[0] && one->outputs[3]->desc->rank == OPD_INFER_RANK);
    cr_assert_eq(((float *)one->data[1])[2], 1);
    opd_results_destroy(all);
    opd_results_destroy(one);
    opd_session_destroy(session);
}

/* The second output of each could not be had: it is endless, too large, or outside its table. */
Test(sizes, an_output_that_is_not_wanted_cannot_fail_a_run)
{
    static const char *const models[] = {
        "in x f32 n; Size x -> n; Mul n n -> m; Mul m m -> ever; const two s64 - 2; "
        "graph b; in i s64 -; in c bool -; in v f32 n; Neg v -> w; out c w; "
        "Loop two _ x -> y body=&b; "
        "graph d; in j s64 -; in e bool -; in s f32 n; Neg s -> t; out e t; "
        "Loop ever _ x -> z body=&d; out y z",
        "in x f32 n; Abs x -> y; const a s64 1 1; Unsqueeze x a -> u; Mul u x -> z; out y z",
        "in x f32 n; Abs x -> y; Size x -> n; const zero s64 - 0; const one s64 - 1; "
        "Range zero n one -> i; const w f32 8; Gather w i -> z; out y z"};
    for (size_t m = 0; m < COUNT(models); m++, tensors_release()) {
        opd_session *session = session_of(context, models[m], 0);
        const struct tensor *x =
            tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, m == 1 ? 1 << 20 : 50000), 3);
        opd_results *results = NULL;
        nodes_run(session, x, (const bool[]){true, false}, &results);
        cr_assert_eq(((float *)results->data[0])[49999], 3, "model %zu", m);
        opd_results_destroy(results);
        opd_session_destroy(session);
    }
}

Test(sizes, opening_takes_an_open_size_from_the_weights)
{
    opd_context *sizing = open_context("[plugins]\nenable = sizing, tensor_simd, reference");
    opd_session_destroy(
        session_of(sizing, "in x f32 n,f; const w f32 5,3; MatMul x w -> y; out y", 0));
    cr_assert_eq(count_of_warnings("pack"), 1, "%s", warnings);
    opd_context_destroy(sizing);
}

/* The cache is [2 heads, room for 4 steps, 1 value]. */
static opd_status decode(opd_session *session, float *cache, int64_t past, float *present,
                         int *nodes)
{
    opd_desc before = *OPD_DESC(OPD_F32, OPD_STRIDED, 2, past, 1), after = before;
    before.strides[0] = after.strides[0] = 4;
    before.strides[1] = after.strides[1] = 1;
    after.dims[1]++;
    const opd_run_options options = {sizeof options, nodes, count_node,
                                     .output_descs = (const opd_desc *[]){&after, NULL},
                                     .outputs = (void *[]){present, NULL}};
    opd_results *results = NULL;
    const opd_status status = opd_session_run_with(
        session, (const opd_desc *[]){&before, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 1, 1)},
        (const void *[]){cache, (float[]){(float)past + 1, -1}}, &options, &results);
    cr_assert(status || *(float *)results->data[1] == (float)((past + 1) * past) / 2);
    opd_results_destroy(results);
    return status;
}

Test(sizes, a_cache_that_is_bound_to_its_own_output_is_not_copied)
{
#define DECODER(pieces) \
    "in p f32 2,n,1; in x f32 2,1,1; Concat " pieces " -> c axis=1; ReduceSum c -> s; out c s"
    opd_session *session = session_of(context, DECODER("p x"), 0);
    float cache[8] = {0}, other[8] = {0};
    int in_place = 0, apart = 0;
    for (int past = 0; past < 3; past++)
        assert_ok(decode(session, cache, past, cache, &(int){0}));
    assert_ok(decode(session, cache, 3, other, &apart));
    assert_ok(decode(session, cache, 3, cache, &in_place));
    cr_assert_eq(in_place, apart - 1);
    cr_assert_arr_eq(cache, ((float[]){1, 2, 3, 4, -1, -1, -1, -1}), sizeof cache);
    cr_assert_arr_eq(other, cache, sizeof cache);
    assert_fails(decode(session, cache, 2, cache + 1, &apart), OPD_INVALID_ARGUMENT, "overlaps");
    opd_session_destroy(session);

    session = session_of(context, DECODER("x p"), 0);
    assert_fails(decode(session, cache, 2, cache, &apart), OPD_INVALID_ARGUMENT,
                 "is not that input with more appended");
    opd_session_destroy(session);
}

/* Its one tensor in the arena has n * n floats. */
static const char square[] =
    "in x f32 n,1; Transpose x -> t; Sub x t -> d; ReduceMax d -> y; out y";

Test(sizes, memory_comes_back_after_a_huge_request_or_when_asked)
{
    enum { HUGE = 3000, LARGE = 1000, MB = 1 << 20 };
    opd_session *session = session_of(context, square, 0);
    const long idle = heap_use.bytes;
    run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, HUGE, 1));
    cr_assert_lt(heap_use.bytes, idle + MB, "a lone huge request");
    run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, HUGE, 1));
    cr_assert_gt(heap_use.bytes, idle + 30L * MB, "one that has come again");
    for (int i = 0; i < 40; i++)
        run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 10, 1));
    cr_assert_lt(heap_use.bytes, idle + MB, "once they have ceased");
    run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, LARGE, 1));
    cr_assert_gt(heap_use.bytes, idle + 3L * MB);
    opd_session_trim(session);
    cr_assert_leq(heap_use.bytes, idle + MB / 32);
    run_zeros(session, OPD_DESC(OPD_F32, OPD_ROW_MAJOR, LARGE, 1));
    opd_session_destroy(session);
}

/* Each size of the second model takes an import of its own, as it reads a shape from a Range. */
Test(sizes, memory_levels_off_over_thousands_of_sizes)
{
    static const char *const texts[] = {
        square, "in x f32 n,1; Size x -> n; const o s64 - 1; Range o n o -> r; ReduceMax r -> s; "
                "Expand x s -> y; out y"};
    for (int m = 0; m < 2; m++) {
        opd_session *session = session_of(context, texts[m], 200 << 10);
        long settled = 0;
        for (int i = 0; i < (m ? 300 : 2000); i++) {
            opd_desc view = *OPD_DESC(OPD_F32, OPD_STRIDED, 2 + (m ? i : i % 50), 1);
            view.strides[0] = m ? 1 : 1 + i / 50;
            run_zeros(session, &view);
            settled = i == 100 ? heap_use.bytes : settled;
        }
        cr_assert_leq(heap_use.bytes, settled + (100 << 10), "%ld, from %ld", heap_use.bytes,
                      settled);
        opd_session_destroy(session);
    }
}

Test(sizes, a_loop_that_slices_by_its_number_takes_no_memory_for_its_steps)
{
    opd_session *session = session_of(
        context,
        "in x f32 n; Size x -> n; const z f32 1 0; const o s64 1 1; graph b; in i s64 1; "
        "in c bool -; in v f32 1; Add i o -> e; Slice x i e -> p; Add v p -> w; out c w; "
        "Loop n _ z -> y body=&b; out y",
        0);
    const long idle = heap_use.bytes;
    opd_results *results = run_on(session, tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 20000), 2));
    cr_assert_eq(*(float *)results->data[0], 40000);
    cr_assert_lt(heap_use.bytes, idle + (200 << 10));
    opd_results_destroy(results);
    opd_session_destroy(session);
}

Test(sizes, an_empty_cache_joins_a_batch_of_any_size)
{
    struct tensor *x = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 4, 3, 8));
    const struct net net = net_run(
        context, "in p f32 a,4,n,8; in x f32 b,4,m,8; Concat p x -> y axis=2; out y",
        (struct tensor *[]){tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 1, 4, 0, 8)), x, NULL});
    cr_assert(opd_same_shape(&net.outputs[0]->desc, &x->desc));
    cr_assert_eq(difference(net.outputs[0], x), 0);
}

Test(sizes, typical_shapes_that_the_model_cannot_take_are_refused)
{
    opd_model *model = model_of(context, "in x f32 n,m; const w f32 3,3; MatMul x w -> y; out y");
    opd_session *session = NULL;
    const opd_desc *typical[] = {OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5, 4)};
    const opd_session_options options = {sizeof options, .typical = typical};
    assert_fails(opd_session_create(model, &options, &session), OPD_INVALID_ARGUMENT,
                 "cannot multiply 5x4 by 3x3");
    typical[0] = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 5);
    assert_fails(opd_session_create(model, &options, &session), OPD_INVALID_ARGUMENT, "input 'x'");
}
