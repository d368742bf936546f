#include "fuzz.h"

/* A real file, since saving renames another over it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = fopen("fuzz.tuning", "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    try_context("/dev/null",
                "[plugins]\nenable = reference\n[runtime]\nthreads = 1\ntuning_file = fuzz.tuning",
                true);
    return 0;
}
