#include "scope.h"

#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

static _Thread_local jmp_buf *escape;
static _Thread_local opd_status failure;

opd_status attempt(void (*work)(void *arg), void *arg)
{
    jmp_buf here, *const outer = escape;
    escape = &here;
    if (setjmp(here) == 0) {
        work(arg);
        failure = OPD_OK;
    }
    escape = outer;
    return failure;
}

void give_up(opd_status status)
{
    failure = status;
    longjmp(*escape, 1);
}

static void escape_into(char *to, size_t room, const char *text)
{
    for (const char *end = to + room - sizeof "\\x00"; *text && to < end; text++) {
        const unsigned char c = (unsigned char)*text;
        to += snprintf(to, sizeof "\\x00", c < ' ' || c == 0x7f ? "\\x%02x" : "%c", c);
    }
    *to = '\0';
}

opd_text printable(const char *name)
{
    opd_text escaped;
    escape_into(escaped.text, sizeof escaped.text, name);
    return escaped;
}

opd_status blame_node(opd_status status, const char *name, const char *type)
{
    if (status == OPD_OK)
        return status;
    return opd_fail(status, "node '%s' (%s): %s", printable(name).text, printable(type).text,
                    opd_last_error());
}

void give_up_saying(opd_status status, const char *format, ...)
{
    char raw[2048], escaped[sizeof raw];
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    escape_into(escaped, sizeof escaped, raw);
    give_up(opd_fail(status, "%s", escaped));
}

struct possession {
    struct possession *next;
    void *object;
    void (*release)(void *object);
};

static void *allocate_in(void *context, size_t bytes)
{
    void *memory = NULL;
    opd_memory_allocate(context, OPD_DESC(OPD_U8, OPD_ROW_MAJOR, (int64_t)bytes), &memory);
    return memory;
}

static void release_in(void *context, void *memory)
{
    opd_memory_release(context, OPD_DESC(OPD_U8, OPD_ROW_MAJOR, 0), memory);
}

/* A scope may have moved since its last use. Its blocks grow with it, as most scopes stay small. */
struct arena *scope_arena(struct scope *scope)
{
    enum { FIRST_BYTES = 2 << 10, MOST_BYTES = 32 << 10 };
    scope->heap.user = scope->context;
    scope->heap.allocate = allocate_in;
    scope->heap.release = release_in;
    scope->arena.heap = &scope->heap;
    scope->arena.block_bytes = MIN(FIRST_BYTES + scope->arena.bytes, MOST_BYTES);
    scope->arena.failed = false;
    return &scope->arena;
}

void *scope_new(opd_context *context, size_t bytes)
{
    struct scope scope = {.context = context};
    void *object = arena_copy(scope_arena(&scope), NULL, bytes);
    return object ? memcpy(object, &scope, sizeof scope) : NULL;
}

void *scope_check(const struct scope *scope, void *memory)
{
    if (scope->arena.failed)
        give_up(OPD_OUT_OF_MEMORY);
    return memory;
}

void *scope_block(struct scope *scope, size_t bytes)
{
    return scope_check(scope, arena_block(scope_arena(scope), bytes));
}

void scope_free(struct scope *scope, const void *block)
{
    arena_move(scope_arena(scope), NULL, block);
}

void *scope_take(struct scope *scope, size_t bytes)
{
    return scope_check(scope, arena_take(scope_arena(scope), bytes, _Alignof(max_align_t)));
}

void *scope_copy(struct scope *scope, const void *source, size_t bytes)
{
    return scope_check(scope, arena_copy(scope_arena(scope), source, bytes));
}

void *scope_array(struct scope *scope, size_t count, size_t size)
{
    return scope_copy(scope, NULL, count < SIZE_MAX / size ? count * size : SIZE_MAX);
}

void scope_own(struct scope *scope, void *object, void (*release)(void *object))
{
    struct possession *possession = arena_copy(scope_arena(scope), NULL, sizeof *possession);
    if (!possession) {
        release(object);
        give_up(OPD_OUT_OF_MEMORY);
    }
    *possession = (struct possession){scope->possessions, object, release};
    scope->possessions = possession;
}

static void release_op(void *op)
{
    opd_op_destroy(op);
}

void release_plan(void *plan)
{
    opd_plan_destroy(plan);
}

opd_op *scope_op(struct scope *scope, const char *name)
{
    opd_op *op = NULL;
    must(opd_op_create(scope->context, name, &op));
    scope_own(scope, op, release_op);
    return op;
}

void scope_release(struct scope *scope)
{
    for (const struct possession *p = scope->possessions; p; p = p->next)
        p->release(p->object);
    arena_release(scope_arena(scope));
}
