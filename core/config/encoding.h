/* Text files in whichever encoding an editor chose. */
#pragma once

#include <opdock/plugin.h>

/* Reads UTF-8 or UTF-16, with or without a byte order mark, into a UTF-8 string on the heap.
 * No-break spaces, which come with text pasted from a web page, become plain ones. */
opd_status read_text_file(const opd_options *heap, const char *path, size_t limit, char **text);
