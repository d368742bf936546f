/* Sessions: any shapes, shapes that follow from data, If and Loop, and their limits. */
#include "../cli/files.h"
#include "fixture.h"

#include <math.h>
#include <opdock/desc.h>

static opd_session *session;

static void close_session(void)
{
    opd_session_destroy(session);
    tear_down();
}

TestSuite(sessions, .init = set_up, .fini = close_session);

#define VECTOR(...)                                                               \
    tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, COUNT(((double[]){__VA_ARGS__}))), \
              VALUES(__VA_ARGS__))

/* It replaces `session`, which then has the only reference to its model. */
static void open_session(const char *text, size_t cache_bytes)
{
    const opd_session_options options = {sizeof options, .cache_bytes = cache_bytes};
    opd_session_destroy(session);
    assert_ok(opd_session_create(model_of(context, text), &options, &session));
    nets_release();
}

static opd_status try_run(const struct tensor *x, opd_results **results)
{
    return opd_session_run(session, (const opd_desc *[]){&x->desc}, (const void *[]){x->data},
                           results);
}

/* Each output as its shape and values: "2x1: 3 4; 0:". */
static const char *results_text(const struct tensor *x)
{
    static char text[1024];
    *text = '\0';
    opd_results *results = NULL;
    assert_ok(try_run(x, &results));
    for (int i = 0; results->outputs[i]; i++) {
        const opd_desc *desc = results->outputs[i]->desc;
        APPEND(text, "%s%s:", i ? "; " : "", desc->rank ? opd_shape_text(desc).text : "");
        for (int64_t e = 0; e < opd_element_count(desc); e++)
            APPEND(text, " %g",
                   element_value(desc->dtype, (char *)results->data[i] + byte_offset(desc, e)));
    }
    opd_results_destroy(results);
    return text;
}

#define assert_gives(x, expected)                         \
    do {                                                  \
        const char *given = results_text(x);              \
        cr_assert_str_eq(given, (expected), "%s", given); \
    } while (0)

static const char positives[] =
    "in x f32 n; const z f32 - 0; Greater x z -> g; NonZero g -> i; Transpose i -> t; "
    "GatherND x t -> p; Add p p -> y; ReduceSum y -> s keepdims=0; out y s x";

Test(sessions, shapes_follow_from_data_and_may_be_empty)
{
    open_session(positives, 0);
    assert_gives(VECTOR(1, -2, 3), "2: 2 6; : 8; 3: 1 -2 3");
    assert_gives(VECTOR(-1, 5, -3), "1: 10; : 10; 3: -1 5 -3");
    assert_gives(VECTOR(-1, -2, -3), "0:; : 0; 3: -1 -2 -3");
    assert_gives(VECTOR(4, 7, -3), "2: 8 14; : 22; 3: 4 7 -3");
    assert_gives(tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 0)), "0:; : 0; 0:");

    open_session("in x f32 n; ReduceMin x -> m keepdims=1; Cast m -> k to=7; TopK x k -> v i; "
                 "Squeeze k -> n; const o s64 - 1; Range o n o -> r; out v r",
                 0);
    assert_gives(VECTOR(3, 9, 4, 8), "3: 9 8 4; 2: 1 2");
    assert_gives(VECTOR(3, 1, 4, 8), "1: 8; 0:");
    assert_fails(try_run(VECTOR(7, 8), &(opd_results *){NULL}), OPD_INVALID_ARGUMENT,
                 "it takes 7 along axis 0 of 2");
}

Test(sessions, an_if_that_shapes_decide_is_folded_away)
{
    static const char text[] =
        "in x f32 n; Size x -> n; const two s64 - 2; Equal n two -> c; graph a; Relu x -> r; "
        "out r; graph b; Exp x -> e; out e; If c -> y then_branch=&a else_branch=&b; out y";
    opd_model *model = model_of(context, text);
    cr_assert(!opd_model_describe(model)->is_dynamic &&
              !opd_model_describe(model)->inputs[0]->fixes_shapes);
    for (int i = 0; i < 2; i++) {
        const struct net net =
            net_run_model(model, (struct tensor *[]){i ? VECTOR(1, 2) : VECTOR(1)}, NULL);
        cr_assert_str_eq(net_text(&net), i ? "Relu" : "Exp");
    }
}

