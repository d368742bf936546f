#include "../../cli/tensors/npy.h"

#include "fuzz.h"

/* Alternately as a file, whose size is known, and as a stream. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *file = size % 2 ? fmemopen((void *)data, size, "rb") : fopen(as_file(data, size), "rb");
    struct tensor tensor = {0};
    opd_text fault;
    if (npy_read(file, &tensor, &fault)) {
        tensor_summarize(&tensor);
        free(tensor.data);
    }
    fclose(file);
    return 0;
}
