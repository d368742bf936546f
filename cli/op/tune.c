/* opdock tune */
#include "../cli.h"
#include "../tuner.h"
#include "loaded_op.h"

/* Each of a gradient's outputs has its own kernel, and so a contest with the others left out. */
void command_tune(opd_context *context, const struct args *args)
{
    struct loaded_op *loaded = loaded_op_create(context, args, NEEDS_VALUES);
    json_t *json = tuning_begin(context, args->json);
    const bool separately = loaded->outputs[0].flags & OPD_SLOT_OPTIONAL;
    for (int i = 0; i < (separately ? OPD_MAX_SLOTS : 1); i++) {
        const char *slot = loaded->outputs[i].slot;
        if (!slot)
            continue;
        for (const struct loaded_tensor *t = loaded->outputs;
             separately && t < loaded->outputs + OPD_MAX_SLOTS; t++)
            if (t->slot)
                must(opd_op_set_tensor(loaded->op, t->slot,
                                       t->slot == slot ? opd_plan_tensor(loaded->plan, slot)
                                                       : NULL));
        const struct tensor start =
            memory_read(context, opd_plan_tensor(loaded->plan, slot), loaded->output_memory[i]);
        const char *name = separately ? slot : args->target;
        const struct subject subject = {context,
                                        loaded->op,
                                        name,
                                        args->backends,
                                        loaded->input_memory,
                                        .output = i,
                                        .start = loaded->accumulates ? start.data : NULL,
                                        .saves = true};
        tune_subject(&subject, json);
        free(start.data);
    }
    tuning_end(context, json);
    loaded_op_destroy(loaded);
}
