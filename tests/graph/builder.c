/* Models that are built in memory, and questions about single nodes. */
#include "fixture.h"

#include <opdock/builder.h>

GRAPH_SUITE(builder);

enum { FLOAT = 1, INT16 = 5, INT64 = 7, STRING, BOOL, COMPLEX64 = 14 };

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#define VALUE(...) (&(opd_onnx_value){.size = sizeof(opd_onnx_value), __VA_ARGS__})
#define UNKNOWN(name) VALUE(name, 0, OPD_INFER_RANK)
#define TENSOR(...) (&(opd_onnx_tensor){.size = sizeof(opd_onnx_tensor), __VA_ARGS__})
#define ATTR(...) (&(opd_onnx_attr){.size = sizeof(opd_onnx_attr), __VA_ARGS__})
#define ATTRS(...) ((const opd_onnx_attr *const[]){__VA_ARGS__, NULL})
#define NODE(type, ...) (&(opd_onnx_node){.size = sizeof(opd_onnx_node), type, 20, __VA_ARGS__})
#define KNOWN(...) ((const opd_onnx_value *const[]){__VA_ARGS__, NULL})
#define ADD(builder, ...) opd_builder_add_node((builder), NODE(__VA_ARGS__))

static opd_status add_double(void *user, opd_builder *builder, const char **results)
{
    results[0] = "twice";
    return ADD(builder, "Add", NAMES(user, user), NAMES("twice"));
}

static const char network_text[] =
    "in x f32 n,3,8,8; in c bool -; external w f32 4,3,3,3 w 0; const top f32 - 0.5; "
    "Conv x w -> a pads=1,1,1,1 auto_pad=NOTSET; Clip a _ top -> b; "
    "graph t; LeakyRelu b -> l alpha=0.25; out l; graph e; Add b b -> d; out d; "
    "If c -> y then_branch=&t else_branch=&e; out y";

/* The same network, with its nodes out of order, and a function in the second branch. */
static opd_status add_network(opd_builder *b, const float *filter)
{
    opd_builder *yes = NULL, *no = NULL;
    OPD_TRY(opd_builder_subgraph(b, &yes));
    OPD_TRY(opd_builder_subgraph(b, &no));
    OPD_TRY(
        ADD(yes, "LeakyRelu", NAMES("b"), NAMES("l"), ATTRS(ATTR("alpha", OPD_ONNX_FLOAT, 0.25F))));
    OPD_TRY(ADD(no, "Double", NAMES("b"), NAMES("d"), .domain = "my", .expand = add_double,
                .user = "b"));
    OPD_TRY(opd_builder_add_output(yes, UNKNOWN("l")));
    OPD_TRY(opd_builder_add_output(no, UNKNOWN("d")));
    OPD_TRY(opd_builder_add_output(b, UNKNOWN("y")));
    OPD_TRY(ADD(b, "If", NAMES("c"), NAMES("y"),
                ATTRS(ATTR("then_branch", OPD_ONNX_GRAPH, .g = yes),
                      ATTR("else_branch", OPD_ONNX_GRAPH, .g = no))));
    OPD_TRY(ADD(b, "Clip", NAMES("a", "", "top"), NAMES("b")));
    OPD_TRY(ADD(b, "Constant", NULL, NAMES("top"),
                ATTRS(ATTR("value", OPD_ONNX_TENSOR,
                           .t = TENSOR(FLOAT, .data = &(float){0.5F}, .bytes = 4)))));
    OPD_TRY(ADD(
        b, "Conv", NAMES("x", "w"), NAMES("a"),
        ATTRS(ATTR("pads", OPD_ONNX_INTS, .count = 4, .ints = DIMS(1, 1, 1, 1)),
              ATTR("auto_pad", OPD_ONNX_STRING, .s = "NOTSET and more", .lengths = &(size_t){6}))));
    OPD_TRY(
        opd_builder_add_input(b, VALUE("x", FLOAT, 4, DIMS(-1, 3, 8, 8), (const char *[4]){"n"})));
    OPD_TRY(opd_builder_add_input(b, VALUE("w", FLOAT, 4)));
    OPD_TRY(opd_builder_add_input(b, VALUE("c", BOOL)));
    return opd_builder_add_weights(
        b, "w", TENSOR(FLOAT, 4, DIMS(4, 3, 3, 3), filter, 108 * sizeof *filter));
}

