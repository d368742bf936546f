/* A plan: prepared kernels, the steps that run them, and why they were chosen. */
#pragma once

#include "../../core/desc.h"
#include "../execute/state.h"
#include "../runtime.h"
#include "../weights.h"
#include "instance.h"

struct step {
    opd_step_info info;
    const struct instance *instance;
    int packed_slot; /* -1 runs the kernel. Otherwise the step packs this input for it. */
    int input_count, operand_count;
    struct operand *operands;
};

/* One of the caller's tensors, with what an execution checks of its pointer. */
struct port {
    opd_desc desc; /* In the caller's order of axes. Its size is 0 if the slot is empty. */
    bool needs_memory;
    uintptr_t misalignment; /* Address bits that must be 0. */
    struct extent extent;   /* Empty unless it fills a range of host memory. */
    uint64_t may_share;     /* For an output: the inputs that may be the same memory. */
};

struct opd_plan {
    struct runtime *runtime;
    struct arena arena;
    atomic_long references;
    struct problem problem;
    const char *favorite; /* As the op had it. */
    /* NULL, unless this plan has come from reshaping. Then it is a reference to the plan that was
     * made from the op, whose attributes, weights and packings this one uses. */
    opd_plan *origin;
    struct port *ports; /* One for each of the problem's tensors. */

    struct list instances;    /* struct instance */
    struct list steps;        /* struct step, those that ran once included. */
    struct list weights;      /* opd_weights, a reference to each. */
    struct list verdicts;     /* opd_verdict */
    struct list choices;      /* struct choice, if there is a tuning file. */
    struct list device_temps; /* opd_desc */
    struct packings packings;
    /* Scratch holds the temporaries, and then one area that the kernels use in turn. */
    size_t temp_bytes;
    bool needs_state, has_winner;
    bool is_blank; /* Some of its weights are, so it converts and packs none, and cannot run. */
    opd_plan_info info;

    /* The only members that change: */
    struct opd_state *idle_states; /* Under LOCK_TABLES. */
    atomic_bool has_warned;        /* That it, or a plan reshaped from it, will be slow. */
};

/* How far construction had come, to go back to when a kernel fails. */
struct mark {
    int instances, steps, device_temps, verdicts, choices;
    size_t temp_bytes;
};

struct mark plan_mark(const opd_plan *plan);
void plan_rewind(opd_plan *plan, struct mark mark);

/* A plan with no problem and no steps yet, or NULL if memory runs out. `origin` may be NULL. */
opd_plan *plan_new(struct runtime *runtime, const opd_plan *origin);
opd_plan *plan_retain(const opd_plan *plan);

static inline struct state_needs plan_state_needs(const opd_plan *plan)
{
    return (struct state_needs){&plan->runtime->options, &plan->instances, &plan->device_temps};
}
