/* The choice of layouts over a whole graph, and the minimum cut that makes it. */
#include "../../graph/util/cut.h"
#undef COUNT /* The tests have their own. */
#include "fixture.h"

GRAPH_SUITE(layouts);

enum { MOST_VARIABLES = 12, MOST_LINKS = 30 };

struct link {
    int a, b;
    int64_t cost;
};

static int64_t cost_of(const struct link *links, int count, unsigned labels)
{
    int64_t cost = 0;
    for (int i = 0; i < count; i++)
        cost += (labels >> links[i].a ^ labels >> links[i].b) & 1 ? links[i].cost : 0;
    return cost;
}

static void check_random_cut(void *arg)
{
    struct cut cut = cut_new(arg);
    struct link links[MOST_LINKS];
    const int variables = (int)between(3, MOST_VARIABLES), count = (int)between(1, MOST_LINKS);
    for (int i = ALWAYS_TRUE + 1; i < variables; i++)
        cut_add(&cut);
    for (int i = 0; i < count; i++) {
        links[i].a = (int)between(0, variables - 1);
        links[i].b = (int)between(0, variables - 1);
        links[i].cost = between(0, 20);
        cut_link(&cut, links[i].a, links[i].b, links[i].cost);
    }
    cut_solve(&cut);
    unsigned labels = 0;
    for (int i = 0; i < variables; i++)
        labels |= (unsigned)cut_label(&cut, i) << i;
    int64_t least = INT64_MAX;
    for (unsigned other = 1U << ALWAYS_TRUE; other < 1U << variables; other += 4)
        least = cost_of(links, count, other) < least ? cost_of(links, count, other) : least;
    cr_assert_eq(labels & 3, 1U << ALWAYS_TRUE);
    cr_assert_eq(cost_of(links, count, labels), least);
}

Test(layouts, a_cut_costs_no_more_than_any_other_labels)
{
    for (int i = 0; i < 500; i++) {
        struct scope scope = {.context = context};
        assert_ok(attempt(check_random_cut, &scope));
        scope_release(&scope);
    }
}

/* The steps that only move elements, at each run. */
static int count_copies(const char *text)
{
    const struct net net = net_run(context, text, NULL);
    int count = 0;
    for (const opd_node_info *const *node = net.info->nodes; *node; node++)
        for (const opd_step_info *const *step = opd_plan_describe((*node)->plan)->steps; *step;
             step++)
            count += !(*step)->once && strcmp((*step)->op, "reorder") == 0;
    return count;
}

#define WEIGHTS "const w f32 16,16,1,1; const flat s64 3 1,16,-1; "

Test(layouts, conversions_go_where_they_cost_the_least)
{
    static const struct {
        const char *nodes;
        int copies;
    } graphs[] = {
        /* One conversion after the layer serves all three outputs. */
        {"Conv x w -> a; Tanh a -> p; Relu a -> q; Exp a -> r; out p q r", 2},
        /* A detector's head: the copies that join the maps convert them too, so the sigmoid can
         * write into the output. */
        {"Conv x w -> a; MaxPool a -> m kernel_shape=2,2 strides=2,2; Reshape a flat -> p; "
         "Reshape m flat -> q; Concat p q -> j axis=2; Sigmoid j -> y; out y",
         3},
        /* The input is converted once, before the branches that each end in a layer. */
        {"Tanh x -> t; Relu t -> p; Exp t -> q; Conv p w -> a; Conv q w -> b; Add a b -> s; "
         "GlobalAveragePool s -> y; out y",
         1}};
    for (int i = 0; i < COUNT(graphs); i++) {
        const char *text = TEXT("in x f32 1,16,12,12; " WEIGHTS "%s", graphs[i].nodes);
        assert_matches_unfused(context, text);
        cr_assert_eq(count_copies(text), graphs[i].copies, "%s: %d", graphs[i].nodes,
                     count_copies(text));
    }
}
