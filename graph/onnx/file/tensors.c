/* TensorProto, whose values may be raw bytes, a list of numbers, or a part of another file. */
#include "reader.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw data is used as it is");

struct reading {
    struct origin *origin;
    const Onnx__TensorProto *tensor;
    opd_onnx_tensor *result;
};

struct piece {
    const struct file *file;
    int64_t position;
};

static const char *external_entry(const Onnx__TensorProto *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(or_empty(tensor->external_data[i]->key), key) == 0)
            return or_empty(tensor->external_data[i]->value);
    return NULL;
}

static int64_t external_number(const Onnx__TensorProto *tensor, const char *key, int64_t otherwise)
{
    const char *text = external_entry(tensor, key);
    char *end = NULL;
    const int64_t number = text ? strtoll(text, &end, 10) : otherwise;
    if (text && (end == text || *end || number < 0))
        refuse("its external data has the %s '%s'", key, text);
    return number;
}

static const char *folder_of(struct scope *scope, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? scope_print(scope, "%.*s", (int)(slash + 1 - path), path) : "./";
}

static bool lies_in(const char *real_path, const char *folder)
{
    char real_folder[PATH_MAX];
    const size_t length = realpath(folder, real_folder) ? strlen(real_folder) : 0;
    return length == 1 ||
           (length && strncmp(real_path, real_folder, length) == 0 && real_path[length] == '/');
}

/* Links are followed, and must end in the model's folder. If the model is itself a link, as in a
 * model hub's cache, the folder of its target counts too. */
static const char *external_path(struct reading *r, const char *location, const char *what)
{
    const char *given = r->origin->options->data_folder;
    const char *folder = given ? scope_print(r->origin->temp, "%s/", *given ? given : ".")
                               : folder_of(r->origin->temp, r->origin->path);
    char real[PATH_MAX], real_model[PATH_MAX];
    bool inside =
        location[0] != '/' && !strstr(scope_print(r->origin->temp, "/%s/", location), "/../");
    if (inside && !realpath(scope_print(r->origin->temp, "%s%s", folder, location), real))
        give_up(opd_fail(OPD_IO_ERROR, "cannot open %s: %s", what, strerror(errno)));
    inside = inside &&
             (lies_in(real, folder) || (!given && realpath(r->origin->path, real_model) &&
                                        lies_in(real, folder_of(r->origin->temp, real_model))));
    if (!inside)
        refuse("%s is outside the %s folder", what, given ? "data" : "model's");
    return scope_text(r->origin->temp, real);
}

static opd_status read_piece(void *user, size_t offset, void *data, size_t bytes)
{
    const struct piece *piece = user;
    return file_read(piece->file, piece->position + (int64_t)offset, data, bytes);
}

/* Nothing is left in a file of the user's: what is small is read, and the rest is copied. */
static void give_piece(struct reading *r, struct piece piece, size_t bytes)
{
    struct origin *origin = r->origin;
    const struct file *file = piece.file;
    if (piece.position < 0 || piece.position > file->bytes ||
        (int64_t)bytes > file->bytes - piece.position)
        refuse("%s is truncated: it has %" PRId64 " bytes, and %zu are needed from %" PRId64 " on",
               file->what, file->bytes, bytes, piece.position);
    const bool lends = bytes >= LARGE_BYTES && (!file->memory || origin->is_borrowed);
    if (lends && !file->memory)
        piece.file = snapshot_add(&origin->snapshot, origin->lent, file, &piece.position, bytes);
    r->result->ownership = lends ? OPD_BORROW : OPD_COPY;
    r->result->read_part = read_piece;
    r->result->user = KEEP(lends ? origin->lent : origin->temp, piece);
}

/* Only one data file is open at a time, as a model may have a file for each tensor. */
static const struct file *data_file(struct reading *r, const char *location)
{
    const char *what = scope_print(r->origin->temp, "the data file '%s'", location);
    struct file **file = &r->origin->data_file;
    if (*file && strcmp((*file)->what, what) == 0)
        return *file;
    if (*file)
        file_close(*file);
    const char *path = external_path(r, location, what);
    if (r->origin->options->note_data_file)
        r->origin->options->note_data_file(r->origin->options->user, path);
    return *file = file_open(r->origin->temp, path, what);
}