static void count_call(void *user)
{
    ++*(int *)user;
}

static opd_status build_network(const float *filter, int *releases, opd_model **model)
{
    const opd_property *metadata[] = {&(opd_property){sizeof(opd_property), "labels", "a,b"}, NULL};
    const opd_builder_options options = {sizeof options, .producer = "a test", .metadata = metadata,
                                         .release = count_call, .user = releases};
    opd_builder *builder = NULL;
    OPD_TRY(opd_builder_create(context, &options, &builder));
    add_network(builder, filter); /* A failure is final, so the last call reports it. */
    const opd_status status = opd_builder_finish(builder, model);
    opd_builder_destroy(builder);
    return status;
}

Test(builder, a_built_model_is_the_one_that_its_file_gives)
{
    struct tensor *filter = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 4, 3, 3, 3));
    write_bytes("w", filter->data, 108 * sizeof(float));
    opd_model *model = NULL;
    int releases = 0;
    assert_ok(build_network(filter->data, &releases, &model));
    memset(filter->data, 0, 108 * sizeof(float));

    const opd_model_info *info = opd_model_describe(model);
    cr_assert_str_eq(TEXT("%s %s %s %s %s", info->producer, info->metadata[0]->value,
                          info->inputs[0]->dim_names[0], info->inputs[1]->name,
                          info->outputs[0]->name),
                     "a test a,b n c y");
    cr_assert(!info->inputs[2] && info->inputs[0]->desc->dims[0] == -1 &&
              info->inputs[1]->fixes_shapes);
    for (int truth = 0; truth < 2; truth++) {
        struct tensor *inputs[] = {
            tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, 3, 8, 8)),
            tensor_full(&(opd_desc){sizeof(opd_desc), .dtype = OPD_BOOL}, truth), NULL};
        const struct tensor *expected = net_run(context, network_text, inputs).outputs[0];
        cr_assert_eq(difference(net_run_model(model, inputs, NULL).outputs[0], expected), 0);
    }
    opd_model_destroy(model);
    cr_assert_eq(releases, 0, "a network still has the model");
    nets_release();
    cr_assert_eq(releases, 1);
}

Test(builder, an_allocation_that_fails_loses_nothing)
{
    static const float filter[108];
    const long before = heap_use.bytes;
    for (long turn = 1, reached = 1; reached; turn++) {
        opd_model *model = NULL;
        int releases = 0;
        heap_use.fails_at = heap_use.calls + turn;
        const opd_status status = build_network(filter, &releases, &model);
        const opd_status answer =
            status ? status
                   : opd_onnx_supports(context, NODE("Relu", NAMES("x"), NAMES("y")), NULL);
        reached = heap_use.calls >= heap_use.fails_at;
        cr_assert_eq(answer, reached ? OPD_OUT_OF_MEMORY : OPD_OK, "allocation %ld: %s", turn,
                     opd_last_error());
        cr_assert_eq(!model, status != OPD_OK);
        opd_model_destroy(model);
        cr_assert(releases == 1 && heap_use.bytes == before, "allocation %ld", turn);
    }
}

enum { ROWS = 2000, COLUMNS = 384, TABLE_BYTES = sizeof(float) * ROWS * COLUMNS };
static size_t bytes_read;

static opd_status read_part(void *table, size_t offset, void *data, size_t bytes)
{
    memcpy(data, (const char *)table + offset, bytes);
    bytes_read += bytes;
    return OPD_OK;
}

static opd_status read_whole(void *table, void *data)
{
    return read_part(table, 0, data, TABLE_BYTES);
}

static opd_status supply_lent(void *table, opd_onnx_tensor *tensor)
{
    tensor->data = table;
    tensor->bytes = TABLE_BYTES;
    tensor->ownership = OPD_BORROW;
    return OPD_OK;
}