/* The second branch has a stage of its own, and the If is in a function that is called twice. */
Test(sessions, data_picks_a_branch)
{
    open_session(
        "in x f32 n; const zero f32 - 0; function my/Pick v z -> w; ReduceSum v -> s keepdims=0; "
        "Less s z -> c; graph a; Abs v -> r; out r; graph b; Greater v z -> g; Compress v g -> k; "
        "out k; If c -> w then_branch=&a else_branch=&b; end; my/Pick x zero -> y; Neg x -> m; "
        "my/Pick m zero -> u; out y u",
        0);
    assert_gives(VECTOR(1, -5, 2), "3: 1 5 2; 1: 5");
    assert_gives(VECTOR(4, -5, 2), "2: 4 2; 3: 4 5 2");
}

Test(sessions, a_loop_ends_by_its_data_and_may_change_shapes)
{
    open_session(
        "in x f32 n; const top f32 - 20; ReduceSum x -> first keepdims=0; Less first top -> go; "
        "graph b; in i s64 -; in c bool -; in v f32 n; Concat v x -> w axis=0; "
        "ReduceSum w -> s keepdims=0; Less s top -> more; out more w s:f32; "
        "Loop _ go x -> y sums body=&b; out y sums",
        0);
    assert_gives(VECTOR(2, 5), "6: 2 5 2 5 2 5; 2: 14 21");
    assert_gives(VECTOR(4), "5: 4 4 4 4 4; 4: 8 12 16 20");
    assert_gives(VECTOR(30), "1: 30; 0:");
}

Test(sessions, a_loop_gets_its_number_in_the_shape_that_it_declares)
{
    for (int i = 0; i < 2; i++) {
        const char *text = TEXT(
            "in x f32 n; Cast x -> k to=7; %s -> n; graph b; in i s64 1; in c bool -; out c i; "
            "Loop n _ -> y body=&b; out y",
            i ? "Squeeze k" : "Size x");
        open_session(text, 0);
        assert_gives(i ? VECTOR(2) : VECTOR(7, 7), "2x1: 0 1");
    }
}

Test(sessions, a_condition_that_cannot_end_a_loop_still_reaches_its_body)
{
    open_session(
        "in x f32 n; const n s64 - 2; const z f32 - 0; graph p; Abs x -> r; out r; graph q; "
        "Neg x -> t; out t; graph b; in i s64 -; in c bool -; "
        "If c -> e then_branch=&p else_branch=&q; ReduceSum x -> s keepdims=0; Less s z -> more; "
        "out more e; Loop n _ -> y body=&b; out y",
        0);
    assert_gives(VECTOR(3), "2x1: 3 -3");
}

static const char summing_loop[] =
    "in x f32 n; Size x -> n; const z f32 - 0; const w f32 - 2; Neg w -> m; graph b; in i s64 -; "
    "in c bool -; in v f32 -; Gather x i -> e; Mul e m -> d; Sub v d -> s; out c s; "
    "Loop n _ z -> y body=&b; out y";

Test(sessions, a_loop_that_shapes_decide_is_unrolled_in_a_network_and_stepped_in_a_session)
{
    const struct net net = net_run(context, summing_loop, (struct tensor *[]){VECTOR(1, 2)});
    cr_assert_str_eq(net_text(&net), "Mul Sub Mul Sub");
    cr_assert_eq(get(net.outputs[0], 0), 6);

    open_session(summing_loop, 0);
    assert_gives(VECTOR(1, 2, 3), ": 12");
    assert_gives(tensor_full(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 30000), 1), ": 60000");
    assert_gives(VECTOR(5), ": 10");
}

