#include "names.h"

#include "text.h"

#include <stdlib.h>

const char *bare_name(const char *name)
{
    return strchr(name, ':') ? strchr(name, ':') + 1 : name;
}

bool is_standard(const opd_op_info *op)
{
    return !op->backend || strcmp(op->backend, "opdock") == 0;
}

const opd_op_info *op_defined_by(const opd_context *context, const char *backend, const char *name)
{
    const opd_op_info *const *op = opd_context_describe(context)->ops;
    while (*op &&
           (strcmp(bare_name((*op)->name), name) != 0 || strcmp((*op)->backend, backend) != 0))
        op++;
    return *op;
}

const opd_op_info *op_named(const opd_context *context, const char *name)
{
    for (const opd_op_info *const *op = opd_context_describe(context)->ops; *op; op++)
        if (strcmp((*op)->name, name) == 0)
            return *op;
    char backend[256];
    COPY(backend, "%.*s", (int)strcspn(name, ":"), name);
    return strchr(name, ':') ? op_defined_by(context, backend, bare_name(name)) : NULL;
}

int find_slot(const opd_slot *const *slots, const char *name, uint32_t *flags)
{
    for (int i = 0; slots[i]; i++) {
        const size_t length = strlen(slots[i]->name);
        const char *rest = strncmp(name, slots[i]->name, length) == 0 ? name + length : NULL;
        *flags = slots[i]->flags;
        if (rest && !*rest)
            return i;
        if (rest && *flags & OPD_SLOT_REPEATED && !rest[strspn(rest, "0123456789")])
            return i + (int)strtol(rest, NULL, 10);
    }
    return -1;
}