static void read_external(struct reading *r, const opd_desc *desc)
{
    const char *location = external_entry(r->tensor, "location");
    const int64_t bytes = (int64_t)desc_bytes(desc);
    const int64_t offset = external_number(r->tensor, "offset", 0);
    const int64_t length = external_number(r->tensor, "length", bytes);
    if (!r->origin->path && !r->origin->options->data_folder)
        refuse("its data is in another file, so the model must be loaded by its path, or be given "
               "a data folder");
    if (!location)
        refuse("its external data has no location that can be used");
    if (length != bytes)
        refuse("its shape %s takes %" PRId64 " bytes, but its external data has %" PRId64,
               desc_text(desc).text, bytes, length);
    give_piece(r, (struct piece){data_file(r, location), offset}, (size_t)bytes);
}

static const void *read_numbers(struct reading *r, const opd_desc *desc)
{
    const Onnx__TensorProto *t = r->tensor;
    const bool is_wide_unsigned = desc->dtype == OPD_U32 || desc->dtype == OPD_U64;
    const size_t count = desc->dtype == OPD_F32   ? t->n_float_data
                         : desc->dtype == OPD_F64 ? t->n_double_data
                         : desc->dtype == OPD_S64 ? t->n_int64_data
                         : is_wide_unsigned       ? t->n_uint64_data
                                                  : t->n_int32_data;
    if (count != (size_t)opd_element_count(desc))
        refuse("its shape %s takes %" PRId64 " values, but it has %zu", desc_text(desc).text,
               opd_element_count(desc), count);
    if (desc->dtype == OPD_F32 || desc->dtype == OPD_F64)
        return desc->dtype == OPD_F32 ? (const void *)t->float_data : t->double_data;
    const size_t width = (size_t)opd_element_bytes(desc->dtype);
    if (width >= sizeof *t->int32_data && !is_wide_unsigned)
        return desc->dtype == OPD_S64 ? (const void *)t->int64_data : t->int32_data;
    char *bytes = scope_array(r->origin->temp, count, width);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * width, is_wide_unsigned ? (void *)&t->uint64_data[i] : &t->int32_data[i],
               width);
    return bytes;
}

static void read_values(void *arg)
{
    struct reading *r = arg;
    const Onnx__TensorProto *t = r->tensor;
    const opd_desc desc = stored_desc(t->data_type, (int64_t)t->n_dims, t->dims);
    struct stub raw = {0};
    if (t->raw_data.len == sizeof raw)
        memcpy(&raw, t->raw_data.data, sizeof raw);
    const bool in_file = raw.mark == STUB_MARK;
    raw.bytes = in_file ? raw.bytes : (int64_t)t->raw_data.len;
    r->result->bytes = desc_bytes(&desc);
    if (t->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        read_external(r, &desc);
    else if (!t->has_raw_data)
        r->result->data = read_numbers(r, &desc);
    else if (raw.bytes != (int64_t)r->result->bytes)
        refuse("its shape %s takes %zu bytes, but it has %" PRId64, desc_text(&desc).text,
               r->result->bytes, raw.bytes);
    else if (in_file)
        give_piece(r, (struct piece){r->origin->file, raw.position}, r->result->bytes);
    else
        r->result->data = t->raw_data.data;
}

static opd_status supply(void *user, opd_onnx_tensor *tensor)
{
    struct reading *r = user;
    r->result = tensor;
    return attempt(read_values, r);
}

opd_onnx_tensor tensor_for(struct origin *origin, const Onnx__TensorProto *tensor)
{
    const struct reading reading = {origin, .tensor = tensor};
    return (opd_onnx_tensor){sizeof(opd_onnx_tensor), tensor->data_type,
                             (int)tensor->n_dims,     tensor->dims,
                             .supply = supply,        .user = KEEP(origin->temp, reading)};
}
