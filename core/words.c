#include "words.h"

#include <string.h>

char *trim(char *text)
{
    text += strspn(text, " \t\v\f\r\n");
    char *end = text + strlen(text);
    while (end > text && strchr(" \t\v\f\r\n", end[-1]))
        *--end = '\0';
    return text;
}

/* The first of `stops` outside quotes, or the end; NULL if a quote is left open. A quote opens
 * only where an item starts, so the apostrophe in /home/o'neil is a letter. */
char *find_unquoted(char *text, const char *stops)
{
    bool item_starts = true;
    for (; *text && !strchr(stops, *text); text++) {
        if (item_starts && (*text == '"' || *text == '\'')) {
            text = strchr(text + 1, *text);
            if (!text)
                return NULL;
        }
        item_starts = *text == ',' || (item_starts && (*text == ' ' || *text == '\t'));
    }
    return text;
}

char *unquote(struct arena *arena, const char *value)
{
    const int length = (int)strlen(value);
    if (length >= 2 && strchr("\"'", value[0]) && strchr(value + 1, value[0]) == value + length - 1)
        return arena_print(arena, "%.*s", length - 2, value + 1);
    return arena_text(arena, value);
}

opd_status split_list(struct arena *arena, const char *value, struct list *items)
{
    for (char *at = arena_text(arena, value); *at;) {
        char *end = find_unquoted(at, ",");
        end = end ? end : at + strlen(at);
        char *next = *end ? end + 1 : end;
        *end = '\0';
        const char *item = unquote(arena, trim(at));
        if (*item)
            TRY(list_add(items, arena, item));
        at = next;
    }
    return arena->failed ? OPD_OUT_OF_MEMORY : OPD_OK;
}

opd_status split_names(struct arena *arena, const char *value, struct list *names)
{
    struct list items = {0};
    TRY(split_list(arena, value, &items));
    FOR_EACH (char, item, &items) {
        const char *separators = strchr(item, '/') ? "" : ", \t";
        char *rest = NULL;
        for (char *name = strtok_r(item, separators, &rest); name;
             name = strtok_r(NULL, separators, &rest))
            TRY(list_add(names, arena, name));
    }
    return OPD_OK;
}
