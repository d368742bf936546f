#include "list.h"

#include <string.h>

opd_status list_add(struct list *list, struct arena *arena, const void *item)
{
    if (list->count + 1 >= list->capacity) {
        const int capacity = list->capacity ? 2 * list->capacity : 8;
        void **items = arena_copy(arena, NULL, (size_t)capacity * sizeof(void *));
        if (!items)
            return OPD_OUT_OF_MEMORY;
        memcpy(items, list_items(list), (size_t)list->count * sizeof(void *));
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = (void *)item;
    list->items[list->count] = NULL;
    return OPD_OK;
}

bool list_has(const struct list *list, const void *item)
{
    FOR_EACH (const void, held, list)
        if (held == item)
            return true;
    return false;
}

void list_truncate(struct list *list, int count)
{
    if (count < list->count) {
        list->count = count;
        list->items[count] = NULL;
    }
}

const void *list_items(const struct list *list)
{
    static void *const empty[] = {NULL};
    return list->items ? list->items : empty;
}

int count_pointers(const void *array)
{
    const void *const *pointers = array;
    int count = 0;
    while (pointers && pointers[count])
        count++;
    return count;
}
