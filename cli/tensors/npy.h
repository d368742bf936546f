/* NumPy's .npy files: a magic string, a version, a header that is a Python dict, and the data. */
#pragma once

#include "tensor.h"

#include <stdio.h>

#define NPY_MAGIC "\x93NUMPY"
enum { NPY_MAGIC_BYTES = 6 };

struct npy_header {
    opd_desc desc;
    bool fortran_order, swapped;
};

/* Sets the fault, in words that follow the file's name, and returns false. */
bool npy_refuse(opd_text *fault, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Reads the dict. */
bool npy_parse_header(const char *text, struct npy_header *header, opd_text *fault);
/* "f4" and so on; empty for a type that NumPy lacks. */
opd_text npy_type_code(opd_dtype dtype);

/* Reads versions 1 to 3, in either order of axes and of bytes, from a file or a pipe. */
bool npy_read(FILE *file, struct tensor *tensor, opd_text *fault);
/* The type must have a code. Errors show in ferror(). */
void npy_write(FILE *file, const struct tensor *tensor);
