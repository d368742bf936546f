/* Flow goes from the variables that are drawn to true toward those that are drawn to false. What a
 * leftover can still reach is true. Each search starts at one variable, so it stays nearby. */
#include "cut.h"

struct link {
    struct variable *to;
    struct link *next, *back;
    int64_t room;
};

struct variable {
    int64_t surplus; /* What it saves by being true, less the flow that has left it. */
    struct link *links;
    bool label;
    long search;                /* The last that reached it, */
    struct link *way;           /* the link that it came by, */
    struct variable *following; /* and the next in its queue. */
};

struct cut cut_new(struct scope *scope)
{
    struct cut cut = {.scope = scope};
    cut_add(&cut);
    cut_add(&cut);
    ((struct variable *)cut.variables.items[ALWAYS_TRUE])->label = true;
    return cut;
}

int cut_add(struct cut *cut)
{
    list_push(&cut->variables, cut->scope, NEW(cut->scope, struct variable, 1));
    return cut->variables.count - 1;
}

void cut_link(struct cut *cut, int a, int b, int64_t cost)
{
    const int low = a < b ? a : b, high = a < b ? b : a;
    struct variable *from = cut->variables.items[low], *to = cut->variables.items[high];
    if (low == high || high <= ALWAYS_TRUE)
        return;
    if (low <= ALWAYS_TRUE) {
        to->surplus += low == ALWAYS_TRUE ? cost : -cost;
        return;
    }
    struct link *pair = NEW(cut->scope, struct link, 2);
    pair[0] = (struct link){to, from->links, &pair[1], cost};
    pair[1] = (struct link){from, to->links, &pair[0], cost};
    from->links = &pair[0];
    to->links = &pair[1];
}

/* The nearest variable that can take flow from `start`. If there is none, it makes all that it has
 * reached true. */
static struct variable *find_taker(struct variable *start, long search)
{
    struct variable *last = start;
    start->search = search;
    start->following = NULL;
    for (struct variable *at = start; at; at = at->following) {
        if (at->surplus < 0)
            return at;
        for (struct link *link = at->links; link; link = link->next)
            if (link->room && link->to->search != search && !link->to->label) {
                last = last->following = link->to;
                last->search = search;
                last->way = link;
                last->following = NULL;
            }
    }
    for (struct variable *at = start; at; at = at->following)
        at->label = true;
    return NULL;
}

static void send_flow(struct variable *start, struct variable *end)
{
    int64_t flow = start->surplus < -end->surplus ? start->surplus : -end->surplus;
    for (const struct variable *at = end; at != start; at = at->way->back->to)
        flow = at->way->room < flow ? at->way->room : flow;
    for (const struct variable *at = end; at != start; at = at->way->back->to) {
        at->way->room -= flow;
        at->way->back->room += flow;
    }
    start->surplus -= flow;
    end->surplus += flow;
}

void cut_solve(struct cut *cut)
{
    long searches = 0;
    FOR_EACH (struct variable, start, &cut->variables)
        while (start->surplus > 0 && !start->label) {
            struct variable *end = find_taker(start, ++searches);
            if (end)
                send_flow(start, end);
        }
}

bool cut_label(const struct cut *cut, int variable)
{
    return ((const struct variable *)cut->variables.items[variable])->label;
}