static opd_status supply_nothing(void *user, opd_onnx_tensor *tensor)
{
    (void)user, (void)tensor;
    return opd_fail(OPD_IO_ERROR, "the disk is gone");
}

/* Looks a row up. Returns how many copies of the table the model and a network hold. */
static long count_copies(opd_onnx_tensor *table, const float *values, size_t read_at_once)
{
    const long before = heap_use.bytes;
    opd_builder *b = NULL;
    opd_model *model = NULL;
    table->dims = DIMS(ROWS, COLUMNS);
    bytes_read = 0;
    assert_ok(opd_builder_create(context, NULL, &b) || opd_builder_add_weights(b, "table", table) ||
              opd_builder_add_weights(b, "unread", TENSOR(FLOAT, .supply = supply_nothing)) ||
              opd_builder_add_input(b, VALUE("i", INT64, 1)) ||
              ADD(b, "Gather", NAMES("table", "i"), NAMES("y")) ||
              opd_builder_add_output(b, UNKNOWN("y")) || opd_builder_finish(b, &model));
    opd_builder_destroy(b);
    cr_assert_eq(bytes_read, read_at_once);
    struct tensor *inputs[] = {tensor_full(OPD_DESC(OPD_S64, OPD_ROW_MAJOR, 1), ROWS - 1), NULL};
    cr_assert_arr_eq(net_run_model(model, inputs, NULL).out[0],
                     values + (ptrdiff_t)(ROWS - 1) * COLUMNS, COLUMNS * sizeof(float));
    const long copies = (heap_use.bytes - before) / TABLE_BYTES;
    nets_release();
    opd_model_destroy(model);
    return copies;
}

Test(builder, lent_weights_are_not_copied_and_a_reader_waits_until_it_is_needed)
{
    void *t = tensor_random(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, ROWS, COLUMNS))->data;
    cr_assert_eq(count_copies(TENSOR(FLOAT, 2, NULL, t, TABLE_BYTES, OPD_BORROW), t, 0), 0);
    cr_assert_eq(count_copies(TENSOR(FLOAT, 2, .supply = supply_lent, .user = t), t, 0), 0);
    cr_assert_eq(count_copies(TENSOR(FLOAT, 2, NULL, t, TABLE_BYTES, OPD_COPY), t, 0), 1);
    for (opd_ownership own = OPD_COPY; own <= OPD_BORROW; own++) {
        const size_t at_once = own == OPD_COPY ? TABLE_BYTES : 0;
        cr_assert_eq(count_copies(TENSOR(FLOAT, 2, .ownership = own, .read = read_whole, .user = t),
                                  t, at_once),
                     1);
        cr_assert_eq(
            count_copies(TENSOR(FLOAT, 2, .ownership = own, .read_part = read_part, .user = t), t,
                         at_once),
            1);
    }
}

/* `calls` may use a new builder `b`, its subgraph `sub`, and `model`. */
#define assert_misuse(calls, words)                                                        \
    do {                                                                                   \
        opd_builder *b = NULL, *sub = NULL;                                                \
        opd_model *model = NULL;                                                           \
        assert_ok(opd_builder_create(context, NULL, &b) || opd_builder_subgraph(b, &sub)); \
        assert_final(b, (calls), (words));                                                 \
        opd_model_destroy(model);                                                          \
    } while (0)

static void assert_final(opd_builder *builder, bool has_failed, const char *words)
{
    cr_assert(has_failed, "%s", words);
    assert_contains(opd_last_error(), words);
    opd_fail(OPD_DECLINED, "something else");
    cr_assert_neq(opd_builder_add_input(builder, VALUE("z", FLOAT)), OPD_OK);
    assert_contains(opd_last_error(), words);
    opd_builder_destroy(builder);
}

