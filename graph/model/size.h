/* Sizes that may differ from run to run, so that one import serves every shape.
 *
 * A model is imported for one set of inputs, but each open size of theirs is a symbol, and what is
 * computed from symbols is a formula. The importers and passes do their arithmetic with the macros
 * below. When they have to know something, they ask, and get the answer for the present inputs.
 * Each such answer is recorded as a guard:
 *
 *     rows = times(batch, length)       slot 2 = slot 0 * slot 1
 *     if (is_less(512, length)) ...     no, so from now on: not 512 < slot 1
 *
 * Formulas and guards together are a small program. Other inputs that pass all its guards would
 * have led to the very same graph, so they can use this one, with the slots that the program gives.
 * Inputs that fail a guard need another import. Thus a result never depends on which inputs came
 * first, provided that nothing is decided by reading `now`. */
#pragma once

#include "../util/key.h"

struct size {
    int64_t now;             /* For the present inputs. Only messages may use it. */
    struct formula *formula; /* NULL for a constant. */
};

static inline struct size size_constant(int64_t number)
{
    return (struct size){number, NULL};
}

static inline struct size size_itself(struct size size)
{
    return size;
}

/* Every macro here takes sizes and plain integers alike. */
#define SIZE(x) _Generic((x), struct size : size_itself, default : size_constant)(x)

/* ---- Arithmetic, which adds no guard. It wraps, and rounds toward 0, as ONNX's does. ---- */

enum size_operation { PLUS, MINUS, TIMES, OVER, LEAST, MOST };

struct size size_apply(enum size_operation operation, struct size a, struct size b);
#define plus(a, b) size_apply(PLUS, SIZE(a), SIZE(b))
#define minus(a, b) size_apply(MINUS, SIZE(a), SIZE(b))
#define times(a, b) size_apply(TIMES, SIZE(a), SIZE(b))
#define over(a, b) size_apply(OVER, SIZE(a), SIZE(b))
#define least(a, b) size_apply(LEAST, SIZE(a), SIZE(b))
#define most(a, b) size_apply(MOST, SIZE(a), SIZE(b))

/* The factors of a shape's sizes, so that a reshape can cancel those that both its sides have. */
struct factors {
    int count;
    struct size at[4 * OPD_MAX_RANK];
};

/* Adds one axis, as up to four factors. It guards only that they are not huge. */
void factors_add(struct factors *factors, struct size size);
/* Takes out of both lists the formulas that they share. */
void factors_cancel(struct factors *a, struct factors *b);
struct size factors_product(const struct factors *factors);

/* ---- What holds for all the inputs that pass the guards so far. It adds none. ---- */

bool is_fixed(struct size size);
bool size_is_surely(struct size a, struct size b);
/* False means only that it cannot be told, so this suits optimizations. */
#define is_surely(a, b) size_is_surely(SIZE(a), SIZE(b))

/* ---- Questions, which become guards. Ask none that ordinary inputs answer both ways. ---- */

bool size_is_equal(struct size a, struct size b);
bool size_is_less(struct size a, struct size b);
/* After a true answer, each of the two is surely the other. */
#define is_equal(a, b) size_is_equal(SIZE(a), SIZE(b))
#define is_less(a, b) size_is_less(SIZE(a), SIZE(b))
/* Its value, so that any other takes another import. It costs nothing if the size is fixed. */
int64_t pinned(struct size size);
/* `size`, or the bound that it has passed. */
struct size size_clamp(struct size size, struct size low, struct size high);
#define clamped(size, low, high) size_clamp(SIZE(size), SIZE(low), SIZE(high))

/* ---- One import's formulas ---- */

struct sizes;

/* They last as long as `scope`. */
struct sizes *sizes_new(struct scope *scope);
/* All symbols come before any formula, and get the first slots. It is never below `lowest`. */
struct size size_symbol(struct sizes *sizes, int64_t now, int64_t lowest);
/* Where the program will leave the size's value. */
int size_slot(struct sizes *sizes, struct size size);
/* Each slot's value for the present inputs, until the next formula is made. */
const int64_t *sizes_now(const struct sizes *sizes);

/* Works out sizes from earlier slots. It may give up, which counts as a guard that fails. */
typedef void size_function(const void *user, const int64_t *slots, int64_t *results);
enum { MOST_RESULTS = 1024 };
/* For what the macros cannot express. `user` must last as long as the program. */
void size_call(struct sizes *sizes, size_function *function, const void *user, int count,
               struct size *results);

struct size_program {
    int symbol_count, slot_count, step_count;
    const int64_t *constants; /* By slot. The others have their values for the import's inputs. */
    const struct size_step *steps;
};

/* The program so far, in memory of `scope`. */
struct size_program sizes_program(const struct sizes *sizes, struct scope *scope);
/* Fills in `slots`. False if a guard fails. It gives up only for lack of memory. */
bool size_program_run(const struct size_program *program, const int64_t *symbols, int64_t *slots);
