/* Which of a graph's nodes to take, and in which parts.
 *
 * A part becomes one node of the host's, so no path may leave it and come back. A node's round
 * counts the times that a path to it has left our nodes, and each round is one part. */
#include "provider.h"

#include <stdlib.h>
#include <string.h>

struct item {
    const host_node *node;
    const char *type;
    struct verdict verdict;
    struct item **sources; /* The nodes that it reads. It ends with NULL. */
    int round;             /* For a node that is left: that of our next nodes after it. */
    int first_reader;      /* The least round among the nodes of ours that read it. */
    bool has_foreign_reader;
    struct item
        *island; /* Leads to the one that stands for all that it is joined to in its round. */
    size_t island_size;
    bool has_output; /* Something outside its island reads it. */
};

struct claiming {
    struct provider *provider;
    const host_graph *graph;
    host_claims *claims;
    struct item *items, *end;
    bool is_body;
};

static bool is_ours(const struct item *item)
{
    return !item->verdict.objection;
}

/* ---- Who reads whom ---- */

struct result {
    const char *name;
    struct item *producer;
};

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct result *)a)->name, ((const struct result *)b)->name);
}

/* NULL for an input, a constant, or a tensor that is omitted. */
static struct item *producer_of(struct job *job, const host_value *value,
                                const struct result *results, size_t count)
{
    const struct result key = {name_of(job, value), NULL},
                        *found = bsearch(&key, results, count, sizeof key, by_name);
    return found && value ? found->producer : NULL;
}

static void link_items(struct job *job, const struct claiming *c)
{
    size_t count = 0;
    for (const struct item *item = c->items; item < c->end; item++)
        count += outputs_of(job, item->node).count;
    struct result *results = NEW(job, struct result, count), *next = results;
    for (struct item *item = c->items; item < c->end; item++) {
        const struct values outputs = outputs_of(job, item->node);
        for (size_t i = 0; i < outputs.count; i++)
            *next++ = (struct result){name_of(job, outputs.at[i]), item};
    }
    qsort(results, count, sizeof *results, by_name);
    const struct values outputs = graph_outputs(job, c->graph);
    for (size_t i = 0; i < outputs.count; i++) {
        struct item *producer = producer_of(job, outputs.at[i], results, count);
        if (producer)
            producer->has_output = true;
    }

    for (struct item *item = c->items; item < c->end; item++) {
        const struct values read[] = {inputs_of(job, item->node), captures_of(job, item->node)};
        struct item **source = item->sources =
            NEW(job, struct item *, read[0].count + read[1].count);
        for (const struct values *list = read; list < read + 2; list++)
            for (size_t i = 0; i < list->count; i++)
                source += (*source = producer_of(job, list->at[i], results, count)) != NULL;
    }
}

/* ---- Rounds ---- */

static bool is_dequantizer(const struct item *item)
{
    return strcmp(item->type, "DequantizeLinear") == 0;
}

/* Whoever runs a layer in integers needs the conversions around it too. */
static void leave_conversions_with_layers(const struct claiming *c)
{
    static const char reason[] = "it belongs to a quantized layer that is left";
    for (struct item *item = c->items; item < c->end; item++) {
        for (struct item **source = item->sources; is_ours(item) && *source; source++)
            if (item->verdict.products && is_dequantizer(*source) && !is_ours(*source))
                item->verdict.objection = "one of its operands is dequantized by the host";
        if (is_ours(item) && strcmp(item->type, "QuantizeLinear") == 0 && *item->sources &&
            !is_ours(*item->sources))
            item->verdict.objection = reason;
        for (struct item **source = item->sources; !is_ours(item) && *source; source++)
            if (is_ours(*source) && is_dequantizer(*source))
                (*source)->verdict.objection = reason;
    }
}

static void find_rounds(const struct claiming *c)
{
    for (struct item *item = c->items; item < c->end; item++)
        for (struct item **source = item->sources; *source; source++) {
            const int round = (*source)->round + (is_ours(*source) && !is_ours(item));
            item->round = round > item->round ? round : item->round;
        }
    /* Each has had the earliest that it can. But a dequantizer is best beside its reader. */
    for (struct item *item = c->end; item-- > c->items;) {
        if (is_ours(item) && is_dequantizer(item) && item->first_reader < INT32_MAX &&
            !item->has_foreign_reader)
            item->round = item->first_reader;
        for (struct item **source = item->sources; *source; source++) {
            (*source)->has_foreign_reader |= !is_ours(item);
            if (item->round < (*source)->first_reader)
                (*source)->first_reader = item->round;
        }
    }
}

/* ---- Islands ---- */

static struct item *island_of(struct item *item)
{
    while (item->island != item)
        item = item->island = item->island->island;
    return item;
}

static void join(struct item *a, struct item *b)
{
    a = island_of(a);
    b = island_of(b);
    if (a == b)
        return;
    b->island = a;
    a->has_output |= b->has_output;
    a->island_size += b->island_size;
    a->verdict.products += b->verdict.products;
}

/* A few light nodes gain less than the call and their changes of layout cost. Between its own
 * convolutions the host keeps a blocked layout, and it takes more to repay breaking that. */
