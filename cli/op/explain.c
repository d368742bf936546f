/* opdock explain */
#include "../cli.h"
#include "../report.h"
#include "loaded_op.h"

#include <string.h>

static const char *const outcomes[] = {[OPD_CHOSEN] = "chosen",
                                       [OPD_PASSED_OVER] = "passed over",
                                       [OPD_RELUCTANT] = "reluctant",
                                       [OPD_UNABLE] = "unable",
                                       [OPD_EXCLUDED] = "excluded"};

void json_plan(struct json *json, const opd_plan_info *plan)
{
    json_string(json, "op", plan->op);
    json_string(json, "backend", plan->backend);
    json_string(json, "kernel", plan->kernel);
    json_string(json, "key", plan->key);
    json_bool(json, "bf16", plan->accuracy == OPD_ACCURACY_BF16);
    json_string(json, "order", plan->order);
    json_number(json, "flops", plan->flops);
    json_number(json, "scratch_bytes", (double)plan->scratch_bytes);
    json_open(json, "steps", '[');
    for (const opd_step_info *const *step = plan->steps; *step; step++) {
        json_open(json, NULL, '{');
        json_string(json, "op", (*step)->op);
        json_string(json, "backend", (*step)->backend);
        json_string(json, "kernel", (*step)->kernel);
        json_string(json, "purpose", (*step)->purpose);
        json_string(json, "detail", (*step)->detail);
        json_bool(json, "once", (*step)->once);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_open(json, "verdicts", '[');
    for (const opd_verdict *const *verdict = plan->verdicts; *verdict; verdict++) {
        json_open(json, NULL, '{');
        json_string(json, "backend", (*verdict)->backend);
        json_string(json, "kernel", (*verdict)->kernel);
        json_string(json, "outcome", outcomes[(*verdict)->outcome]);
        json_string(json, "reason", (*verdict)->reason);
        json_string(json, "part", (*verdict)->part);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void print_tensors(const struct loaded_tensor *tensors)
{
    for (const struct loaded_tensor *t = tensors; t < tensors + OPD_MAX_SLOTS; t++)
        if (t->slot)
            say("  %-16s %s %s\n", t->slot, shape_text(&t->tensor.desc).chars,
                opd_dtype_name(t->tensor.desc.dtype));
}

static void print_plan(const struct loaded_op *loaded, const opd_plan_info *plan,
                       const char *asked_as)
{
    say("%s", asked_as);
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
            kernel_text((*at)->backend, (*at)->kernel).chars, (*at)->reason);
    }
    say("\nSteps:\n");
    for (const opd_step_info *const *at = plan->steps; *at; at++) {
        const opd_step_info *step = *at;
        say("  %-21s  %-26s  %s%s%s%s\n", step->op, kernel_text(step->backend, step->kernel).chars,
            step->once ? "once: " : "", step->purpose, *step->purpose && *step->detail ? "; " : "",
            step->detail);
    }
}

struct text kernel_text(const char *backend, const char *kernel)
{
    struct text text;
    snprintf(text.chars, sizeof text.chars, "%s%s%s", backend, *kernel ? ":" : "", kernel);
    return text;
}

void command_explain(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_PLAN);
    if (args->json) {
        struct json json = {0};
        json_open(&json, NULL, '{');
        json_plan(&json, opd_plan_describe(loaded->plan));
        json_close(&json, '}');
    } else {
        print_plan(loaded, opd_plan_describe(loaded->plan), args->target);
    }
    loaded_op_destroy(loaded);
}