#define WEIGHTS(...) opd_builder_add_weights(b, "w", TENSOR(FLOAT, __VA_ARGS__))
#define FINISH(output) opd_builder_add_output(b, UNKNOWN(output)) || opd_builder_finish(b, &model)
#define IF(yes, no)                                            \
    ADD(b, "If", NAMES("c"), NAMES("y"),                       \
        ATTRS(ATTR("then_branch", OPD_ONNX_GRAPH, .g = (yes)), \
              ATTR("else_branch", OPD_ONNX_GRAPH, .g = (no))))

Test(builder, bad_use_gets_its_cause)
{
    static const float two[3];
    assert_misuse(opd_builder_add_node(b, NULL), "the opd_onnx_node is NULL");
    assert_misuse(opd_builder_add_input(b, &(opd_onnx_value){.name = "x"}),
                  "the opd_onnx_value's size is not set");
    assert_misuse(opd_builder_add_input(b, VALUE("x", FLOAT, -2)), "'x' has the rank -2");
    assert_misuse(opd_builder_add_input(b, VALUE("x", FLOAT, 1, DIMS(-3))), "the size -3");
    assert_misuse(WEIGHTS(2), "tensor 'w' has the rank 2, and no dims");
    assert_misuse(WEIGHTS(0), "tensor 'w': it needs exactly one of data, read and read_part");
    assert_misuse(WEIGHTS(1, DIMS(3), two, 8), "its shape 3 takes 12 bytes, but it has 8");
    assert_misuse(WEIGHTS(0, NULL, (const char *)two + 1, 4, OPD_BORROW), "not aligned for f32");
    assert_misuse(WEIGHTS(0, NULL, two, 4) || WEIGHTS(1, DIMS(0)), "'w' is a duplicate");
    assert_misuse(WEIGHTS(.supply = supply_nothing) || FINISH("w"), "tensor 'w': the disk is gone");
    assert_misuse(
        ADD(b, "Pad", NAMES("x"), NAMES("y"), ATTRS(ATTR("pads", OPD_ONNX_INTS, .count = 2))),
        "node 'y': the attribute pads has a count of 2, and no values");
    assert_misuse(IF(sub, NULL), "If needs a graph as its else_branch");
    assert_misuse(IF(sub, sub), "its else_branch is in use already");
    assert_misuse(IF(sub, b), "its else_branch is no subgraph of this builder's");
    assert_misuse(opd_builder_finish(sub, &model), "a subgraph is no model");
    assert_misuse(opd_builder_finish(b, &model), "the graph has no output");
    assert_misuse(ADD(b, "Relu", NAMES("x"), NAMES("y")) || FINISH("y"),
                  "node 'y' reads 'x', which nothing defines");
    assert_misuse(opd_builder_add_input(b, VALUE("x", STRING)) || FINISH("x"),
                  "opdock lacks the type string");
    assert_misuse(opd_builder_add_weights(b, "w", TENSOR(OPD_ONNX_SPARSE)) || FINISH("w"),
                  "sparse initializers");
    assert_misuse(WEIGHTS(0, NULL, two, 4) || FINISH("w") || ADD(sub, "Relu", NULL),
                  "has given its model already");
    assert_fails(opd_builder_add_output(NULL, UNKNOWN("y")), OPD_INVALID_ARGUMENT,
                 "builder is NULL");
    int releases = 0;
    const opd_builder_options options = {sizeof options, .release = count_call, .user = &releases};
    assert_fails(opd_builder_create(context, &options, NULL), OPD_INVALID_ARGUMENT, "is NULL");
    cr_assert_eq(releases, 1);
}

/* `list` is what the message says is lacking, or NULL if the node is supported. */
static void assert_answer(const opd_onnx_node *node, const opd_onnx_value *const *known,
                          const char *list)
{
    cr_assert_eq(opd_onnx_supports(context, node, known), list ? OPD_DECLINED : OPD_OK, "%s: %s",
                 node->type, opd_last_error());
    if (list)
        cr_assert_str_eq(opd_last_error(), TEXT("opdock lacks %s", list));
}