static void leave_small_islands(const struct claiming *c)
{
    enum { LEAST_WITHOUT_PRODUCT = 24, LEAST_AMONG_CONVOLUTIONS = 8 };
    bool is_whole = !c->is_body, leaves_convolutions = false;
    for (struct item *item = c->items; item < c->end; item++) {
        is_whole &= is_ours(item);
        leaves_convolutions |= !is_ours(item) && strstr(item->type, "Conv");
        for (struct item **source = item->sources; *source; source++)
            if (is_ours(item) && is_ours(*source) && (*source)->round == item->round)
                join(item, *source);
            else
                island_of(*source)->has_output = true;
    }
    for (struct item *item = c->items; item < c->end; item++) {
        const struct item *island = island_of(item);
        const bool gains =
            leaves_convolutions
                ? island->verdict.products >= LEAST_AMONG_CONVOLUTIONS
                : island->verdict.products || island->island_size >= LEAST_WITHOUT_PRODUCT;
        if (is_ours(item) && !island->has_output)
            item->verdict.objection = "nothing reads its result";
        else if (is_ours(item) && !gains && !is_whole)
            item->verdict.objection = "it is in an island too small to gain";
    }
}

/* ---- The claim ---- */

static int by_fate(const void *a, const void *b)
{
    const struct item *x = a, *y = b;
    if (is_ours(x) || is_ours(y))
        return is_ours(x) != is_ours(y) ? is_ours(y) - is_ours(x) : x->round - y->round;
    const int order = strcmp(x->verdict.objection, y->verdict.objection);
    return order ? order : strcmp(x->type, y->type);
}

/* It sorts the items, which ends their links. */
static void claim_and_tell(struct job *job, const struct claiming *c)
{
    const struct host_fusion fusion = {HOST_VERSION, .drop_constant_initializers = true};
    const host_logger *logger = c->provider->logger;
    const size_t total = (size_t)(c->end - c->items);
    const host_node **nodes = NEW(job, const host_node *, total);
    size_t taken = 0, parts = 0, count = 0;
    qsort(c->items, total, sizeof *c->items, by_fate);
    for (const struct item *first = c->items; first < c->end; first += count) {
        for (count = 0; first + count < c->end && by_fate(first, first + count) == 0; count++)
            nodes[count] = first[count].node;
        if (!is_ours(first)) {
            say(logger, HOST_INFO, "opdock leaves %zu %s: %s", count, first->type,
                first->verdict.objection);
            continue;
        }
        must(job,
             ort.services->EpGraphSupportInfo_AddNodesToFuse(c->claims, nodes, count, &fusion));
        taken += count;
        parts++;
    }
    say(logger, HOST_INFO, "opdock takes %zu of %zu nodes, in %zu part%s", taken, total, parts,
        parts == 1 ? "" : "s");
}

static int by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

bool is_models_input(const struct provider *p, const char *name)
{
    return tfind(name, &p->inputs, by_text) != NULL;
}

/* One that memory does not suffice for just counts as any other tensor. */
static void note_inputs(struct job *job, struct provider *p, struct values inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        char *name = strdup(name_of(job, inputs.at[i]));
        char **noted = name ? tsearch(name, &p->inputs, by_text) : NULL;
        if (!noted || *noted != name)
            free(name);
    }
}

/* The host asks about a body before its If or Loop, which is best taken whole. The body of any
 * other operator may yet be inlined into a function, which cannot hold our nodes. */
static bool may_split_body(struct job *job, struct provider *p, const host_node *owner,
                           int64_t opset)
{
    const char *type = NULL;
    must(job, ort.Node_GetOperatorType(owner, &type));
    return (strcmp(type, "If") == 0 || strcmp(type, "Loop") == 0 || strcmp(type, "Scan") == 0) &&
           judge(job, p, owner, opset).objection;
}

static void claim(struct job *job, void *arg)
{
    struct claiming *c = arg;
    const int64_t opset = opset_of(job, c->graph);
    const host_node *parent = NULL;
    must(job, ort.Graph_GetParentNode(c->graph, &parent));
    if (parent && !may_split_body(job, c->provider, parent, opset))
        return;
    c->is_body = parent != NULL;

    if (!parent)
        note_inputs(job, c->provider, graph_inputs(job, c->graph));
    const struct nodes nodes = nodes_of(job, c->graph);
    c->items = NEW(job, struct item, nodes.count);
    c->end = c->items + nodes.count;
    for (size_t i = 0; i < nodes.count; i++) {
        c->items[i] =
            (struct item){nodes.at[i], .verdict = judge(job, c->provider, nodes.at[i], opset),
                          .first_reader = INT32_MAX, .island = &c->items[i], .island_size = 1};
        must(job, ort.Node_GetOperatorType(nodes.at[i], &c->items[i].type));
    }
    link_items(job, c);
    leave_conversions_with_layers(c);
    find_rounds(c);
    leave_small_islands(c);
    claim_and_tell(job, c);
}

host_status claim_nodes(struct host_provider *provider, const host_graph *graph,
                        host_claims *claims)
{
    return do_job(claim, &(struct claiming){(struct provider *)provider, graph, .claims = claims});
}