Test(sessions, what_passes_a_limit_is_refused_by_name)
{
    opd_results *results = NULL;
    open_session("in x f32 n; Cast x -> i to=7; const d f32 2,2; const s s64 2 -1,2; "
                 "Reshape i s -> j; GatherND d j -> y; out y",
                 0);
    assert_fails(try_run(VECTOR(0, 2), &results), OPD_INVALID_ARGUMENT,
                 "index 2 is outside an axis of size 2");
    assert_fails(try_run(tensor_new(OPD_DESC(OPD_S32, OPD_ROW_MAJOR, 2)), &results),
                 OPD_INVALID_ARGUMENT, "input 'x' is 2 s32");
    assert_fails(opd_session_run(session, (const opd_desc *[]){&VECTOR(1)->desc}, NULL, &results),
                 OPD_INVALID_ARGUMENT, "the memory of input 'x' is NULL");
    cr_assert_null(results);

#define BRANCHES(a, b) \
    "in c bool -; graph a; " a "; graph b; " b "; If c -> y then_branch=&a else_branch=&b; out y"
    assert_not_loaded(BRANCHES("ImageDecoder c -> r; out r", "Bad\nOp c -> r; out r"), OPD_DECLINED,
                      "the operators ImageDecoder and Bad\\x0aOp");
    assert_not_loaded(BRANCHES("out c c", "out c"), OPD_INVALID_ARGUMENT, "do not suit a subgraph");
    assert_not_loaded(BRANCHES("out c", "out lost"), OPD_INVALID_ARGUMENT,
                      "reads 'lost', which nothing defines");
}

Test(sessions, noise_has_its_distribution_and_follows_the_seed)
{
    open_session("in x f32 n; RandomNormalLike x -> a mean=3. scale=2.; RandomUniformLike x -> b "
                 "low=1. high=2.; RandomUniformLike x -> c low=1. high=2.; out a b c",
                 0);
    struct tensor *x = tensor_new(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 100000));
    opd_results *runs[4];
    for (int i = 0; i < 4; i++) {
        if (i != 1)
            opd_session_seed(session, i < 3 ? 7 : 8);
        assert_ok(try_run(x, &runs[i]));
    }
    opd_session_destroy(session);
    session = NULL;
    const float *normal = runs[0]->data[0], *flat = runs[0]->data[1], *other = runs[0]->data[2];
    double mean = 0, variance = 0, low_quarter = 0, covariance = 0;
    for (int64_t i = 0; i < x->count; i++) {
        cr_assert(flat[i] >= 1 && flat[i] <= 2);
        mean += normal[i] / 1e5;
        variance += pow(normal[i] - 3, 2) / 1e5;
        low_quarter += (flat[i] < 1.25) / 1e5;
        covariance += (flat[i] - 1.5) * (other[i] - 1.5) / 1e5;
    }
    cr_assert(fabs(mean - 3) < 0.03 && fabs(variance - 4) < 0.08 &&
              fabs(low_quarter - 0.25) < 0.007 && fabs(covariance) < 0.002);
    for (int i = 3; i >= 0; i--) {
        cr_assert_eq(memcmp(runs[i]->data[0], runs[0]->data[0], 400) == 0, i % 2 == 0, "run %d", i);
        opd_results_destroy(runs[i]);
    }
}

static bool has_run_out(void *patience)
{
    return --*(int *)patience < 0;
}

