#include "fuzz.h"

/* The input may not name what to load, or it would run any library on the machine. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_context(
        as_file(data, size),
        "[plugins]\nenable = dense_simd, reference\npath =\n[runtime]\ntuning_file =", false);
    return 0;
}
