#include "favorites.h"

#include <math.h>

/* A layer is known by its operator and its largest weights, which all imports of a model share. */
struct layer {
    const opd_op_info *op;
    const opd_weights *weights;
};

static struct layer layer_of(const struct frozen_node *node)
{
    struct layer layer = {node->op, NULL};
    size_t largest = 0;
    for (int i = 0; i < node->input_count; i++) {
        const struct frozen_value *input = node->inputs[i];
        if (input && input->weights && input->weight_bytes > largest) {
            layer.weights = input->weights;
            largest = input->weight_bytes;
        }
    }
    return layer;
}

struct favorite favorite_for(struct favorites *favorites, const struct frozen_node *node)
{
    const struct layer layer = layer_of(node);
    if (!layer.weights)
        return (struct favorite){0};
    const struct lru_key key = lru_key((const struct piece[]){{&layer, sizeof layer}}, 1);
    pthread_mutex_lock(&favorites->lock);
    const struct favorite *favorite = lru_find(&favorites->by_weights, &key);
    pthread_mutex_unlock(&favorites->lock);
    return favorite ? *favorite : (struct favorite){0};
}

const char *choose_favorite(struct favorites *favorites, const struct frozen_node *node,
                            const opd_plan *plan, double memory_price)
{
    const opd_plan_info *info = opd_plan_describe(plan);
    const struct layer layer = layer_of(node);
    bool has_packed = false;
    for (const opd_step_info *const *step = info->steps; *step; step++)
        has_packed |= (*step)->once;
    if (!has_packed || !layer.weights)
        return NULL;
    const struct lru_key key = lru_key((const struct piece[]){{&layer, sizeof layer}}, 1);
    const struct favorite favorite = {
        scope_print(favorites->scope, "%s:%s", info->backend, info->kernel), memory_price};
    lru_add(&favorites->by_weights, scope_array(favorites->scope, key.entry_bytes, 1), &key,
            KEEP(favorites->scope, favorite), 0);
    return favorite.kernel;
}

/* A layer multiplies about as often as the root of the product of its three tensors' sizes. That is
 * exact for matrices. A convolution has more by the side of its filter, which Winograd saves. */
static double products_in(const struct frozen_node *node, double weights, const int64_t *sizes)
{
    const struct frozen_value *in = node->inputs[0], *out = node->outputs[0];
    return in && out
               ? sqrt(weights * (double)frozen_count(in, sizes) * (double)frozen_count(out, sizes))
               : 0;
}

/* Each percent that is added to the memory has to save `rate` percent of the time. */
double memory_price_of(const struct favorites *favorites, const struct frozen_node *nodes,
                       int count, const int64_t *sizes)
{
    /* Once a session is open, a price that followed each run's sizes would have the weights packed
     * again and again. This one is that of a large network. */
    const double FIXED_PRICE = 0.04;
    if (favorites && !favorites->is_choosing)
        return FIXED_PRICE;
    const bool spares = favorites && favorites->spares_memory;
    /* The least price is for sizes that were guessed too small. */
    const double rate = spares ? 0.15 : 0.025, least = spares ? 0.014 : 0;
    /* Estimates: of one core's speed, and of a small program that has held the weights twice. */
    const double PRODUCTS_PER_NANOSECOND = 60, PROGRAM_BYTES = 64 << 20;
    double products = 0, bytes = PROGRAM_BYTES;
    for (const struct frozen_node *node = nodes; node < nodes + count; node++)
        for (int i = 1; node->kind == COMPUTE && i < node->input_count; i++) {
            const struct frozen_value *input = node->inputs[i];
            if (!input || !input->weights || input->rank < 2)
                continue;
            products += products_in(node, (double)frozen_count(input, sizes), sizes);
            bytes += 2 * (double)input->weight_bytes;
        }
    return fmin(1, fmax(least, rate * products / PRODUCTS_PER_NANOSECOND / bytes));
}
