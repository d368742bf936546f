/* Nodes that run as a group: band by band, or side by side. */
#include "fixture.h"

GRAPH_SUITE(groups);

static void ignore(void *user, int node, const void *const *inputs)
{
    (void)user, (void)node, (void)inputs;
}

/* Under a watcher every node runs whole and in turn. Returns how many nodes are in groups. */
static int assert_as_when_watched(const char *text, bool in_bands)
{
    const struct net net = net_run(context, text, NULL);
    void *out[MOST_PORTS];
    struct tensor *whole[MOST_PORTS] = {NULL};
    for (int i = 0; net.outputs[i]; i++)
        out[i] = (whole[i] = tensor_new(&net.outputs[i]->desc))->data;
    assert_ok(opd_network_watch(net.network, net.in, out, ignore, NULL));
    for (int i = 0; whole[i]; i++)
        cr_assert_leq(relative_error(net.outputs[i], whole[i]), in_bands ? 2e-5 : 0, "%s", text);
    int count = 0;
    for (const opd_node_info *const *node = net.info->nodes; *node; node++)
        count += (*node)->group_size && ((*node)->bands > 0) == in_bands;
    tensors_release();
    return count;
}

/* Each of these takes the tensor @ to #, in the same shape. */
static const char *const layers[] = {
    "Conv @ w3 -> # pads=1,1,1,1",
    "Conv @ w1 -> #",
    "Conv @ w3 -> # pads=0,1,4,1 dilations=2,1",
    "Conv @ d5 -> # group=16 auto_pad=SAME_UPPER",
    "Conv @ w3 -> #a pads=1,1,1,1; Add #a @ -> #",
    "Conv @ d5 -> #a group=16 pads=2,2,2,2; Conv #a w1 -> #b; Add #b @ -> #",
    "MaxPool @ -> # kernel_shape=2,2 pads=0,0,1,1",
    "AveragePool @ -> # kernel_shape=3,1 pads=2,0,0,0 count_include_pad=1",
    "Conv @ w1 -> #a; MaxPool @ -> #b kernel_shape=3,3 pads=1,1,1,1; Concat #a #b -> #c axis=1; "
    "Conv #c wide -> #",
    "Conv @ w3 -> #a strides=2,2 auto_pad=SAME_LOWER; ConvTranspose #a up -> # strides=2,2",
    "MaxPool @ -> #a kernel_shape=3,3 strides=2,2 ceil_mode=1; Resize #a _ two -> #b; Mul #b @ -> "
    "#",
    "Conv @ w1 -> #a strides=2,2; Resize #a _ two -> # coordinate_transformation_mode=asymmetric "
    "nearest_mode=floor",
    "GlobalAveragePool @ -> #a; Add @ #a -> #",
    "Tanh @ -> #a; Conv @ w3 -> #b pads=1,1,1,1; Sub #a #b -> #"};

static void add_layer(char *text, const char *layer, int number)
{
    for (text = strchr(text, '\0'); *layer; layer++)
        text += *layer == '@' || *layer == '#' ? sprintf(text, "t%d", number + (*layer == '#'))
                                               : sprintf(text, "%c", *layer);
    sprintf(text, "; ");
}

/* Its maps take just over 4 MB. */
static void start_chain(char *text, int64_t height)
{
    sprintf(text,
            "in x f32 1,3,%ld,%ld; const first f32 16,3,3,3 *0.3; const w1 f32 16,16,1,1 *0.4; "
            "const w3 f32 16,16,3,3 *0.15; "
            "const d5 f32 16,1,5,5 *0.3; const wide f32 16,32,1,1 *0.3; const up f32 16,16,2,2 "
            "*0.4; const two f32 4 1,1,2,2; Conv x first -> t0 pads=1,1,1,1; ",
            (long)height, (long)(33000 / height * 2 + 2));
}

Test(groups, random_chains_give_in_bands_what_they_do_whole)
{
    use_settings("threads = 1");
    random_seed(1);
    int banded = 0;
    for (int i = 0; i < 2 * COUNT(layers); i++) {
        char text[TEXT_BYTES];
        const int length = (int)between(1, 3);
        start_chain(text, 2 * between(6, 60));
        for (int n = 0; n < length; n++)
            add_layer(text, n ? PICK(layers) : layers[i / 2], n);
        APPEND(text, "Conv t%d w1 -> y strides=1,8; out y%s", length, one_in(4) ? " t1" : "");
        banded += assert_as_when_watched(text, true) > 1;
    }
    cr_assert_gt(banded, COUNT(layers));
}

