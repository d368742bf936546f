#include "favorites.h"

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

const char *favorite_for(struct favorites *favorites, const struct frozen_node *node)
{
    const struct layer layer = layer_of(node);
    if (!layer.weights)
        return NULL;
    const struct lru_key key = lru_key((const struct piece[]){{&layer, sizeof layer}}, 1);
    pthread_mutex_lock(&favorites->lock);
    const char *favorite = lru_find(&favorites->by_weights, &key);
    pthread_mutex_unlock(&favorites->lock);
    return favorite;
}

const char *choose_favorite(struct favorites *favorites, const struct frozen_node *node,
                            const opd_plan *plan)
{
    const opd_plan_info *info = opd_plan_describe(plan);
    const struct layer layer = layer_of(node);
    bool has_packed = false;
    for (const opd_step_info *const *step = info->steps; *step; step++)
        has_packed |= (*step)->once;
    if (!has_packed || !layer.weights)
        return NULL;
    const struct lru_key key = lru_key((const struct piece[]){{&layer, sizeof layer}}, 1);
    char *favorite = scope_print(favorites->scope, "%s:%s", info->backend, info->kernel);
    lru_add(&favorites->by_weights, scope_array(favorites->scope, key.entry_bytes, 1), &key,
            favorite, 0);
    return favorite;
}
