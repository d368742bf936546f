#include "host.h"

#include "../core/config/place.h"
#include "plan/instance.h"

#include <stdio.h>

static struct registry *registry_of(const opd_backend *self)
{
    return ((const struct backend *)self)->registry;
}

PRINTF_LIKE(2) static void host_warn(const opd_backend *self, const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    warn_user(registry_of(self)->options, "%s: %s", self->name, message);
}

static void *host_allocate(const opd_backend *self, size_t bytes)
{
    return heap_allocate(registry_of(self)->options, bytes);
}

static void host_release(const opd_backend *self, void *memory)
{
    heap_release(registry_of(self)->options, memory);
}

static opd_status check_registration(const opd_backend *self, const void *thing)
{
    if (!self || !thing)
        return invalid("cannot register NULL");
    if (!((const struct backend *)self)->starting)
        return invalid("%s can register things only while it starts", self->name);
    return OPD_OK;
}

static opd_status host_add_kernel(opd_backend *self, const opd_kernel *kernel)
{
    TRY(check_registration(self, kernel));
    return registry_add_kernel((struct backend *)self, kernel);
}

static opd_status host_add_op(opd_backend *self, const opd_schema *schema)
{
    TRY(check_registration(self, schema));
    return registry_add_op(registry_of(self), schema, (struct backend *)self);
}

static opd_status host_add_place(opd_backend *self, const opd_place *place)
{
    TRY(check_registration(self, place));
    return place_add((struct backend *)self, place);
}

static opd_status host_pack(opd_setup *setup, int slot, const char *format, size_t bytes,
                            opd_packer *packer)
{
    return instance_request_packing(setup, slot, 0, format, bytes, packer);
}

static const opd_cpu *host_cpu(const opd_backend *self)
{
    return ((const struct backend *)self)->cpu;
}

const opd_host host_table = {
    .size = sizeof(opd_host),
    .fail = opd_fail,
    .warn = host_warn,
    .allocate = host_allocate,
    .release = host_release,
    .add_kernel = host_add_kernel,
    .add_op = host_add_op,
    .add_place = host_add_place,
    .plan_allocate = instance_allocate,
    .pack = host_pack,
    .parallel_for = parallel_for,
    .lend_pool = pool_borrow,
    .cpu = host_cpu,
    .pack_together = instance_request_packing,
};