/* The cache is too small to keep a network, so each try stops at another node's planning or run. */
Test(sessions, a_run_can_be_cancelled_at_any_node_and_the_session_goes_on)
{
    open_session(positives, 1);
    const struct tensor *x = VECTOR(1, -2, 3);
    int tries = 0;
    for (opd_status status = OPD_CANCELLED; status != OPD_OK; tries++) {
        const opd_run_options options = {sizeof options, &(int){tries},
                                         .is_cancelled = has_run_out};
        opd_results *results = NULL;
        status = opd_session_run_with(session, (const opd_desc *[]){&x->desc},
                                      (const void *[]){x->data}, &options, &results);
        cr_assert_eq(status, results ? OPD_OK : OPD_CANCELLED);
        opd_results_destroy(results);
        assert_gives(x, "2: 2 6; : 8; 3: 1 -2 3");
    }
    cr_assert_geq(tries, 10);
}

Test(sessions, a_long_loop_can_be_cancelled)
{
    open_session("in x f32 1; Squeeze x -> s; Cast s -> n to=7; graph b; "
                 "in i s64 -; in c bool -; in v f32 1; out c v; "
                 "Loop n _ x -> y body=&b; out y",
                 0);
    const opd_run_options options = {sizeof options, &(int){1000}, .is_cancelled = has_run_out};
    assert_fails(opd_session_run_with(session, NULL, (const void *[]){&(float){1e6F}}, &options,
                                      &(opd_results *){NULL}),
                 OPD_CANCELLED, "the run was cancelled");
}

static void *give_all_but_the_first(void *memory, int number, const opd_desc *desc)
{
    cr_assert_eq(opd_element_count(desc), ((int[]){2, 1, 3})[number]);
    return number ? (char *)memory + (ptrdiff_t)64 * (number - 1) : NULL;
}

Test(sessions, outputs_may_lie_in_the_callers_memory)
{
    _Alignas(64) float memory[32] = {0};
    open_session(positives, 0);
    const struct tensor *x = VECTOR(1, -2, 3);
    const opd_desc *descs[] = {&x->desc};
    const void *inputs[] = {x->data};
    opd_run_options options = {sizeof options, memory, .allocate_output = give_all_but_the_first};
    opd_results *results = NULL;
    assert_ok(opd_session_run_with(session, descs, inputs, &options, &results));
    cr_assert(((float *)results->data[0])[1] == 6 && results->data[1] == memory);
    opd_results_destroy(results);
    cr_assert(memory[0] == 8 && memory[16] == 1 && memory[17] == -2 && memory[18] == 3);
    options.user = memory + 1;
    assert_fails(opd_session_run_with(session, descs, inputs, &options, &results),
                 OPD_INVALID_ARGUMENT, "is not aligned to 64 bytes");
}

Test(sessions, results_do_not_keep_the_model_in_memory)
{
    const long before = heap_use.bytes;
    open_session("in x f32 300; const w f32 300,300; MatMul x w -> scores; out scores", 0);
    opd_results *results = NULL;
    assert_ok(try_run(tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 300)), &results));
    opd_session_destroy(session);
    session = NULL;
    cr_assert_lt(heap_use.bytes - before, 100000);
    cr_assert_str_eq(results->outputs[0]->name, "scores");
    opd_results_destroy(results);
}

static const char layers[] = "in x f32 1,64,h,w; const w f32 64,64,3,3 *0.05; const b f32 64; "
                             "const v f32 64 +; Conv x w -> c pads=1,1,1,1; "
                             "BatchNormalization c b v b v -> n; Relu n -> r; Add r x -> y; out y";

Test(sessions, any_size_is_right_and_memory_stays_bounded)
{
    open_session(layers, 100 << 10);
    long settled = 0;
    for (int i = 0; i < 160; i++, tensors_release()) {
        struct tensor *x =
            tensor_random(OPD_DESC(OPD_F32, layout_random(), 1, 64, 20 - i / 16, 20 - i % 16));
        opd_results *results = NULL;
        assert_ok(try_run(x, &results));
        if (i % 40 == 7) {
            const struct net net = net_run_model(model_of(context, layers), &x, "reference");
            cr_assert_leq(gap_error(gap_between(results->outputs[0]->desc, results->data[0],
                                                &net.outputs[0]->desc, net.out[0]),
                                    OPD_F32),
                          1e-4);
            nets_release();
        }
        opd_results_destroy(results);
        settled = i == 32 ? heap_use.bytes : settled;
    }
    cr_assert_leq(heap_use.bytes, settled + (600 << 10), "%ld bytes, from %ld", heap_use.bytes,
                  settled);
}

