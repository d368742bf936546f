/* TensorProto, whose values may be raw bytes, a list of numbers, or a part of another file. */
#include "source.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's raw data is used as it is");

/* Types below a byte are left out, because views and constants are addressed in whole bytes. */
opd_dtype dtype_of(int64_t onnx_type)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (opd_traits(dtype)->onnx == onnx_type && opd_traits(dtype)->bits >= 8)
            return dtype;
    return OPD_INFER_DTYPE;
}

struct label type_name(int64_t onnx_type)
{
    static const char *const names[] = {
        "undefined",      "float",    "uint8",        "int8",           "uint16",
        "int16",          "int32",    "int64",        "string",         "bool",
        "float16",        "double",   "uint32",       "uint64",         "complex64",
        "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
        "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",     "float8e8m0",
        "uint2",          "int2"};
    return (uint64_t)onnx_type < COUNT(names) ? label("%s", names[onnx_type])
                                              : label("number %" PRId64, onnx_type);
}

const Onnx__TypeProto__Tensor *tensor_type(const Onnx__ValueInfoProto *info)
{
    static const Onnx__TypeProto__Tensor none;
    const Onnx__TypeProto *type = info->type;
    return type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? type->tensor_type
                                                                           : &none;
}

int64_t declared_size(const Onnx__TensorShapeProto__Dimension *dim)
{
    const bool is_number = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    return is_number && dim->dim_value >= 0 ? dim->dim_value : -1;
}

struct value constant_at(struct scope *scope, const opd_desc *desc, const void *data)
{
    const struct blob blob = {data ? data : scope_array(scope, 1, 1), .bytes = shape_bytes(desc),
                              .permanent = true};
    return (struct value){*desc, .blob = KEEP(scope, blob)};
}

struct reading {
    struct scope *scope, temp;
    const Onnx__TensorProto *tensor;
    struct origin *origin;
    struct value result;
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
    const char *folder = folder_of(&r->temp, r->origin->path);
    char real[PATH_MAX], real_model[PATH_MAX];
    bool inside = location[0] != '/' && !strstr(scope_print(&r->temp, "/%s/", location), "/../");
    if (inside && !realpath(scope_print(&r->temp, "%s%s", folder, location), real))
        give_up(opd_fail(OPD_IO_ERROR, "cannot open %s: %s", what, strerror(errno)));
    inside = inside && (lies_in(real, folder) || (realpath(r->origin->path, real_model) &&
                                                  lies_in(real, folder_of(&r->temp, real_model))));
    if (!inside)
        refuse("%s is outside the model's folder", what);
    return scope_text(&r->temp, real);
}

/* Nothing is left in a file of the user's: what is small is read, and the rest is copied. */
static struct value constant_in(struct reading *r, const opd_desc *desc, const struct file *file,
                                int64_t position)
{
    struct blob blob = {NULL, file, position, shape_bytes(desc), .permanent = true, .steps = 1};
    if (position < 0 || position > file->bytes || (int64_t)blob.bytes > file->bytes - position)
        refuse("%s is truncated: it has %" PRId64 " bytes, and %zu are needed from %" PRId64 " on",
               file->what, file->bytes, blob.bytes, position);
    if (blob.bytes < LARGE_BYTES)
        return constant_at(r->scope, desc, blob_data(&blob, r->scope));
    if (!file->memory)
        blob.file = snapshot_add(&r->origin->snapshot, r->scope, file, &blob.position, blob.bytes);
    return (struct value){*desc, .blob = KEEP(r->scope, blob)};
}

/* Only one data file is open at a time, as a model may have a file for each tensor. */
static const struct file *data_file(struct reading *r, const char *location)
{
    const char *what = scope_print(&r->temp, "the data file '%s'", location);
    struct file **file = &r->origin->data_file;
    if (*file && strcmp((*file)->what, what) == 0)
        return *file;
    if (*file)
        file_close(*file);
    return *file = file_open(r->scope, external_path(r, location, what), what);
}

static struct value read_external(struct reading *r, const opd_desc *desc)
{
    const char *location = external_entry(r->tensor, "location");
    const int64_t bytes = (int64_t)shape_bytes(desc);
    const int64_t offset = external_number(r->tensor, "offset", 0);
    const int64_t length = external_number(r->tensor, "length", bytes);
    if (!r->origin->path)
        refuse("its data is in another file, so the model must be loaded by its path");
    if (!location)
        refuse("its external data has no location that can be used");
    if (length != bytes)
        refuse("its shape %s takes %" PRId64 " bytes, but its external data has %" PRId64,
               shape_text(desc).text, bytes, length);
    return constant_in(r, desc, data_file(r, location), offset);
}

static const void *read_numbers(struct reading *r, const opd_desc *desc)
{
    const Onnx__TensorProto *t = r->tensor;
    const size_t count = desc->dtype == OPD_F32   ? t->n_float_data
                         : desc->dtype == OPD_F64 ? t->n_double_data
                         : desc->dtype == OPD_S64 ? t->n_int64_data
                                                  : t->n_int32_data;
    if (count != (size_t)opd_element_count(desc))
        refuse("its shape %s takes %" PRId64 " values, but it has %zu", shape_text(desc).text,
               opd_element_count(desc), count);
    if (desc->dtype == OPD_F32 || desc->dtype == OPD_F64)
        return desc->dtype == OPD_F32 ? (const void *)t->float_data : t->double_data;
    const size_t width = (size_t)opd_element_bytes(desc->dtype);
    if (width >= sizeof *t->int32_data)
        return desc->dtype == OPD_S64 ? (const void *)t->int64_data : t->int32_data;
    char *bytes = NEW(r->scope, char, count *width);
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + i * width, &t->int32_data[i], width);
    return bytes;
}

static void read_values(void *arg)
{
    struct reading *r = arg;
    const Onnx__TensorProto *t = r->tensor;
    if (!dtype_of(t->data_type))
        decline("the type %s is not supported", type_name(t->data_type).text);
    const opd_desc desc = shape_of(dtype_of(t->data_type), (int64_t)t->n_dims, t->dims);
    struct stub raw = {0};
    if (t->raw_data.len == sizeof raw)
        memcpy(&raw, t->raw_data.data, sizeof raw);
    const bool in_file = raw.mark == STUB_MARK;
    raw.bytes = in_file ? raw.bytes : (int64_t)t->raw_data.len;
    if (t->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        r->result = read_external(r, &desc);
    else if (!t->has_raw_data)
        r->result = constant_at(r->scope, &desc, read_numbers(r, &desc));
    else if (raw.bytes != (int64_t)shape_bytes(&desc))
        refuse("its shape %s takes %zu bytes, but it has %" PRId64, shape_text(&desc).text,
               shape_bytes(&desc), raw.bytes);
    else if (in_file)
        r->result = constant_in(r, &desc, r->origin->file, raw.position);
    else
        r->result = constant_at(r->scope, &desc, t->raw_data.data);
}

struct value read_tensor(struct scope *scope, const Onnx__TensorProto *tensor, const char *name,
                         struct origin *origin)
{
    struct reading reading = {scope, {.context = scope->context}, tensor, .origin = origin};
    const opd_status status = attempt(read_values, &reading);
    scope_release(&reading.temp);
    if (status != OPD_OK)
        give_up(opd_fail(status, "tensor '%s': %s", printable(name).text, opd_last_error()));
    return reading.result;
}
