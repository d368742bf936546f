/* Ownership and failure. Whatever the library makes belongs to a scope, and goes with it. So a
 * failure can jump straight to the nearest attempt(), and no other function returns a status. */
#pragma once

#include "../../util/list.h"

#include <opdock/graph.h>

/* NOLINTNEXTLINE(bugprone-sizeof-expression): arrays of pointers are meant too. */
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* OPD_OK if work(arg) returns. */
opd_status attempt(void (*work)(void *arg), void *arg);
/* Ends the attempt, with the message that the thread has. */
_Noreturn void give_up(opd_status status);
/* The same with a new message. Control characters in it, which come from a file, are escaped. */
_Noreturn void give_up_saying(opd_status status, const char *format, ...) PRINTF_LIKE(2);
#define refuse(...) give_up_saying(OPD_INVALID_ARGUMENT, __VA_ARGS__)
#define decline(...) give_up_saying(OPD_DECLINED, __VA_ARGS__)

/* A name from a file, escaped likewise, and cut short if it is long. */
opd_text printable(const char *name);
/* Returns the status. If that is a failure, it puts the node before the thread's message. */
opd_status blame_node(opd_status status, const char *name, const char *type);

static inline void must(opd_status status)
{
    if (status != OPD_OK)
        give_up(status);
}

/* An arena on the context's allocator, and objects to destroy with it. Starts as {context}. */
struct scope {
    opd_context *context;
    opd_options heap;
    struct arena arena;
    struct possession *possessions;
};

/* A zeroed object whose first member is a scope, in that scope's own memory. It does not give up:
 * NULL comes with a message. */
void *scope_new(opd_context *context, size_t bytes);

/* For one call of the arena's. scope_check then gives up if that call has run out of memory. */
struct arena *scope_arena(struct scope *scope);
void *scope_check(const struct scope *scope, void *memory);

/* Not cleared, and aligned to ALIGNMENT. It can be freed alone, or moved with arena_move. */
void *scope_block(struct scope *scope, size_t bytes);
void scope_free(struct scope *scope, const void *block);

void *scope_take(struct scope *scope, size_t bytes); /* Not cleared. */
void *scope_copy(struct scope *scope, const void *source, size_t bytes);
void *scope_array(struct scope *scope, size_t count, size_t size); /* Zeroed. */
#define NEW(scope, type, count) ((type *)scope_array((scope), (size_t)(count), sizeof(type)))
#define KEEP(scope, object) scope_copy((scope), &(object), sizeof(object))
#define scope_print(scope, ...) \
    ((char *)scope_check((scope), arena_print(scope_arena(scope), __VA_ARGS__)))
#define scope_text(scope, text) scope_check((scope), arena_text(scope_arena(scope), (text)))
#define list_push(list, scope, item) must(list_add((list), scope_arena(scope), (item)))

/* The scope will call release(object), or does so now if it cannot remember to. */
void scope_own(struct scope *scope, void *object, void (*release)(void *object));
void release_plan(void *plan); /* For scope_own. */
opd_op *scope_op(struct scope *scope, const char *name);

/* The scope may lie in its own memory. */
void scope_release(struct scope *scope);