static void *count_positives(void *arg)
{
    for (int i = 0; i < 300; i++) {
        float x[24];
        const int count = 1 + i % 24, kept = i % 7 % (count + 1);
        for (int j = 0; j < count; j++)
            x[j] = j < kept ? 1 : -1;
        opd_results *results = NULL;
        const bool is_right =
            opd_session_run(session, (const opd_desc *[]){OPD_DESC(OPD_F32, OPD_ROW_MAJOR, count)},
                            (const void *[]){x}, &results) == OPD_OK &&
            results->outputs[0]->desc->dims[0] == kept &&
            *(float *)results->data[1] == 2.0F * (float)kept;
        opd_results_destroy(results);
        if (!is_right)
            return arg;
    }
    return NULL;
}

Test(sessions, threads_share_one_while_its_cache_turns_over)
{
    open_session(positives, 200 << 10);
    assert_holds_on_threads(count_positives, session);
}

Test(sessions, a_model_loads_from_memory_with_its_metadata_and_the_names_of_its_sizes)
{
    write_model(
        "m.onnx",
        "meta alphabet abc; in x f32 batch,256; const w f32 256,256; MatMul x w -> y; out y",
        false);
    size_t count = 0;
    char *bytes = read_bytes("m.onnx", &count);
    opd_model *model = NULL;
    assert_fails(opd_model_load_memory(context, bytes, count - 9, OPD_BORROW, &model),
                 OPD_INVALID_ARGUMENT, "truncated");
    assert_ok(opd_model_load_memory(context, bytes, count, OPD_COPY, &model));
    free(memset(bytes, 0, count));
    const opd_model_info *info = opd_model_describe(model);
    cr_assert(!strcmp(info->metadata[0]->key, "alphabet") &&
              !strcmp(info->metadata[0]->value, "abc") && !info->metadata[1]);
    cr_assert(!strcmp(info->inputs[0]->dim_names[0], "batch") && !*info->inputs[0]->dim_names[1]);
    struct tensor *x = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 256));
    const struct net from_file = net_run_model(model_in(context, "m.onnx"), &x, NULL);
    cr_assert_eq(difference(net_run_model(model, &x, NULL).outputs[0], from_file.outputs[0]), 0);
    opd_model_destroy(model);
}

Test(sessions, the_command_runs_explains_and_times_a_dynamic_model)
{
    write_model("m.onnx", positives, false);
    save("x.npy", VECTOR(1, -2, 3));
    assert_exits(0, "opdock run m.onnx -i x=x.npy -o y=y.npy -o s");
    assert_contains(out, "s: scalar f32, min 8");
    assert_values(load("y.npy", OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2)), VALUES(2, 6), 0);
    assert_exits(0, "opdock bench m.onnx -i x=50 --json");
    assert_json("[n['op'] for n in j['nodes']].count('nonzero') == 1 and all(n['median_ms'] > 0 "
                "for n in j['nodes'])");
    write_model("m.onnx", "meta k v; in a=b s64 n,m; in a=c s64 1; in p\nq s64 1; out a=b a=c p\nq",
                false);
    assert_exits(2, "opdock explain m.onnx");
    assert_contains(err, "as in -i a=b=1x128");
    assert_exits(0, "opdock explain m.onnx -i a=b=2x3 -i a=c=1");
    assert_contains(out, "a=b: 2x3 s64");
    assert_contains(out, "p\\x0aq: 1 s64");
    assert_exits(0, "opdock explain m.onnx -i a=b=2x3 --json");
    assert_json("j['metadata'] == {'k': 'v'}");
}
