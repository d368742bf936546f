/* opdock tune, for a model. The network runs once, and stops before each node for its contest, so
 * the kernels get the tensors that they will get in earnest. */
#include "../cli.h"
#include "../tuner.h"
#include "loaded_model.h"

struct tour {
    const struct loaded_model *loaded;
    const struct args *args;
    bool saves;
    json_t *json;
    int next; /* The nodes before it have had their turn, and come again only in a loop. */
};

static bool has_choice(const opd_plan_info *plan)
{
    int able = 0;
    for (const opd_verdict *const *verdict = plan->verdicts; *verdict; verdict++)
        able += (*verdict)->outcome != OPD_UNABLE && strcmp((*verdict)->backend, "reference") != 0;
    return able > 1;
}

static bool is_repeat(const opd_network_info *network, int node)
{
    const char *problem = opd_plan_describe(network->nodes[node]->plan)->problem;
    for (int i = 0; i < node && *problem; i++)
        if (strcmp(opd_plan_describe(network->nodes[i]->plan)->problem, problem) == 0)
            return true;
    return false;
}

static void visit(void *user, int number, const void *const *inputs)
{
    struct tour *tour = user;
    const struct loaded_model *loaded = tour->loaded;
    const opd_node_info *node = loaded->info->nodes[number];
    if (!node || number < tour->next)
        return;
    tour->next = number + 1;
    if (!has_choice(opd_plan_describe(node->plan)) || is_repeat(loaded->info, number))
        return;
    opd_text name;
    COPY(name.text, "node %d of %d, %.150s", number, loaded->node_count,
         on_one_line(node->name).text);
    const bool on_any = strstr(opd_plan_describe(node->plan)->key, "library any");
    const char *backends = on_any ? NULL : tour->args->backends;
    struct subject subject = {loaded->context, node->op, name.text, backends, .inputs = inputs};
    subject.saves = tour->saves;
    subject.in_network = true;
    tune_subject(&subject, tour->json);
}

void hold_contests(const struct loaded_model *loaded, const struct args *args, bool saves,
                   json_t *json)
{
    loaded_model_run(loaded, visit, &(struct tour){loaded, args, saves, json, 0});
}

void model_tune(opd_context *context, const struct args *args)
{
    struct loaded_model loaded = loaded_model_create(context, args, NEEDS_VALUES);
    json_t *json = tuning_begin(context, args->json);
    hold_contests(&loaded, args, true, json);
    tuning_end(context, json);
    loaded_model_destroy(&loaded);
}
