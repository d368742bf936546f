/* .npy files, written and read apart from the command's own code. */
#pragma once

#include "../support/asserts.h"
#include "../support/shell.h"

void write_npy(const char *path, int version, const char *dict, const void *data, size_t bytes);
/* A row-major tensor of f32, f64, s32, s8 or u8. */
void save(const char *path, const struct tensor *tensor);
/* Asserts that the file has the bytes which NumPy would write for this descriptor. */
struct tensor *load(const char *path, const opd_desc *desc);