Test(builder, the_query_lists_what_a_node_lacks_as_the_loader_does)
{
    const char *const *x = NAMES("x"), *const *y = NAMES("y");
    assert_answer(NODE("Relu", x, y), NULL, NULL);
    assert_answer(NODE("NonZero", x, y), KNOWN(VALUE("x", BOOL, 2), VALUE("y", INT64, 2)), NULL);
    assert_answer(NODE("Loop", x, y, ATTRS(ATTR("body", OPD_ONNX_GRAPH))), NULL, NULL);
    assert_answer(NODE("Dropout", NAMES("x", "ratio"), y), KNOWN(VALUE("ratio", COMPLEX64)), NULL);
    assert_answer(NODE("ImageDecoder", x, y), NULL, "the operator ImageDecoder");
    assert_answer(NODE("Frob", x, y, .domain = "acme"), NULL, "the operator Frob of acme");
    assert_answer(
        NODE("Relu", x, y, ATTRS(ATTR("color", OPD_ONNX_INT))), KNOWN(VALUE("x", COMPLEX64, 9)),
        "Relu's attribute color, the type complex64 and a tensor of 9 axes (the limit is 8)");
    assert_answer(NODE("Resize", x, y, ATTRS(ATTR("mode", OPD_ONNX_STRING, .s = "area"))), NULL,
                  "Resize with mode = area");
    assert_answer(
        NODE("Constant", NULL, y, ATTRS(ATTR("value", OPD_ONNX_TENSOR, .t = TENSOR(STRING)))), NULL,
        "the type string");
    assert_fails(opd_onnx_supports(context, NODE("Add", x, y), NULL), OPD_INVALID_ARGUMENT,
                 "which no Add has");
}

Test(builder, the_query_declines_what_would_load_and_fail_later)
{
    const char *const *xw = NAMES("x", "w"), *const *y = NAMES("y");
    assert_answer(NODE("Conv", xw, y), KNOWN(UNKNOWN("x"), VALUE("w", FLOAT, 5)), NULL);
    assert_answer(NODE("Conv", xw, y), KNOWN(VALUE("y", FLOAT, 6)),
                  "Conv on 6 axes (the limit is 5)");
    assert_answer(NODE("Conv", xw, y), NULL, "Conv on an unknown number of axes (the limit is 5)");
    assert_answer(
        NODE("MaxPool", NAMES("x"), y,
             ATTRS(ATTR("kernel_shape", OPD_ONNX_INTS, .count = 4, .ints = DIMS(2, 2, 2, 2)))),
        NULL, "MaxPool on 6 axes (the limit is 5)");
    assert_answer(NODE("Tile", xw, y), KNOWN(VALUE("x", FLOAT, 8)),
                  "Tile on 8 axes (the limit is 7)");
    assert_answer(NODE("Dropout", NAMES("x", "", "trains"), y), NULL, "Dropout with training_mode");
    assert_answer(NODE("ScatterND", NAMES("x", "i", "u"), y,
                       ATTRS(ATTR("reduction", OPD_ONNX_STRING, .s = "add"))),
                  KNOWN(VALUE("x", BOOL, 2)), "ScatterND with reduction = add on the type bool");

    use_settings("[plugins]\nenable = blend, " DEFAULT_BACKENDS);
    assert_answer(NODE("SoftMix", xw, y, .domain = "com.blend"), NULL, NULL);
    assert_answer(NODE("SoftMix", xw, y, ATTRS(ATTR("color", OPD_ONNX_INT)), "com.blend"), NULL,
                  "SoftMix is not run by blend's operator second: it takes no attribute 'color'");
}

Test(builder, the_manuals_example_runs)
{
    assert_exits(0, "sed -n '/^```c$/,/^```$/{/```/!p}' '" SOURCE
                    "/docs/builder.md' >main.c && " COMPILER " -Wall -Werror -I'" SOURCE
                    "/include' main.c '" BUILD "/graph/.libs/libopdock-graph.so' '" BUILD
                    "/core/.libs/libopdock.so' -Wl,-rpath,'" BUILD "/graph/.libs:" BUILD
                    "/core/.libs' && ./a.out");
    cr_assert_str_eq(out, "3 -0.5\n");
}
