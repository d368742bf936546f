#include "../report.h"
#include "npy.h"

#include <errno.h>
#include <sys/stat.h>

enum { MAX_HEADER_BYTES = 1 << 20 };

/* Names the common things that are mistaken for a .npy file. */
static bool refuse_stranger(const char *start, size_t length, opd_text *fault)
{
    if (length == 0)
        return npy_refuse(fault, "is empty");
    if (length >= 4 && memcmp(start, "PK\3\4", 4) == 0)
        return npy_refuse(
            fault, "is a zip archive, as numpy.savez writes; save one array with numpy.save");
    if (length >= 8 && memcmp(start, "version ", 8) == 0)
        return npy_refuse(fault, "is not a .npy file; it looks like a Git LFS pointer");
    return npy_refuse(fault, "is not a .npy file: it does not start with NumPy's magic string");
}

static bool read_header_length(FILE *file, size_t *length, opd_text *fault)
{
    unsigned char start[NPY_MAGIC_BYTES + 2], digits[4] = {0};
    const size_t got = fread(start, 1, sizeof start, file);
    if (ferror(file))
        return npy_refuse(fault, "cannot be read: %s", strerror(errno));
    if (got == 0 || memcmp(start, NPY_MAGIC, got < NPY_MAGIC_BYTES ? got : NPY_MAGIC_BYTES) != 0)
        return refuse_stranger((const char *)start, got, fault);
    if (got < sizeof start)
        return npy_refuse(fault, "is truncated inside its header");
    const int major = start[NPY_MAGIC_BYTES], minor = start[NPY_MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return npy_refuse(fault, "has .npy version %d.%d; versions 1.0 to 3.0 are read", major,
                          minor);
    if (fread(digits, major == 1 ? 2 : 4, 1, file) != 1)
        return npy_refuse(fault, "is truncated inside its header");
    *length =
        digits[0] | (size_t)digits[1] << 8 | (size_t)digits[2] << 16 | (size_t)digits[3] << 24;
    return *length <= MAX_HEADER_BYTES ||
           npy_refuse(fault, "is damaged: it claims a header of %zu bytes", *length);
}

static bool read_header(FILE *file, struct npy_header *header, opd_text *fault)
{
    size_t length = 0;
    if (!read_header_length(file, &length, fault))
        return false;
    char *text = allocate(length + 1);
    const bool parsed = fread(text, 1, length, file) == length
                            ? npy_parse_header(text, header, fault)
                            : npy_refuse(fault, "is truncated inside its header");
    free(text);
    return parsed;
}

/* Memory grows with what arrives, so that a header's claim alone allocates little. */
static char *read_up_to(FILE *file, size_t wanted, size_t *got)
{
    struct stat status;
    const bool sized = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
    char *data = NULL;
    *got = 0;
    for (size_t room = sized ? (size_t)status.st_size + 1 : 1 << 16;; room *= 4) {
        room = room < wanted ? room : wanted;
        char *larger = allocate(room);
        if (data)
            memcpy(larger, data, *got);
        free(data);
        data = larger;
        *got += fread(data + *got, 1, room - *got, file);
        if (*got == wanted || *got < room)
            return data;
    }
}

static void swap_bytes(char *data, size_t bytes, size_t width)
{
    for (char *element = data; element < data + bytes; element += width)
        for (size_t i = 0; i < width / 2; i++) {
            const char byte = element[i];
            element[i] = element[width - 1 - i];
            element[width - 1 - i] = byte;
        }
}

static char *to_row_major(char *data, const opd_desc *desc, size_t bytes, size_t width)
{
    char *sorted = allocate(bytes);
    for (size_t to = 0; to * width < bytes; to++) {
        size_t from = 0, rest = to;
        for (int axis = desc->rank - 1; axis >= 0; axis--) {
            from = from * (size_t)desc->dims[axis] + rest % (size_t)desc->dims[axis];
            rest /= (size_t)desc->dims[axis];
        }
        memcpy(sorted + to * width, data + from * width, width);
    }
    free(data);
    return sorted;
}

bool npy_read(FILE *file, struct tensor *tensor, opd_text *fault)
{
    struct npy_header header = {0};
    size_t bytes = 0, got = 0;
    if (!read_header(file, &header, fault))
        return false;
    const opd_desc *desc = &header.desc;
    if (opd_desc_bytes(desc, &bytes) != OPD_OK)
        return npy_refuse(fault, "is too large: %s", opd_last_error());
    char *data = read_up_to(file, bytes, &got);
    if (got < bytes || fgetc(file) != EOF) {
        free(data);
        if (ferror(file))
            return npy_refuse(fault, "cannot be read: %s", strerror(errno));
        if (got < bytes)
            return npy_refuse(fault, "is truncated: %s %s takes %zu bytes, and it has %zu",
                              opd_shape_text(desc).text, opd_dtype_name(desc->dtype), bytes, got);
        return npy_refuse(
            fault,
            "goes on after the %zu bytes that %s %s takes: it is damaged, or holds several arrays",
            bytes, opd_shape_text(desc).text, opd_dtype_name(desc->dtype));
    }
    const size_t width = (size_t)opd_element_bytes(desc->dtype);
    if (header.swapped)
        swap_bytes(data, bytes, width);
    *tensor = (struct tensor){*desc,
                              header.fortran_order ? to_row_major(data, desc, bytes, width) : data};
    return true;
}
