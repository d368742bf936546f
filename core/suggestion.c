#include "suggestion.h"

#include <ctype.h>
#include <string.h>

/* The Levenshtein distance, ignoring case, between the first 63 characters. */
static int edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 63 };
    const int a_length = (int)strnlen(a, LONGEST), b_length = (int)strnlen(b, LONGEST);
    int row[LONGEST + 1] = {0};
    for (int j = 0; j <= b_length; j++)
        row[j] = j;
    for (int i = 0; i < a_length; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < b_length; j++) {
            const bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            const int replace = diagonal + differ;
            const int skip = 1 + (row[j] < row[j + 1] ? row[j] : row[j + 1]);
            diagonal = row[j + 1];
            row[j + 1] = replace < skip ? replace : skip;
        }
    }
    return row[b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *name)
{
    /* An abbreviation is as good a clue as one wrong letter. */
    const size_t typed = strlen(suggestion->typed);
    const bool abbreviates =
        typed >= 3 && strncmp(suggestion->typed, name, typed) == 0 && name[typed];
    const int distance = abbreviates ? 1 : edit_distance(suggestion->typed, name);
    if (!suggestion->nearest || distance < suggestion->distance) {
        suggestion->nearest = name;
        suggestion->distance = distance;
    }
}

struct label suggestion_hint(const struct suggestion *suggestion)
{
    return suggestion->nearest ? label("; the nearest is '%s'", suggestion->nearest)
                               : (struct label){""};
}
