#include "files.h"

#include <stdio.h>

static size_t write_header(char *header, int version, const char *dict)
{
    const int preamble = version == 1 ? 10 : 12;
    const int length = (preamble + (int)strlen(dict) + 64) / 64 * 64 - preamble;
    const char start[12] = {'\x93', 'N',           'U', 'M',          'P',
                            'Y',    (char)version, 0,   (char)length, (char)(length >> 8)};
    memcpy(header, start, sizeof start);
    return (size_t)preamble + (size_t)sprintf(header + preamble, "%-*s\n", length - 1, dict);
}

void write_npy(const char *path, int version, const char *dict, const void *data, size_t bytes)
{
    char *file = malloc(1024 + bytes);
    const size_t length = write_header(file, version, dict);
    memcpy(file + length, data, bytes);
    write_bytes(path, file, length + bytes);
    free(file);
}

static const char *dict_of(const opd_desc *desc)
{
    static const char *const codes[] = {[OPD_F32] = "<f4",
                                        [OPD_F64] = "<f8",
                                        [OPD_S32] = "<i4",
                                        [OPD_S8] = "|i1",
                                        [OPD_U8] = "|u1"};
    static char dict[512];
    int length =
        sprintf(dict, "{'descr': '%s', 'fortran_order': False, 'shape': (", codes[desc->dtype]);
    for (int i = 0; i < desc->rank; i++)
        length += sprintf(dict + length, "%s%ld", i ? ", " : "", (long)desc->dims[i]);
    sprintf(dict + length, "%s), }", desc->rank == 1 ? "," : "");
    return dict;
}

void save(const char *path, const struct tensor *tensor)
{
    write_npy(path, 1, dict_of(&tensor->desc), tensor->data, tensor->bytes);
}

struct tensor *load(const char *path, const opd_desc *desc)
{
    char header[1024];
    const size_t header_bytes = write_header(header, 1, dict_of(desc));
    struct tensor *tensor = tensor_new(desc);
    size_t length = 0;
    char *file = read_bytes(path, &length);
    cr_assert(length == header_bytes + tensor->bytes && memcmp(file, header, header_bytes) == 0,
              "%s has the header %.100s", path, file + 10);
    memcpy(tensor->data, file + header_bytes, tensor->bytes);
    free(file);
    return tensor;
}
