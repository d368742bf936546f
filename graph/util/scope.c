#include "scope.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

struct text printable(const char *name)
{
    struct text text;
    escape_into(text.chars, sizeof text.chars, name);
    return text;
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

/* A header, padded to ALIGNMENT, and then the bytes. */
struct block {
    struct block *next, **link;
    int64_t bytes;
};

struct possession {
    struct possession *next;
    void *object;
    void (*release)(void *object);
};

static void link_block(struct scope *scope, struct block *block)
{
    block->next = scope->blocks;
    block->link = NULL;
    if (block->next)
        block->next->link = &block->next;
    scope->blocks = block;
    scope->bytes += (size_t)block->bytes;
}

static struct block *unlink_block(struct scope *scope, const void *memory)
{
    struct block *block = (struct block *)((const char *)memory - ALIGNMENT);
    *(block->link ? block->link : &scope->blocks) = block->next;
    if (block->next)
        block->next->link = block->link;
    scope->bytes -= (size_t)block->bytes;
    return block;
}

static void release_block(opd_context *context, struct block *block)
{
    opd_memory_release(context, OPD_DESC(OPD_U8, OPD_ROW_MAJOR, block->bytes), block);
}

static void *try_block(struct scope *scope, size_t bytes)
{
    const int64_t whole = ALIGNMENT + (int64_t)(bytes < SIZE_MAX / 4 ? bytes : SIZE_MAX / 4);
    void *memory = NULL;
    if (opd_memory_allocate(scope->context, OPD_DESC(OPD_U8, OPD_ROW_MAJOR, whole), &memory)) {
        opd_fail(OPD_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
        return NULL;
    }
    ((struct block *)memory)->bytes = whole;
    link_block(scope, memory);
    return (char *)memory + ALIGNMENT;
}

void *scope_try(struct scope *scope, size_t bytes)
{
    enum { FIRST_BYTES = 2 << 10, SHARED_BYTES = 32 << 10, SMALL_ALIGNMENT = 16 };
    const size_t shared = scope->bytes < SHARED_BYTES ? FIRST_BYTES + scope->bytes : SHARED_BYTES;
    if (bytes > shared / 4)
        return try_block(scope, bytes);
    bytes = (bytes + SMALL_ALIGNMENT - 1) / SMALL_ALIGNMENT * SMALL_ALIGNMENT;
    if (!scope->next || bytes > scope->left) {
        scope->next = try_block(scope, shared);
        scope->left = shared;
        if (!scope->next)
            return NULL;
    }
    scope->next += bytes;
    scope->left -= bytes;
    return scope->next - bytes;
}

static void *or_give_up(void *memory)
{
    if (!memory)
        give_up(OPD_OUT_OF_MEMORY);
    return memory;
}

void *scope_block(struct scope *scope, size_t bytes)
{
    return or_give_up(try_block(scope, bytes));
}

void scope_move(struct scope *from, struct scope *to, const void *block)
{
    link_block(to, unlink_block(from, block));
}

void scope_free(struct scope *scope, const void *block)
{
    release_block(scope->context, unlink_block(scope, block));
}

void *scope_array(struct scope *scope, size_t count, size_t size)
{
    const size_t bytes = count < SIZE_MAX / size ? count * size : SIZE_MAX;
    return memset(or_give_up(scope_try(scope, bytes)), 0, bytes);
}

void *scope_copy(struct scope *scope, const void *source, size_t bytes)
{
    void *copy = or_give_up(scope_try(scope, bytes));
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *scope_print(struct scope *scope, const char *format, ...)
{
    char text[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return scope_copy(scope, text, strlen(text) + 1);
}

void scope_own(struct scope *scope, void *object, void (*release)(void *object))
{
    struct possession *possession = scope_try(scope, sizeof *possession);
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

opd_op *scope_op(struct scope *scope, const char *name)
{
    opd_op *op = NULL;
    must(opd_op_create(scope->context, name, &op));
    scope_own(scope, op, release_op);
    return op;
}

void scope_release(struct scope *scope)
{
    opd_context *context = scope->context;
    for (const struct possession *p = scope->possessions; p; p = p->next)
        p->release(p->object);
    for (struct block *block = scope->blocks, *next = NULL; block; block = next) {
        next = block->next;
        release_block(context, block);
    }
}

void list_add(struct list *list, struct scope *scope, const void *item)
{
    if (list->count + 1 >= list->capacity) {
        void **items = NEW(scope, void *, 2 * (size_t)list->capacity + 8);
        memcpy(items, list_items(list), (size_t)list->count * sizeof(void *));
        *list = (struct list){items, list->count, 2 * list->capacity + 8};
    }
    list->items[list->count++] = (void *)item;
}

const void *list_items(const struct list *list)
{
    static void *const none[] = {NULL};
    return list->items ? list->items : none;
}
