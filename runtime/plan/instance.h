/* One kernel applied to one problem: the opd_setup that it sees, from query to destroy. */
#pragma once

#include "../../util/heap.h"
#include "../execute/parallel.h"
#include "problem.h"

struct packing_request {
    opd_packer *packer; /* NULL: the input is not packed. */
    const char *format;
    size_t bytes;
    uint64_t others; /* A bit for each further input that the packer reads. */
    const opd_desc *source;
    const void *memory; /* Once it is made, if that is from constants. */
};

struct instance {
    opd_setup setup; /* First, so that the host's functions get from one to the other. */
    const struct kernel *kernel;
    opd_rows rows;
    struct arena *arena;
    opd_desc **descs;                 /* As the kernel wants them: inputs, then outputs. */
    struct packing_request *packings; /* By input. NULL until prepare. */
    uint64_t packed_with_others;      /* The `others` of all the packings. */
    bool is_whole;                    /* It runs the op's own problem, and not a step of that. */
    bool is_reshaped;                 /* By its kernel's hook, so it has nothing to destroy. */
    int number;                       /* Its position in the plan. */
};

/* Lays the problem's tensors out by the kernel's key, and asks the kernel. */
opd_status instance_query(struct arena *arena, const struct kernel *kernel,
                          const struct problem *problem, struct instance **instance);
/* A copy in `arena` of one that has only been queried. NULL if memory runs out. */
struct instance *instance_move(const struct instance *instance, struct arena *arena);
/* `like` is NULL, or the same kernel on the same op with other sizes. */
opd_status instance_prepare(struct instance *instance, const struct instance *like);
void instance_destroy(const struct instance *instance);

/* Whether the kernel's wish for tensor `index` takes a conversion. */
bool instance_converts(const struct instance *instance, const struct problem *problem, int index);
size_t instance_scratch_bytes(const struct instance *instance);

/* A call with no tensors yet. `scratch` is NULL, or has instance_scratch_bytes. */
static inline struct call instance_call(const struct instance *instance, char *scratch)
{
    const opd_setup *setup = &instance->setup;
    return (struct call){.public = {.size = sizeof(opd_call),
                                    .host = setup->host,
                                    .setup = setup,
                                    .params = setup->params,
                                    .data = setup->data,
                                    .scratch = scratch},
                         .options = instance->kernel->backend->registry->options,
                         .worker_scratch =
                             scratch ? scratch + align_up(setup->scratch_bytes) : NULL,
                         .worker_bytes = scratch ? align_up(setup->worker_scratch_bytes) : 0};
}

/* These are opd_host.plan_allocate and opd_host.pack_together. */
void *instance_allocate(opd_setup *setup, size_t bytes);
opd_status instance_request_packing(opd_setup *setup, int slot, uint64_t others, const char *format,
                                    size_t bytes, opd_packer *packer);
