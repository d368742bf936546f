/* opdock explain */
#include "../cli.h"
#include "loaded_op.h"

static const char *const outcomes[] = {[OPD_CHOSEN] = "chosen",
                                       [OPD_PASSED_OVER] = "passed over",
                                       [OPD_RELUCTANT] = "reluctant",
                                       [OPD_UNABLE] = "unable",
                                       [OPD_EXCLUDED] = "excluded"};

opd_text origin_text(const opd_op_info *op)
{
    opd_text text = {""};
    if (strcmp(op->backend, "opdock") != 0)
        COPY(text.text, "defined by the plugin %s%s%s", op->backend,
             op->replaces ? ", which has taken the name over from " : "",
             op->replaces ? op->replaces->name : "");
    return text;
}

json_t *json_origin(const opd_op_info *op)
{
    return json_pack("{so so}", "defined_by", json_text(op->backend), "replaces",
                     json_text(op->replaces ? op->replaces->name : NULL));
}

static json_t *json_step(const opd_step_info *step)
{
    return json_pack("{so so so so so sb}", "op", json_text(step->op), "backend",
                     json_text(step->backend), "kernel", json_text(step->kernel), "purpose",
                     json_text(step->purpose), "detail", json_text(step->detail), "once",
                     step->once);
}

static json_t *json_verdict(const opd_verdict *verdict)
{
    return json_pack("{so so ss so so so}", "backend", json_text(verdict->backend), "kernel",
                     json_text(verdict->kernel), "outcome", outcomes[verdict->outcome], "reason",
                     json_text(verdict->reason), "part", json_text(verdict->part), "cost_ns",
                     json_double(verdict->cost));
}

json_t *json_plan(const opd_plan_info *plan)
{
    json_t *steps = json_array(), *verdicts = json_array();
    for (const opd_step_info *const *step = plan->steps; *step; step++)
        json_array_append_new(steps, json_step(*step));
    for (const opd_verdict *const *verdict = plan->verdicts; *verdict; verdict++)
        json_array_append_new(verdicts, json_verdict(*verdict));
    json_t *json =
        json_pack("{so so so so sb so so sI so so}", "op", json_text(plan->op), "backend",
                  json_text(plan->backend), "kernel", json_text(plan->kernel), "key",
                  json_text(plan->key), "bf16", plan->accuracy == OPD_ACCURACY_BF16, "order",
                  json_text(plan->order), "flops", json_double(plan->flops), "scratch_bytes",
                  (json_int_t)plan->scratch_bytes, "steps", steps, "verdicts", verdicts);
    json_object_update_new(json, json_origin(plan->op_info));
    return json;
}

static void print_tensors(const struct loaded_tensor *tensors)
{
    for (const struct loaded_tensor *t = tensors; t < tensors + OPD_MAX_SLOTS; t++)
        if (t->slot)
            say("  %-16s %s %s\n", t->slot, opd_shape_text(&t->tensor.desc).text,
                opd_dtype_name(t->tensor.desc.dtype));
}

static void print_plan(const struct loaded_op *loaded, const opd_plan_info *plan,
                       const char *asked_as)
{
    say("%s", asked_as);
    if (*origin_text(plan->op_info).text)
        say(" (%s)", origin_text(plan->op_info).text);
    if (strcmp(plan->op, asked_as) != 0)
        say(", selected as %s,", plan->op);
    if (*plan->steps)
        say(" runs on %s:%s\n", plan->backend, plan->kernel);
    else
        say(" has nothing to compute\n");
    print_tensors(loaded->inputs);
    print_tensors(loaded->outputs);
    if (!*plan->steps)
        return;
    if (*plan->verdicts)
        say("\nKey:     %s\nOrder:   %s", plan->key, plan->order);
    say("\nScratch: %zu bytes\n", plan->scratch_bytes);
    for (const opd_verdict *const *at = plan->verdicts; *at; at++) {
        if (at == plan->verdicts || (*at)->part != at[-1]->part)
            say("\nKernels%s%s:\n", *(*at)->part ? " for " : "", (*at)->part);
        say("  %-11s  %-26s  %s\n", outcomes[(*at)->outcome],
            kernel_text((*at)->backend, (*at)->kernel).text, (*at)->reason);
    }
    say("\nSteps:\n");
    for (const opd_step_info *const *at = plan->steps; *at; at++) {
        const opd_step_info *step = *at;
        say("  %-21s  %-26s  %s%s%s%s\n", step->op, kernel_text(step->backend, step->kernel).text,
            step->once ? "once: " : "", step->purpose, *step->purpose && *step->detail ? "; " : "",
            step->detail);
    }
}

opd_text kernel_text(const char *backend, const char *kernel)
{
    opd_text text;
    COPY(text.text, "%s%s%s", backend, *kernel ? ":" : "", kernel);
    return text;
}

void command_explain(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_PLAN);
    if (args->json)
        json_print(json_plan(opd_plan_describe(loaded->plan)), stdout);
    else
        print_plan(loaded, opd_plan_describe(loaded->plan), args->target);
    loaded_op_destroy(loaded);
}
