/* sizes MODEL SHAPE...
 *
 * Runs a model with one f32 input once on each shape, such as 1x3x48x320, in one session. It prints
 * the seconds for all of it, loading included, and then the median milliseconds that a shape after
 * the first took to plan. bench/sizes.py runs it beside ONNX Runtime. */
#include "timing.h"

#include <opdock/graph.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(opd_status status)
{
    if (status == OPD_OK)
        return;
    fprintf(stderr, "sizes: %s\n", opd_last_error());
    exit(1);
}

static void note_first_node(void *user, const opd_node_info *node, const void *const *inputs)
{
    (void)node, (void)inputs;
    double *first = user;
    *first = *first ? *first : seconds_on(CLOCK_MONOTONIC);
}

/* Returns the seconds until its first node ran. */
static double run(opd_session *session, char *shape)
{
    opd_desc desc = {sizeof desc, .dtype = OPD_F32};
    for (char *size = NULL; desc.rank < OPD_MAX_RANK && (size = strsep(&shape, "x"));)
        desc.dims[desc.rank++] = strtoll(size, NULL, 10);
    size_t bytes = 0;
    must(opd_desc_bytes(&desc, &bytes));
    float *input = malloc(bytes);
    for (size_t i = 0; input && i < bytes / sizeof *input; i++)
        input[i] = 0.5F;
    opd_results *results = NULL;
    double first = 0;
    const double start = seconds_on(CLOCK_MONOTONIC);
    must(opd_session_watch(session, (const opd_desc *[]){&desc}, (const void *[]){input},
                           note_first_node, &first, &results));
    opd_results_destroy(results);
    free(input);
    return first - start;
}

int main(int argc, char **argv)
{
    enum { MOST_SHAPES = 4096 };
    static double planning[MOST_SHAPES];
    const int count = argc - 2;
    if (count < 2 || count > MOST_SHAPES) {
        fprintf(stderr, "Usage: sizes MODEL SHAPE SHAPE...\n");
        return 2;
    }
    const double start = seconds_on(CLOCK_MONOTONIC);
    opd_context *context = NULL;
    opd_model *model = NULL;
    opd_session *session = NULL;
    must(opd_context_create(NULL, &context));
    must(opd_model_load(context, argv[1], &model));
    must(opd_session_create(model, NULL, &session));
    for (int i = 0; i < count; i++)
        planning[i] = run(session, argv[2 + i]);
    qsort(planning + 1, (size_t)count - 1, sizeof *planning, compare_doubles);
    printf("%.3f %.3f\n", seconds_on(CLOCK_MONOTONIC) - start, 1e3 * planning[1 + (count - 1) / 2]);
    opd_session_destroy(session);
    opd_model_destroy(model);
    opd_context_destroy(context);
    return 0;
}
