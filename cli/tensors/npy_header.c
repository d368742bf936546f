/* The header reads: {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3, 8, 8), } */
#include "../report.h"
#include "npy.h"

#include <ctype.h>
#include <stdarg.h>

opd_text npy_type_code(opd_dtype dtype)
{
    static const char letters[] = {[OPD_KIND_FLOAT] = 'f',
                                   [OPD_KIND_SIGNED] = 'i',
                                   [OPD_KIND_UNSIGNED] = 'u',
                                   [OPD_KIND_BOOL] = 'b'};
    /* NumPy's floats are IEEE 754's, which have this many bits of exponent for their bytes. */
    static const int exponent_bits[sizeof(double) + 1] = {[2] = 5, [4] = 8, [8] = 11};
    const opd_dtype_traits *type = opd_traits(dtype);
    opd_text code = {""};
    if (type->bits % 8 == 0 &&
        (!opd_is_float(dtype) || type->exponent_bits == exponent_bits[type->bits / 8]))
        COPY(code.text, "%c%d", letters[type->kind], type->bits / 8);
    return code;
}

bool npy_refuse(opd_text *fault, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(fault->text, sizeof fault->text, format, args);
    va_end(args);
    return false;
}

struct parser {
    const char *at;
    struct npy_header *header;
    opd_text *fault;
};

static bool accept(struct parser *p, const char *token)
{
    while (isspace((unsigned char)*p->at))
        p->at++;
    const bool found = strncmp(p->at, token, strlen(token)) == 0;
    p->at += found ? strlen(token) : 0;
    return found;
}

static bool expected(struct parser *p, const char *what)
{
    return npy_refuse(p->fault, "has a damaged header: expected %s at \"%.*s\"", what,
                      (int)strnlen(p->at, strcspn(p->at, "\n") < 20 ? strcspn(p->at, "\n") : 20),
                      p->at);
}

enum { LONGEST_STRING = 32 };

static bool read_string(struct parser *p, char *string)
{
    const char *end = accept(p, "'") || accept(p, "\"") ? strchr(p->at, p->at[-1]) : NULL;
    if (!end || end - p->at >= LONGEST_STRING)
        return expected(p, "a short quoted string");
    snprintf(string, LONGEST_STRING, "%.*s", (int)(end - p->at), p->at);
    p->at = end + 1;
    return true;
}

static bool read_descr(struct parser *p)
{
    char descr[LONGEST_STRING] = "";
    if (accept(p, "["))
        return npy_refuse(p->fault, "holds records with named fields, not plain numbers");
    if (!read_string(p, descr))
        return false;
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    p->header->swapped = descr[0] == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '<' : '>');
    char known[128] = "";
    for (opd_dtype dtype = OPD_F32; opd_dtype_name(dtype); dtype++) {
        if (!*npy_type_code(dtype).text)
            continue;
        p->header->desc.dtype = dtype;
        if (strcmp(code, npy_type_code(dtype).text) == 0)
            return true;
        APPEND(known, ", %s", opd_dtype_name(dtype));
    }
    if (code[0] == 'O')
        return npy_refuse(p->fault, "holds pickled Python objects, not numbers");
    return npy_refuse(p->fault, "has NumPy type '%s'; the types read are%s", descr, known + 1);
}

static bool read_order(struct parser *p)
{
    p->header->fortran_order = accept(p, "True");
    return p->header->fortran_order || accept(p, "False") || expected(p, "True or False");
}

static bool read_shape(struct parser *p)
{
    opd_desc *desc = &p->header->desc;
    if (!accept(p, "("))
        return expected(p, "a shape");
    for (desc->rank = 0; !accept(p, ")");) {
        if (!isdigit((unsigned char)*p->at))
            return expected(p, "a size");
        if (desc->rank == OPD_MAX_RANK)
            return npy_refuse(p->fault, "has more than %d axes", OPD_MAX_RANK);
        char *end = NULL;
        desc->dims[desc->rank++] = strtoll(p->at, &end, 10);
        p->at = end;
        if (*end == 'L')
            return npy_refuse(p->fault, "was written by Python 2; load and save it with Python 3");
        if (!accept(p, ",") && *p->at != ')')
            return expected(p, "',' or ')'");
    }
    return true;
}

bool npy_parse_header(const char *text, struct npy_header *header, opd_text *fault)
{
    enum { KEYS = 3 };
    static const char *const keys[KEYS] = {"descr", "fortran_order", "shape"};
    static bool (*const readers[KEYS])(struct parser *) = {read_descr, read_order, read_shape};
    *header = (struct npy_header){.desc = {.size = sizeof(opd_desc)}};
    struct parser p = {text, header, fault};
    bool seen[KEYS] = {false};
    if (!accept(&p, "{"))
        return expected(&p, "'{'");
    while (!accept(&p, "}")) {
        char key[LONGEST_STRING] = "";
        if (!read_string(&p, key) || !(accept(&p, ":") || expected(&p, "':'")))
            return false;
        int k = 0;
        while (k < KEYS && strcmp(key, keys[k]) != 0)
            k++;
        if (k == KEYS)
            return npy_refuse(fault, "has a damaged header: unknown key '%s'", key);
        seen[k] = true;
        if (!readers[k](&p))
            return false;
        if (!accept(&p, ",") && *p.at != '}')
            return expected(&p, "',' or '}'");
    }
    for (int k = 0; k < KEYS; k++)
        if (!seen[k])
            return npy_refuse(fault, "has a damaged header: it lacks '%s'", keys[k]);
    return true;
}
