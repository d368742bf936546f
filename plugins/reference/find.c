/* nonzero and suppress. */
#include "reference.h"

#include <math.h>

/* Reports `count` entries of `width` integers each, and clears the room after them. */
static opd_status finish(const opd_call *call, int64_t count, int64_t width)
{
    for (int64_t i = count * width; i < opd_element_count(call->setup->outputs[OPD_FOUND]); i++)
        write_integer(call, OPD_FOUND, i, 0);
    write_integer(call, OPD_FOUND_COUNT, 0, (uint64_t)count);
    return OPD_OK;
}

static opd_status run_nonzero(const opd_call *call)
{
    int64_t count = 0;
    for (int64_t i = 0; i < opd_element_count(call->setup->inputs[0]); i++)
        if (read_integer(call, 0, i))
            write_integer(call, OPD_FOUND, count++, (uint64_t)i);
    return finish(call, count, 1);
}

/* The boxes are numbered through all the images. */
static double overlap(const opd_call *call, int64_t a, int64_t b)
{
    double areas[] = {1, 1}, shared = 1;
    for (int axis = 0; axis < 2; axis++) {
        double low = -INFINITY, high = INFINITY;
        for (int i = 0; i < 2; i++) {
            const double one = read_element(call, OPD_SUPPRESS_BOXES, 4 * (i ? b : a) + axis);
            const double other = read_element(call, OPD_SUPPRESS_BOXES, 4 * (i ? b : a) + axis + 2);
            areas[i] *= fabs(one - other);
            low = fmax(low, fmin(one, other));
            high = fmin(high, fmax(one, other));
        }
        shared *= fmax(high - low, 0);
    }
    return shared / (areas[0] + areas[1] - shared);
}

static opd_status prepare_suppress(opd_setup *setup)
{
    const opd_suppress_params *p = setup->params;
    setup->scratch_bytes = (size_t)p->boxes * sizeof(struct ranked);
    return OPD_OK;
}

/* The boxes that count, in one image's class. */
static struct queue candidates(const opd_call *call, int64_t list)
{
    const opd_suppress_params *p = call->params;
    struct queue queue = {.entries = call->scratch};
    for (int64_t box = 0; box < p->boxes; box++) {
        const double score = read_element(call, OPD_SUPPRESS_SCORES, list * p->boxes + box);
        if (score > p->score_threshold)
            queue_add(&queue, (struct ranked){.real = score, .place = box});
    }
    return queue;
}

static opd_status run_suppress(const opd_call *call)
{
    const opd_suppress_params *p = call->params;
    const opd_desc *found = call->setup->outputs[OPD_FOUND];
    int64_t count = 0;
    for (int64_t list = 0; list < p->images * p->classes; list++) {
        const int64_t image = list / p->classes, first = count;
        for (struct queue left = candidates(call, list); left.count && count - first < p->limit;) {
            const int64_t box = queue_take(&left);
            bool is_kept = true;
            for (int64_t i = first; is_kept && i < count; i++) {
                const int64_t kept =
                    integer_load(OPD_S64, call->outputs[OPD_FOUND], offset_of(found, 3 * i + 2));
                is_kept = !((float)overlap(call, image * p->boxes + box, image * p->boxes + kept) >
                            (float)p->iou_threshold);
            }
            const int64_t entry[] = {image, list % p->classes, box};
            for (int i = 0; is_kept && i < 3; i++)
                write_integer(call, OPD_FOUND, 3 * count + i, (uint64_t)entry[i]);
            count += is_kept;
        }
    }
    return finish(call, count, 3);
}

const struct entry find_list[] = {
    {"nonzero", OPD_DTYPE_BIT(OPD_BOOL), .execute = run_nonzero},
    {"suppress", FLOATS, .execute = run_suppress, .prepare = prepare_suppress},
    {0}};
