#include "../report.h"
#include "npy.h"

/* Version 1.0, with the header padded so that the data starts at a multiple of 64 bytes. */
void npy_write(FILE *file, const struct tensor *tensor)
{
    enum { PREAMBLE = NPY_MAGIC_BYTES + 4, ALIGNMENT = 64 };
    const opd_desc *desc = &tensor->desc;
    const int order = opd_element_bytes(desc->dtype) == 1      ? '|'
                      : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>'
                                                               : '<';
    char dict[512];
    COPY(dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (", order,
         npy_type_code(desc->dtype).text);
    for (int i = 0; i < desc->rank; i++)
        APPEND(dict, "%s%ld", i ? ", " : "", (long)desc->dims[i]);
    APPEND(dict, "%s), }", desc->rank == 1 ? "," : "");

    const int padded =
        (PREAMBLE + (int)strlen(dict) + ALIGNMENT) / ALIGNMENT * ALIGNMENT - PREAMBLE;
    fprintf(file, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, padded & 0xff, padded >> 8, padded - 1,
            dict);
    fwrite(tensor->data, 1, desc_bytes(desc), file);
}
