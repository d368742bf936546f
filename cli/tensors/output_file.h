/* Files that appear whole or not at all: each is written under a temporary name beside its real
 * one, and an exit or a fatal signal before the commit removes it. */
#pragma once

#include <stdio.h>

/* Both die rather than fail. */
FILE *output_file_open(const char *path);
/* Closes every open file, and renames them only once all are safely written. */
void output_files_commit(void);
