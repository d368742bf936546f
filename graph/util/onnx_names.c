#include "onnx_names.h"

#include "desc.h"
#include "scope.h"

#include <inttypes.h>
#include <opdock/desc.h>
#include <string.h>

bool is_standard(const char *domain)
{
    return !*or_empty(domain) || strcmp(domain, "ai.onnx") == 0;
}

const char *domain_name(const char *domain)
{
    return is_standard(domain) ? "ai.onnx" : domain;
}

/* Types below a byte are left out, because views and constants are addressed in whole bytes. */
opd_dtype dtype_of(int64_t onnx_type)
{
    for (opd_dtype dtype = OPD_F32; opd_traits(dtype)->name; dtype++)
        if (opd_traits(dtype)->onnx == onnx_type && opd_traits(dtype)->bits >= 8)
            return dtype;
    return OPD_INFER_DTYPE;
}

int packed_bits(int64_t onnx_type)
{
    enum { UINT4 = 21, INT4, UINT2 = 25, INT2 };
    return onnx_type == UINT4 || onnx_type == INT4   ? 4
           : onnx_type == UINT2 || onnx_type == INT2 ? 2
                                                     : 0;
}

opd_desc stored_desc(int64_t onnx_type, int64_t rank, const int64_t *dims)
{
    const int bits = packed_bits(onnx_type);
    if (!bits && !dtype_of(onnx_type))
        decline("the type %s is not supported", type_name(onnx_type).text);
    const opd_desc desc = desc_new(bits ? OPD_U8 : dtype_of(onnx_type), rank, dims);
    return bits ? desc_new(OPD_U8, 1, &(int64_t){(opd_element_count(&desc) * bits + 7) / 8}) : desc;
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
