#include "trial.h"

#include "frozen.h"

#include <string.h>

struct trial {
    opd_context *context;
    struct frozen_node node;
    const char *backends;
    bool infers;        /* Its outputs have no shapes yet. */
    bool needs_willing; /* A reluctant kernel counts as none. */
    opd_plan *plan;     /* For the inputs of the import, or NULL. Later ones reshape it. */
};

static void release_trial(void *object)
{
    opd_plan_destroy(((struct trial *)object)->plan);
}

/* With `has_weights`, constant inputs are weights. Otherwise they are inputs like any other. */
static struct trial *trial_new(struct graph *g, const struct node *node, bool has_weights)
{
    struct trial *trial = NEW(g->home, struct trial, 1);
    *trial = (struct trial){g->scope->context, .node = freeze_node(g, node)};
    scope_own(g->home, trial, release_trial);
    for (int i = 0; i < node->input_count; i++) {
        const struct value *input = node->inputs[i];
        if (!input)
            continue;
        struct value plain = {input->shape, .quantization = input->quantization};
        trial->node.inputs[i] = freeze_value(g, &plain);
        if (has_weights && is_constant(input))
            trial->node.inputs[i]->weights = weights_of(g, input);
    }
    for (int i = 0; i < node->output_count; i++)
        trial->node.outputs[i] = node->outputs[i] ? freeze_value(g, node->outputs[i]) : NULL;
    return trial;
}

struct planning {
    struct scope scope;
    const struct trial *trial;
    const int64_t *sizes;
    opd_plan *plan;
};

static void make_plan(void *arg)
{
    static const opd_desc open = {sizeof open, .rank = OPD_INFER_RANK};
    struct planning *p = arg;
    const struct frozen_node *node = &p->trial->node;
    opd_desc descs[node->input_count + node->output_count];
    const opd_desc *inputs[OPD_MAX_SLOTS] = {0}, *outputs[OPD_MAX_SLOTS] = {0};
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            inputs[i] = (descs[i] = frozen_desc(node->inputs[i], p->sizes), &descs[i]);
    for (int i = 0, at = node->input_count; i < node->output_count; i++, at++)
        if (node->outputs[i]) {
            descs[at] = p->trial->infers ? open : frozen_desc(node->outputs[i], p->sizes);
            outputs[i] = &descs[at];
        }
    if (p->trial->plan && !node->has_open_attrs) {
        must(opd_plan_reshape(p->trial->plan, inputs, outputs, &p->plan));
        return;
    }
    opd_op *op = posed_op(&p->scope, &(struct posing){node, p->sizes, inputs, outputs});
    must(opd_op_set_backends(op, p->trial->backends));
    must(opd_plan_create(op, &p->plan));
}

/* `*plan` is NULL unless it returns OPD_OK. It gives up only for lack of memory. */
static opd_status try_plan(const struct trial *trial, const int64_t *sizes, opd_plan **plan)
{
    struct planning planning = {{.context = trial->context}, trial, sizes, NULL};
    const opd_status status = attempt(make_plan, &planning);
    scope_release(&planning.scope);
    if (status == OPD_OUT_OF_MEMORY)
        give_up(status);
    *plan = planning.plan;
    return status;
}

/* Calls the function now, and has the size program call it too if the node has open sizes. */
static void ask(struct graph *g, const struct node *node, struct trial *trial,
                size_function *function, int count, struct size *results)
{
    bool is_open = !trial->infers && !has_fixed_results(node);
    for (int i = 0; i < node->input_count; i++)
        is_open |= node->inputs[i] && !is_fixed_shape(&node->inputs[i]->shape);
    try_plan(trial, sizes_now(g->sizes), &trial->plan);
    if (is_open) {
        size_call(g->sizes, function, trial, count, results);
        return;
    }
    int64_t numbers[MOST_RESULTS];
    function(trial, sizes_now(g->sizes), numbers);
    for (int i = 0; i < count; i++)
        results[i] = size_constant(numbers[i]);
}

/* ---- Which backend ---- */

/* Its number in the context, where one past the last stands for a node with nothing to compute. Or
 * -1. */
static void find_backend(const void *user, const int64_t *sizes, int64_t *result)
{
    const struct trial *trial = user;
    const opd_backend_info *const *backends = opd_context_describe(trial->context)->backends;
    opd_plan *plan = NULL;
    *result = try_plan(trial, sizes, &plan) == OPD_OK ? 0 : -1;
    if (plan && trial->needs_willing && opd_plan_describe(plan)->is_reluctant)
        *result = -1;
    while (*result >= 0 && backends[*result] &&
           strcmp(backends[*result]->name, opd_plan_describe(plan)->backend) != 0)
        ++*result;
    opd_plan_destroy(plan);
}

static void key_add_value(struct graph *g, struct key *key, const struct value *value)
{
    const int kind[] = {value ? (int)value->shape.dtype : 0, value ? value->shape.rank : 0};
    KEY_ADD(key, kind);
    for (int i = 0; i < kind[1]; i++)
        key_add(key, &(int){size_slot(g->sizes, value->shape.dims[i])}, sizeof(int));
    if (value && value->quantization.count) /* No two of these count as the same. */
        key_add(key, &(uintptr_t){(uintptr_t)value}, sizeof(uintptr_t));
}

