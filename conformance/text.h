/* Words and messages, for the suite and the command. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* These print into an array, and cut off what does not fit. */
#define COPY(to, ...) snprintf((to), sizeof(to), __VA_ARGS__)
#define APPEND(to, ...) snprintf((to) + strlen(to), sizeof(to) - strlen(to), __VA_ARGS__)

/* Whether the word, in any case, is in a list such as " add mul ". NULL is in none. */
static inline bool is_among(const char *word, const char *list)
{
    char spaced[128];
    return word && !strchr(word, ' ') && COPY(spaced, " %s ", word) < (int)sizeof spaced &&
           strcasestr(list, spaced);
}

/* For the text of a boolean attribute. */
static inline bool is_true(const char *value)
{
    return is_among(value, " true yes on 1 ");
}
