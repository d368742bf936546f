/* ONNX's names and numbers, for the reader of files and for what lies behind the builder. */
#pragma once

#include "../../util/label.h"

#include <opdock/builder.h>

enum { MOST_NODES = 1 << 18, DEEPEST_BODY = 64 };

static inline const char *or_empty(const char *text)
{
    return text ? text : "";
}

bool is_standard(const char *domain);
/* ONNX's own domain is written "" or "ai.onnx". This gives the second for both. */
const char *domain_name(const char *domain);

/* OPD_INFER_DTYPE for a type that is left out. */
opd_dtype dtype_of(int64_t onnx_type);
/* 2 or 4 for the integers of which several share a byte, and otherwise 0. */
int packed_bits(int64_t onnx_type);
/* How a file's tensor lies in memory. Packed integers are a list of u8. */
opd_desc stored_desc(int64_t onnx_type, int64_t rank, const int64_t *dims);
struct label type_name(int64_t onnx_type);
