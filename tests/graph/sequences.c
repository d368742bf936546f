/* Sequences of tensors, and Scan. */
#include "fixture.h"

#include <opdock/desc.h>

GRAPH_SUITE(sequences);

/* Runs the nodes on x = 1 2 3 4 5 6. The caller destroys the results. */
static opd_status try_nodes(const char *nodes, opd_results **results)
{
    const struct tensor *x =
        tensor_of(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 6), VALUES(1, 2, 3, 4, 5, 6));
    opd_session *session = NULL;
    assert_ok(opd_session_create(
        model_of(context, TEXT("in x f32 n; const zero s64 - 0; const last s64 - -1; "
                               "const three s64 - 3; const cuts s64 3 1,3,2; %s; out y",
                               nodes)),
        NULL, &session));
    const opd_status status = opd_session_run(session, (const opd_desc *[]){&x->desc},
                                              (const void *[]){x->data}, results);
    opd_session_destroy(session);
    return status;
}

/* A sequence's tensors have bars between them. */
static const char *text_of(const char *nodes)
{
    static char text[256];
    opd_results *results = NULL;
    assert_ok(try_nodes(nodes, &results));
    const opd_sequence one = {sizeof one, 1, &results->outputs[0]->desc,
                              (const void *const *)results->data};
    const opd_sequence *all = results->outputs[0]->is_sequence ? results->data[0] : &one;
    *text = '\0';
    for (int64_t i = 0; i < all->count; i++)
        for (int64_t e = 0; e < opd_element_count(all->descs[i]); e++)
            APPEND(text, "%s%g",
                   e   ? " "
                   : i ? " | "
                       : "",
                   element_value(all->descs[i]->dtype,
                                 (const char *)all->data[i] + byte_offset(all->descs[i], e)));
    opd_results_destroy(results);
    return text;
}

#define SPLIT "SplitToSequence x cuts -> s; "

Test(sequences, give_their_known_values)
{
    static const char *const cases[][2] = {
        {"SplitToSequence x cuts -> y", "1 | 2 3 4 | 5 6"},
        {SPLIT "SequenceAt s last -> y", "5 6"},
        {SPLIT "SequenceErase s zero -> y", "2 3 4 | 5 6"},
        {SPLIT "SequenceInsert s x last -> t; SequenceLength t -> y", "4"},
        {SPLIT "Neg x -> m; SequenceInsert s m last -> y", "1 | 2 3 4 | -1 -2 -3 -4 -5 -6 | 5 6"},
        {SPLIT "SequenceErase s -> t; ConcatFromSequence t -> y axis=0", "1 2 3 4"},
        {SPLIT "graph b; in v f32 k; ReduceSum v -> r; out r; SequenceMap s -> y body=&b",
         "1 | 9 | 11"},
        {"SequenceEmpty -> e; graph b; in i s64 -; in c bool -; in s f32 k; Gather x i -> v; "
         "SequenceInsert s v zero -> t; out c t; Loop three _ e -> y body=&b",
         "3 | 2 | 1"},
        {"const start f32 - 0; graph b; in t f32 -; in v f32 -; Add t v -> u; Neg u -> w; out u w; "
         "Scan start x -> total y body=&b num_scan_inputs=1 scan_input_directions=1,",
         "-6 -11 -15 -18 -20 -21"}};
    for (int i = 0; i < COUNT(cases); i++)
        cr_assert_str_eq(text_of(cases[i][0]), cases[i][1], "%s", cases[i][0]);
}

Test(sequences, a_bad_position_or_length_names_the_node)
{
    static const char *const cases[] = {SPLIT "SequenceAt s three -> y",
                                        SPLIT "SequenceErase s three -> y",
                                        "SequenceEmpty -> e; SequenceErase e -> y",
                                        "SplitToSequence x zero -> y",
                                        "const few s64 2 1,2; SplitToSequence x few -> y",
                                        SPLIT "SequenceInsert s cuts -> y"};
    for (int i = 0; i < COUNT(cases); i++) {
        opd_results *results = NULL;
        assert_fails(try_nodes(cases[i], &results), OPD_INVALID_ARGUMENT, "'y'");
    }
    assert_not_loaded("in x f32 2; SequenceConstruct x -> s; Relu s -> y; out y",
                      OPD_INVALID_ARGUMENT, "its input 's' is a sequence");
}

Test(sequences, a_network_points_to_sessions)
{
    opd_network *network = NULL;
    assert_fails(
        opd_network_create(model_of(context, "in x f32 2; SequenceConstruct x x -> y; out y"), NULL,
                           NULL, NULL, &network),
        OPD_DECLINED, "session");
}