Test(groups, a_text_detectors_first_layers_match_reference_in_bands)
{
    const char *const text = "in x f32 1,3,100,1920; const s f32 24,3,3,3; const a f32 12,24,2,2; "
                             "const b f32 24,12,2,2; const c f32 4,48,3,3; "
                             "Conv x s -> t strides=2,2 pads=1,1,1,1; Conv t a -> u pads=0,0,1,1; "
                             "Conv u b -> v pads=0,0,1,1; "
                             "MaxPool t -> p kernel_shape=2,2 pads=0,0,1,1; Concat p v -> j "
                             "axis=1; Conv j c -> y strides=2,2 pads=1,1,1,1; out y";
    use_settings("threads = 2");
    cr_assert_geq(assert_as_when_watched(text, true), 4);
    assert_matches_unfused(context, text);
}

Test(groups, a_strangers_kernel_joins_by_declaring_its_rows)
{
    char text[TEXT_BYTES];
    use_settings("threads = 1\n[plugins]\nenable = smear, " DEFAULT_BACKENDS);
    start_chain(text, 30);
    APPEND(text, "mine/Smear t0 -> s; MaxPool s -> p kernel_shape=1,8 strides=1,8; out p");
    cr_assert_eq(assert_as_when_watched(text, true), 3);
}

Test(groups, a_band_is_refused_outside_the_output_or_of_a_kernel_that_declares_none)
{
    const struct conv conv = conv_square(1, 8, 8, 12, 3);
    struct job job = conv_job(&conv, OPD_F32, OPD_NHWC);
    job_set(&job, "filter", CONSTANT, job_get(&job, "filter"));
    opd_plan *whole = NULL, *band = NULL;
    assert_ok(job_plan(context, &job, "dense_simd:direct", &whole));
    assert_fails(opd_plan_band(whole, 8, 5, &band), OPD_INVALID_ARGUMENT, "no band of 12");
    assert_ok(opd_plan_band(whole, 8, 4, &band));
    opd_plan_destroy(whole);
    cr_assert_eq(opd_plan_tensor(band, "input")->dims[2], 5);
    opd_plan_destroy(band);
    assert_ok(job_plan(context, &job, "reference", &whole));
    assert_fails(opd_plan_band(whole, 0, 4, &band), OPD_INVALID_ARGUMENT, "no rows to cut");
    opd_plan_destroy(whole);
}

/* The branches of an Inception block, and a layer that overwrites what one of them reads. */
Test(groups, narrow_branches_run_side_by_side_on_many_threads)
{
    const char *const text = "in x f32 1,32,8,8; const a f32 32,32,1,1; const b f32 32,32,1,1; "
                             "const c f32 32,32,1,1; const j f32 32,96,1,1; "
                             "Conv x a -> t; Conv t b -> p; Conv p c -> q; Conv t c -> r; Conv r a "
                             "-> s; Conv x b -> u; Add u t -> v; Conv v a -> w; "
                             "Concat q s w -> k axis=1; Conv k j -> y; out y";
    use_settings("threads = 20");
    for (int i = 0; i < 20; i++)
        cr_assert_geq(assert_as_when_watched(text, false), 4);
    assert_matches_unfused(context, text);
    use_settings("threads = 1");
    cr_assert_eq(assert_as_when_watched(text, false), 0);
}

Test(groups, layers_that_read_one_input_share_its_conversion)
{
    const char *const text =
        "in x f32 1,24,9,11; const a f32 16,24,3,3; const b f32 16,24,1,1; out y z; "
        "Conv x a -> p pads=1,1,1,1; MaxPool x -> m kernel_shape=2,2; Conv x b -> q; Add p q -> y; "
        "Conv m b -> z";
    int conversions = 0;
    for (const opd_node_info *const *node = net_run(context, text, NULL).info->nodes; *node; node++)
        for (const opd_step_info *const *step = opd_plan_describe((*node)->plan)->steps; *step;
             step++)
            conversions += strcmp((*step)->op, "reorder") == 0 &&
                           opd_plan_tensor((*node)->plan, "input")->layout == OPD_NCHW &&
                           !(*step)->once;
    cr_assert_eq(conversions, 1);
    assert_matches_unfused(context, text);
}