/* A model's layers repeat, and each question is asked once. */
const char *backend_for(struct graph *g, const struct node *node, bool needs_willing)
{
    struct key key = {.scope = g->scope};
    KEY_ADD(&key, needs_willing);
    key_add_operator(g, &key, node);
    for (int i = 0; i < node->input_count + node->output_count; i++)
        key_add_value(g, &key,
                      i < node->input_count ? node->inputs[i]
                                            : node->outputs[i - node->input_count]);
    const struct lru_key wanted = LRU_KEY(&key);
    struct size *number = lru_find(g->trials, &wanted);
    if (!number) {
        struct trial *trial = trial_new(g, node, false);
        trial->backends = g->backends;
        trial->needs_willing = needs_willing;
        ask(g, node, trial, find_backend, 1, number = NEW(g->scope, struct size, 1));
        lru_add(g->trials, scope_array(g->scope, wanted.entry_bytes, 1), &wanted, number, 0);
    }
    scope_free(g->scope, key.bytes);
    const opd_backend_info *const *backends = opd_context_describe(g->scope->context)->backends;
    const int64_t at = pinned(*number);
    return at < 0 ? NULL : backends[at] ? backends[at]->name : "none";
}

/* ---- Which shapes ---- */

enum { OUTPUT_WORDS = 2 + OPD_MAX_RANK }; /* Its type, its rank, and its sizes. */
_Static_assert(1 + OPD_MAX_SLOTS * OUTPUT_WORDS <= MOST_RESULTS, "a status, and every output");

static void find_shapes(const void *user, const int64_t *sizes, int64_t *results)
{
    const struct trial *trial = user;
    opd_plan *plan = NULL;
    *results++ = try_plan(trial, sizes, &plan);
    memset(results, 0, (size_t)trial->node.output_count * OUTPUT_WORDS * sizeof *results);
    for (int i = 0; plan && i < trial->node.output_count; i++, results += OUTPUT_WORDS) {
        const opd_desc *desc = opd_plan_tensor(plan, trial->node.op->outputs[i]->name);
        if (!desc)
            continue;
        results[0] = desc->dtype;
        results[1] = desc->rank;
        memcpy(results + 2, desc->dims, (size_t)desc->rank * sizeof *results);
    }
    opd_plan_destroy(plan);
}

void infer_outputs(struct graph *g, const struct node *node)
{
    const int count = 1 + node->output_count * OUTPUT_WORDS;
    struct trial *trial = trial_new(g, node, true);
    struct size *results = NEW(g->scope, struct size, count);
    trial->infers = true;
    ask(g, node, trial, find_shapes, count, results);
    must((opd_status)pinned(*results++));
    for (int i = 0; i < node->output_count; i++, results += OUTPUT_WORDS)
        if (node->outputs[i])
            node->outputs[i]->shape =
                shape_of((opd_dtype)pinned(results[0]), pinned(results[1]), results + 2);
}

/* ---- Which values ---- */

enum { MOST_CALLED_INPUTS = 4 };

static void find_values(const void *user, const int64_t *sizes, int64_t *results)
{
    const struct trial *trial = user;
    const struct frozen_value *output = trial->node.outputs[0];
    int64_t memory[MOST_CALLED_INPUTS + 1][MOST_ELEMENTS];
    const void *inputs[OPD_MAX_SLOTS] = {0};
    for (int i = 0; i < trial->node.input_count; i++)
        if (trial->node.inputs[i])
            inputs[i] = write_elements(trial->node.inputs[i], sizes, memory[1 + i]);
    must(opd_plan_execute(trial->plan, NULL, inputs, (void *[OPD_MAX_SLOTS]){memory[0]}));
    must(opd_context_synchronize(trial->context));
    for (int64_t i = 0; i < frozen_count(output, sizes); i++)
        results[i] =
            element_bits(output->dtype, (char *)memory[0] + i * opd_element_bytes(output->dtype));
}

bool fold_by_call(struct graph *g, const struct node *node)
{
    bool is_small = node->kind == COMPUTE && !node->foreign && node->output_count == 1 &&
                    node->input_count <= MOST_CALLED_INPUTS &&
                    count_of(node->outputs[0]) <= MOST_ELEMENTS;
    for (int i = 0; is_small && i < node->input_count; i++)
        is_small = !node->inputs[i] || count_of(node->inputs[i]) <= MOST_ELEMENTS;
    if (!is_small)
        return false;
    struct trial *trial = trial_new(g, node, false);
    trial->node.precision = OPD_F32; /* As a constant would be folded. */
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            trial->node.inputs[i]->elements = freeze_elements(g, node->inputs[i]);
    must(try_plan(trial, sizes_now(g->sizes), &trial->plan));
    struct size results[MOST_ELEMENTS];
    size_call(g->sizes, find_values, trial, (int)count_of(node->outputs[0]), results);
    set_elements(g, node->outputs[0], results);
    return true;
}
