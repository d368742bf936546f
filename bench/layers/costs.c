/* For bench/costs.py: dense_simd's kernels on the layers of the standard input, a line each.
 *
 *     costs estimate|measure [INI TEXT]
 *     in:   is_planar n c_in h w c_out kh kw stride pad dilation groups
 *     out:  KERNEL=NANOSECONDS for each that accepts gladly
 *
 * A layer is timed as a network runs it: on one thread, with its weights out of the caches, and its
 * input just written, unless that is a picture in planes. */
#include "../timing.h"
#include "op.h"

#include <math.h>
#include <opdock/desc.h>
#include <stdio.h>
#include <string.h>

enum { EVICTED_FLOATS = 12 << 20, RUNS = 4, MOST_WARM_SCRATCH = 1 << 20 };

void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(1);
}

/* Each is the sum of three even draws. With `are_rectified` half of them are 0. */
static float *floats_for(int64_t count, bool are_rectified)
{
    float *floats = aligned_alloc(64, ((size_t)count / 16 + 1) * 64);
    if (!floats)
        die("out of memory");
    for (int64_t i = 0; i < count; i++) {
        const double x = drand48() + drand48() + drand48() - 1.5;
        floats[i] = are_rectified && x < 0 ? 0 : (float)x;
    }
    return floats;
}

/* Brings it into the caches, as its last writer would have. */
static void touch(volatile float *floats, int64_t count)
{
    for (int64_t i = 0; i < count; i += 16)
        floats[i] = floats[i];
}

struct trial {
    opd_context *context;
    struct layer layer;
    struct descs descs;
};

/* With no filter in the layer, the plan is only good for its verdicts. */
static opd_plan *plan_for(const struct trial *t, const char *backends)
{
    opd_op *op = make_op(t->context, &t->layer, backends);
    opd_weights *filter = NULL;
    opd_plan *plan = NULL;
    must(t->layer.filter ? opd_weights_create(t->context, &t->descs.filter, t->layer.filter,
                                              OPD_BORROW, &filter)
                         : opd_weights_create_blank(t->context, &t->descs.filter, &filter));
    must(opd_op_set_weights(op, "filter", filter));
    must(opd_op_set_tensor(op, "input", &t->descs.input));
    must(opd_op_set_tensor(op, "output", &t->descs.output));
    must(opd_plan_create(op, &plan));
    opd_weights_release(filter);
    opd_op_destroy(op);
    return plan;
}

static double measure(const struct trial *t, const char *kernel)
{
    static float *evictor;
    evictor = evictor ? evictor : floats_for(EVICTED_FLOATS, false);
    char name[128];
    snprintf(name, sizeof name, "dense_simd:%s", kernel);
    opd_plan *plan = plan_for(t, name);
    const int64_t floats = (int64_t)(opd_plan_describe(plan)->scratch_bytes / sizeof(float)) + 1;
    float *scratch = floats_for(floats, false);
    opd_state *state = NULL;
    must(opd_state_create(plan, scratch, &state));
    double least = INFINITY;
    for (int run = 0; run < RUNS; run++) {
        touch(evictor, EVICTED_FLOATS);
        touch(scratch, floats < MOST_WARM_SCRATCH ? floats : MOST_WARM_SCRATCH);
        touch(t->layer.output, opd_element_count(&t->descs.output));
        touch(t->layer.input,
              t->descs.input.layout == OPD_NHWC ? opd_element_count(&t->descs.input) : 0);
        const double start = seconds_on(CLOCK_MONOTONIC);
        must(opd_plan_execute(plan, state, (const void *[]){t->layer.input},
                              (void *[]){t->layer.output}));
        least = fmin(least, seconds_on(CLOCK_MONOTONIC) - start);
    }
    opd_state_destroy(state);
    opd_plan_destroy(plan);
    free(scratch);
    return 1e9 * least;
}

static bool read_layer(struct trial *t)
{
    char line[256], *at = fgets(line, sizeof line, stdin);
    struct layer *l = &t->layer;
    int64_t is_planar = 0;
    int64_t *const sizes[] = {&is_planar, &l->n,  &l->c_in,   &l->h,   &l->w,        &l->c_out,
                              &l->kh,     &l->kw, &l->stride, &l->pad, &l->dilation, &l->groups};
    if (!at)
        return false;
    *l = (struct layer){.pass = FORWARD};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        *sizes[i] = strtol(at, &at, 10);
    if (l->stride < 1 || l->groups < 1)
        die("a layer takes twelve numbers");
    l->out_h = (l->h + 2 * l->pad - (l->kh - 1) * l->dilation - 1) / l->stride + 1;
    l->out_w = (l->w + 2 * l->pad - (l->kw - 1) * l->dilation - 1) / l->stride + 1;
    t->descs = descs_of(l, OPD_NHWC);
    t->descs.input = descs_of(l, is_planar ? OPD_NCHW : OPD_NHWC).input;
    return true;
}

int main(int argc, char **argv)
{
    const bool measures = argc > 1 && strcmp(argv[1], "measure") == 0;
    struct trial t;
    must(opd_context_create(
        &(opd_options){sizeof(opd_options), .config_text = argc > 2 ? argv[2] : NULL, .threads = 1},
        &t.context));
    while (read_layer(&t)) {
        opd_plan *plan = plan_for(&t, "dense_simd");
        if (measures) {
            t.layer.input = floats_for(opd_element_count(&t.descs.input), t.layer.c_in > 4);
            t.layer.filter = floats_for(opd_element_count(&t.descs.filter), false);
            t.layer.output = floats_for(opd_element_count(&t.descs.output), false);
        }
        for (const opd_verdict *const *at = opd_plan_describe(plan)->verdicts; *at; at++)
            if ((*at)->cost > 0 && (*at)->outcome <= OPD_PASSED_OVER)
                printf("%s=%.0f ", (*at)->kernel,
                       measures ? measure(&t, (*at)->kernel) : (*at)->cost);
        printf("\n");
        opd_plan_destroy(plan);
        free(t.layer.input);
        free(t.layer.filter);
        free(t.layer.output);
    }
    opd_context_destroy(t.context);
    return 0;
}
