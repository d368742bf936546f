/* Ownership and failure. Whatever the library makes belongs to a scope, and goes with it. So a
 * failure can jump straight to the nearest attempt(), and no other function returns a status. */
#ifndef GRAPH_UTIL_SCOPE_H
#define GRAPH_UTIL_SCOPE_H

#include <opdock/graph.h>

#define PRINTF_LIKE(format_index) \
    __attribute__((format(printf, (format_index), (format_index) + 1)))
/* NOLINTNEXTLINE(bugprone-sizeof-expression): arrays of pointers are meant too. */
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* OPD_OK if work(arg) returns. */
opd_status attempt(void (*work)(void *arg), void *arg);
/* Ends the attempt, with the message that the thread has. */
_Noreturn void give_up(opd_status status);
/* Sets a message of one line first. Control characters in it, which come from a file, are escaped.
 */
_Noreturn void give_up_saying(opd_status status, const char *format, ...) PRINTF_LIKE(2);
#define refuse(...) give_up_saying(OPD_INVALID_ARGUMENT, __VA_ARGS__)
#define decline(...) give_up_saying(OPD_DECLINED, __VA_ARGS__)

struct text {
    char chars[200];
};

/* A name from a file, escaped likewise, and cut short if it is long. */
struct text printable(const char *name);

static inline void must(opd_status status)
{
    if (status != OPD_OK)
        give_up(status);
}

enum { ALIGNMENT = 64 };

/* Starts as {context}. Not thread-safe. */
struct scope {
    opd_context *context;
    struct block *blocks;
    struct possession *possessions;
    char *next;
    size_t left;
    size_t bytes; /* In all its blocks. */
};

/* Memory from the context's allocator, not cleared. NULL comes with a message. */
void *scope_try(struct scope *scope, size_t bytes);
/* The same in a block of its own, which is aligned and can be moved to another scope. */
void *scope_block(struct scope *scope, size_t bytes);
void scope_move(struct scope *from, struct scope *to, const void *block);
void scope_free(struct scope *scope, const void *block);

void *scope_array(struct scope *scope, size_t count, size_t size); /* Zeroed. */
#define NEW(scope, type, count) ((type *)scope_array((scope), (size_t)(count), sizeof(type)))
void *scope_copy(struct scope *scope, const void *source, size_t bytes);
char *scope_print(struct scope *scope, const char *format, ...) PRINTF_LIKE(2);

/* The scope will call release(object), or does so now if it cannot remember to. */
void scope_own(struct scope *scope, void *object, void (*release)(void *object));
opd_op *scope_op(struct scope *scope, const char *name);

/* The scope may lie in its own memory. */
void scope_release(struct scope *scope);

/* Pointers that end with NULL. Starts zeroed. */
struct list {
    void **items;
    int count, capacity;
};

void list_add(struct list *list, struct scope *scope, const void *item);
const void *list_items(const struct list *list);

#endif
