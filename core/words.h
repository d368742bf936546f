/* Lists and quoted strings, as the ini file and callers write them. */
#pragma once

#include "../util/list.h"

/* Cuts the white space at its end, and returns where the rest starts. */
char *trim(char *text);
/* The first of the characters in `stops` that is outside quotes, or NULL. */
char *find_unquoted(char *text, const char *stops);
/* A value as one string, without the quotes around it. */
char *unquote(struct arena *arena, const char *value);
/* A value as a list of strings. Commas within quotes do not separate. */
opd_status split_list(struct arena *arena, const char *value, struct list *items);
/* Splits a list of backends, which commas or spaces separate. */
opd_status split_names(struct arena *arena, const char *value, struct list *names);
