/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
#include "../../importer.h"

#include <string.h>

static struct value *total_of(struct graph *g, struct value *x)
{
    return reshape(g, reduce(g, "sum", flattened(g, x), 1), 0, NULL);
}

static struct value *likelihood_loss(const struct site *s, struct value *x)
{
    struct graph *g = s->g;
    const struct shape *shape = &x->shape;
    const struct size classes = shape->dims[1], rest = span(shape, 2, shape->rank);
    struct shape wanted = *shape;
    memmove(wanted.dims + 1, wanted.dims + 2, (size_t)(--wanted.rank - 1) * sizeof *wanted.dims);
    if (!is_equal_shape(&s->in[1]->shape, &wanted) ||
        (s->in[2] && !is_equal_shape(&s->in[2]->shape, SHAPE(0, classes))))
        refuse("its labels or weights do not suit scores of %s", shape_text(shape).text);
    struct value *labels = RESHAPE_TO(g, cast(g, s->in[1], OPD_S64), shape->dims[0], rest);
    struct value *is_ignored =
        has_attr(s, "ignore_index")
            ? compare(g, "equal", labels,
                      scalar_of(g, OPD_S64, SIZE(int_attr(s, "ignore_index", 0))))
            : constant_scalar(g, OPD_BOOL, 0);
    labels =
        checked_places(g, where(g, is_ignored, constant_scalar(g, OPD_S64, 0), labels), classes);
    struct value *zero = constant_scalar(g, shape->dtype, 0);
    struct value *weights =
        where(g, is_ignored, zero,
              s->in[2] ? gather(g, s->in[2], labels, 0)
                       : filled(g, SHAPE(shape->dtype, shape->dims[0], rest), 1));
    struct value *picked = gather(g, flattened(g, x), numbers_along(g, labels, classes), 0);
    struct value *losses =
        binary(g, "mul", where(g, is_ignored, zero, with_scalar(g, "mul", picked, -1)), weights);
    const char *reduction = text_attr(s, "reduction", "mean");
    if (strcmp(reduction, "none") == 0)
        return reshape_like(g, losses, &wanted);
    return strcmp(reduction, "sum") == 0
               ? total_of(g, losses)
               : binary(g, "div", total_of(g, losses), total_of(g, weights));
}

static struct value *loss(struct site *s)
{
    struct value *x = s->in[0];
    need_rank(x, 2, OPD_MAX_RANK);
    if (s->ours) {
        struct node *node = node_of(s->g, "log_softmax", x);
        set_int(s->g, node, "axis", 1);
        x = s->out[1] = node_emit(s->g, node, &x->shape);
    }
    return likelihood_loss(s, x);
}

#define ATTRS "ignore_index reduction=none|sum|mean"

const struct importer loss_importers[] = {
    {"NegativeLogLikelihoodLoss", loss, 2, 3, .attrs = ATTRS},
    {"SoftmaxCrossEntropyLoss", loss, 2, 3, ATTRS, .ours = "softmax"},
    {0}};
