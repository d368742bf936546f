#include "npy.h"

#include <inttypes.h>

/* Version 1.0, with the header padded so that the data starts at a multiple of 64 bytes. */
void npy_write(FILE *file, const struct tensor *tensor)
{
    enum { PREAMBLE = NPY_MAGIC_BYTES + 4, ALIGNMENT = 64 };
    const opd_desc *desc = &tensor->desc;
    const int order = opd_element_bytes(desc->dtype) == 1      ? '|'
                      : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>'
                                                               : '<';
    char dict[512];
    int length = snprintf(dict, sizeof dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                          order, npy_type_code(desc->dtype).text);
    for (int i = 0; i < desc->rank; i++)
        length += snprintf(dict + length, sizeof dict - (size_t)length, "%s%" PRId64, i ? ", " : "",
                           desc->dims[i]);
    length +=
        snprintf(dict + length, sizeof dict - (size_t)length, "%s), }", desc->rank == 1 ? "," : "");

    const int padded = (PREAMBLE + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - PREAMBLE;
    fprintf(file, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1,
            dict);
    fwrite(tensor->data, 1, desc_bytes(desc), file);
}
