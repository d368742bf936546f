/* A constant that follows from weights alone belongs to the model, under the node that makes it. So
 * a network for new shapes finds the same blob, and its packings, with nothing computed again. A
 * large one is not even kept: it is computed when a kernel packs it. */
#include "../ir.h"

#include <string.h>

enum {
    KEPT_BYTES = 32 << 10, /* Biases and scales, but few filters. */
    MOST_STEPS = 16        /* A longer derivation is too slow to repeat. */
};

struct recipe {
    struct blob blob; /* First, so that `compute` gets from one to the other. */
    struct node node;
};

/* The operators that computing it would run, or 0 if it is not to be a recipe. */
static int count_steps(const struct node *node)
{
    bool has_weights = false;
    int steps = 1;
    for (int i = 0; i < node->input_count && steps <= MOST_STEPS; i++) {
        const struct blob *blob = node->inputs[i] ? node->inputs[i]->blob : NULL;
        if (blob && !blob->permanent && blob->bytes > TINY_BYTES)
            return 0;
        has_weights |= blob && blob->permanent;
        steps += blob ? blob->steps : 0;
    }
    return has_weights && steps <= MOST_STEPS ? steps : 0;
}

static void add_text(struct key *key, const char *text)
{
    key_add(key, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void add_quantization(struct key *key, const struct quantization *q)
{
    KEY_ADD(key, q->count);
    KEY_ADD(key, q->axis);
    key_add(key, q->scales, (size_t)q->count * sizeof *q->scales);
    key_add(key, q->zero_points, (size_t)q->count * sizeof *q->zero_points);
}

static void add_input(struct key *key, int slot, const struct value *input)
{
    const struct blob *blob = input->blob;
    const int64_t place[] = {slot, input->offset, (int64_t)blob->bytes,
                             blob->permanent ? (intptr_t)blob : 0};
    KEY_ADD(key, place);
    key_add_desc(key, (const opd_desc[]){desc_of(input)});
    add_quantization(key, &input->quantization);
    if (!blob->permanent)
        key_add(key, blob->data, blob->bytes);
}

void key_add_operator(struct graph *g, struct key *key, const struct node *node)
{
    const int kind[] = {node->kind, node->axis, (int)precision_of(g, node)};
    KEY_ADD(key, kind);
    add_text(key, node->foreign ? node->foreign->backend : NULL);
    add_text(key, node->op);
    for (const struct attr *attr = node->attrs; attr; attr = attr->next) {
        add_text(key, attr->name);
        add_text(key, attr->text     ? attr->text
                      : attr->ints   ? "ints"
                      : attr->floats ? "floats"
                                     : "sizes");
        const intptr_t others[] = {attr->count, (intptr_t)attr->texts, (intptr_t)attr->tensor};
        KEY_ADD(key, others);
        key_add(key, attr->ints, attr->ints ? (size_t)attr->count * sizeof *attr->ints : 0);
        key_add(key, attr->floats, attr->floats ? (size_t)attr->count * sizeof *attr->floats : 0);
        for (int i = 0; attr->sizes && i < attr->count; i++)
            key_add(key, &(int){size_slot(g->sizes, attr->sizes[i])}, sizeof(int));
    }
    add_text(key, NULL);
}

static void describe(struct graph *g, struct key *key, const struct node *node)
{
    key_add_operator(g, key, node);
    key_add_desc(key, (const opd_desc[]){pinned_desc(&node->outputs[0]->shape)});
    add_quantization(key, &node->outputs[0]->quantization);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            add_input(key, i, node->inputs[i]);
}

static void *keep(struct scope *scope, const void *from, size_t bytes)
{
    return from ? scope_copy(scope, from, bytes) : NULL;
}

void keep_quantization(struct scope *scope, struct quantization *q)
{
    q->scales = keep(scope, q->scales, (size_t)q->count * sizeof *q->scales);
    q->zero_points = keep(scope, q->zero_points, (size_t)q->count * sizeof *q->zero_points);
}

static struct value **keep_values(struct scope *scope, struct value *const *values, int count)
{
    struct value **kept = NEW(scope, struct value *, count);
    for (int i = 0; i < count; i++) {
        kept[i] = keep(scope, values[i], sizeof **values);
        if (!values[i])
            continue;
        keep_quantization(scope, &kept[i]->quantization);
        kept[i]->shape = shape_of_desc((const opd_desc[]){pinned_desc(&values[i]->shape)});
        const struct blob *blob = values[i]->blob;
        if (blob && !blob->permanent)
            kept[i]->blob = keep(
                scope, &(struct blob){keep(scope, blob->data, blob->bytes), .bytes = blob->bytes},
                sizeof *blob);
    }
    return kept;
}

struct attr *keep_attrs(struct scope *scope, struct attr *attrs)
{
    for (struct attr **link = &attrs; *link; link = &(*link)->next) {
        struct attr *attr = *link = scope_copy(scope, *link, sizeof **link);
        attr->name = scope_text(scope, attr->name);
        attr->text = attr->text ? scope_text(scope, attr->text) : NULL;
        attr->ints = keep(scope, attr->ints, (size_t)attr->count * sizeof *attr->ints);
        attr->floats = keep(scope, attr->floats, (size_t)attr->count * sizeof *attr->floats);
    }
    return attrs;
}

/* A copy that outlives the graph. The name of its operator already does. */
static struct node keep_node(struct scope *scope, struct node node)
{
    node.inputs = keep_values(scope, node.inputs, node.input_count);
    node.outputs = keep_values(scope, node.outputs, 1);
    node.attrs = keep_attrs(scope, node.attrs);
    return node;
}

static void compute(const struct blob *blob, void *to)
{
    evaluate(blob->home->context, &((const struct recipe *)blob)->node, &to);
}

static struct recipe *make_recipe(struct graph *g, const struct node *node, int steps)
{
    const size_t bytes = desc_bytes((const opd_desc[]){pinned_desc(&node->outputs[0]->shape)});
    void *result = bytes < KEPT_BYTES ? scope_array(g->scope, bytes, 1) : NULL;
    if (result)
        evaluate(g->scope->context, node, &result);
    struct recipe *recipe = NEW(g->model_scope, struct recipe, 1);
    recipe->blob = (struct blob){
        keep(g->model_scope, result, bytes), .bytes = bytes,         .permanent = true,
        .compute = result ? NULL : compute,  .home = g->model_scope, .steps = steps};
    if (!result)
        recipe->node = keep_node(g->model_scope, *node);
    return recipe;
}

struct blob *recipe_for(struct graph *g, const struct node *node)
{
    const int steps = count_steps(node);
    if (!steps)
        return NULL;
    struct key key = {.scope = g->scope};
    describe(g, &key, node);
    const struct lru_key wanted = LRU_KEY(&key);
    struct recipe *recipe = lru_find(&g->derived->recipes, &wanted);
    if (!recipe) {
        recipe = make_recipe(g, node, steps);
        lru_add(&g->derived->recipes, scope_array(g->model_scope, wanted.entry_bytes, 1), &wanted,
                recipe, 0);
    }
    scope_free(g->scope, key.bytes);
    return &recipe->blob;
}
