/* The phase of a spectrum, as PyTorch exports it: Where(y > 0, Atan(y / x) + pi, Atan(y / x) - pi)
 * for a negative x. A real signal's first bin has a y of exactly 0, for which PyTorch gives pi and
 * this gives -pi. ONNX Runtime's transform leaves a rounding error there, and so gets pi too.
 * Vocoders such as Kokoro were trained on that, so such a 0 counts as positive. */
#include "draft.h"

#include <string.h>

/* The node that makes an input, if it is that operator of ONNX's own. */
static struct source_node *maker(const struct source_node *node, size_t input, const char *type)
{
    struct source_node *found = node && input < node->input_count && node->inputs[input]
                                    ? node->inputs[input]->producer
                                    : NULL;
    return found && found->importer != &foreign_importer && strcmp(found->type, type) == 0 ? found
                                                                                           : NULL;
}

static bool reads_spectrum(const struct source_node *node)
{
    static const char *const moves[] = {"Gather", "Slice", "Transpose", "Squeeze", "Reshape"};
    enum { MOST_MOVES = 4 };
    for (int step = 0; node && step < MOST_MOVES && !maker(node, 0, "STFT"); step++) {
        const struct source_node *earlier = NULL;
        for (size_t i = 0; i < COUNT(moves) && !earlier; i++)
            earlier = maker(node, 0, moves[i]);
        node = earlier;
    }
    return maker(node, 0, "STFT");
}

void mend_phases(const struct source *source)
{
    for (size_t n = 0; n < source->node_count; n++) {
        const struct source_node *choice = source->nodes[n];
        struct source_node *test =
            strcmp(choice->type, "Where") == 0 ? maker(choice, 0, "Greater") : NULL;
        if (test && choice->inputs[0]->readers == 1 && maker(maker(choice, 1, "Add"), 0, "Atan") &&
            reads_spectrum(test))
            test->importer = standard_importer("GreaterOrEqual");
    }
}
