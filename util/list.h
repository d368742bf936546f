/* Pointers that always end with NULL, as the public lists do. A list starts zeroed. */
#pragma once

#include "arena.h"

struct list {
    void **items;
    int count, capacity;
};

opd_status list_add(struct list *list, struct arena *arena, const void *item);
bool list_has(const struct list *list, const void *item);
void list_truncate(struct list *list, int count);
const void *list_items(const struct list *list);

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define FOR_EACH(type, item, list)                                               \
    for (type *item = NULL, *const *item##_at = (type *const *)list_items(list); \
         (item = *item##_at) != NULL; item##_at++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The length of an array of pointers that ends with NULL, or is NULL. */
int count_pointers(const void *array);
