/* A kernel of this backend is a few primitives, made once for the plan and run in turn. Executions
 * share them, and each has its own stream and memory objects. */
#pragma once

#include "../layouts.h"
#include "runtime.h"

/* Where an argument's memory is, at an execution. */
struct address {
    enum base { NOWHERE, INPUT, OUTPUT, SCRATCH, MOVABLE } base;
    size_t index; /* A slot, an offset in scratch, or a position among the caller's pointers. */
};
#define AT(where, number) ((struct address){(where), (size_t)(number)})

struct argument {
    int id;
    struct address address; /* NOWHERE leaves the argument out. */
};

struct stage {
    dnnl_primitive_t primitive;
    const_dnnl_primitive_desc_t desc;
    bool is_copy;     /* It is skipped if its two arguments are the same memory. */
    int first, count; /* Of the program's arguments. */
};

enum { MOST_STAGES = 4, MOST_ARGUMENTS = OPD_MAX_SLOTS + 8 };

struct program {
    opd_setup *setup;  /* Until it is finished. */
    opd_status status; /* After a failure, adding does nothing. */
    int stage_count, argument_count;
    struct stage stages[MOST_STAGES];
    struct argument arguments[MOST_ARGUMENTS];

    struct stage packing; /* The reorder of the filter, if there is one. */
};

/* Each kernel's `data` starts with its program, and has `bytes` in all. NULL as for plan_allocate.
 */
void *program_begin(opd_setup *setup, size_t bytes);
struct address program_reserve(struct program *program, size_t bytes);
/* Takes over `desc`, which may be NULL. The arguments end with an id of 0. */
struct stage *program_add(struct program *program, dnnl_primitive_desc_t desc,
                          const struct argument *arguments);
#define ARGUMENTS(...) ((const struct argument[]){__VA_ARGS__, {0}})
void program_add_copy(struct program *program, struct shape from_shape, struct address from,
                      struct shape to_shape, struct address to);
/* Names the stage's implementation for `explain`, and undoes everything after a failure. */
opd_status program_finish(struct program *program, const struct stage *main);

/* Makes program->packing, and returns the room that program_pack needs at `to`. */
size_t program_add_packing(struct program *program, struct shape from, layout to);
opd_status program_pack(const opd_call *call, const void *from, void *to);

/* `movable` holds the MOVABLE addresses. */
opd_status program_run_stage(const opd_call *call, int number, void *const *movable);
/* The stages from `first` on. */
opd_status program_run(const opd_call *call, int first, void *const *movable);

/* A kernel's hooks. */
opd_status program_execute(const opd_call *call);
void program_destroy(const opd_setup *setup);
opd_status program_create_state(const opd_setup *setup, void **result);
void program_destroy_state(const opd_setup *setup, void *state);

#define ANY_FORM_KERNEL .size = sizeof(opd_kernel), .layout = OPD_ANY, .keeps_nan = true
#define PROGRAM_KERNEL                                                                 \
    ANY_FORM_KERNEL, .destroy = program_destroy, .create_state = program_create_state, \
                     .destroy_state = program_destroy_state
