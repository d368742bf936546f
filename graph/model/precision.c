/* Which nodes the user has given a precision of their own. */
#include "model.h"

#include <fnmatch.h>
#include <string.h>

struct rule {
    const char *nodes; /* NULL: all. */
    opd_dtype precision;
};

bool name_matches(const char *name, const char *pattern)
{
    return strcmp(name, pattern) == 0 || fnmatch(pattern, name, 0) == 0;
}

opd_dtype precision_of(const struct graph *g, const struct node *node)
{
    if (node->keeps_f32)
        return OPD_F32;
    for (int i = g->precisions->count - 1; i >= 0; i--) {
        const struct rule *rule = g->precisions->items[i];
        if (!rule->nodes || name_matches(node->name, rule->nodes))
            return rule->precision;
    }
    return 0;
}

struct request {
    opd_model *model;
    struct rule rule;
};

static void add_rule(void *arg)
{
    struct request *r = arg;
    struct scope *scope = &r->model->scope;
    must(opd_op_set_precision(r->model->anchor, r->rule.precision)); /* For its check. */
    if (r->rule.nodes && !has_node_like(r->model, r->rule.nodes))
        refuse("the model has no node with a name like '%s'", r->rule.nodes);
    r->rule.nodes = r->rule.nodes ? scope_text(scope, r->rule.nodes) : NULL;
    list_push(&r->model->precisions, scope, KEEP(scope, r->rule));
}

opd_status opd_model_set_precision(opd_model *model, const char *nodes, opd_dtype precision)
{
    if (!model)
        return invalid("opd_model_set_precision: model is NULL");
    pthread_mutex_lock(&model->lock);
    const opd_status status = attempt(add_rule, &(struct request){model, {nodes, precision}});
    pthread_mutex_unlock(&model->lock);
    return status;
}
