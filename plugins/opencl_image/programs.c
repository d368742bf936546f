#include "programs.h"

#include "../common/hash.h"
#include "disk_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define EMBED(name)                                                                           \
    __asm__(".pushsection .rodata\n.globl " #name "_source\n.hidden " #name "_source\n" #name \
            "_source:\n.incbin \"" SOURCE_FOLDER "/" #name ".cl\"\n.byte 0\n.popsection")
EMBED(common);
EMBED(conv);
EMBED(pixelwise);
EMBED(reorder);

/* Options name only the variants, never sizes, so a device has a few dozen programs at most. */
static struct entry {
    const struct device *device;
    struct program program;
    char failure[512]; /* Empty if it built. A failed build is not tried again. */
} entries[256];

static cl_program load(const struct client *s, const char *key, const char *options)
{
    size_t bytes = 0;
    unsigned char *binary = cache_load(s->backend, key, &bytes);
    cl_program program =
        binary ? clCreateProgramWithBinary(s->device->context, 1, &s->device->id, &bytes,
                                           (const unsigned char *[]){binary}, NULL, NULL)
               : NULL;
    s->backend->host->release(s->backend, binary);
    if (!program || clBuildProgram(program, 1, &s->device->id, options, NULL, NULL) == CL_SUCCESS)
        return program;
    clReleaseProgram(program);
    return NULL;
}

static void store(const struct client *s, const char *key, cl_program program)
{
    size_t bytes = 0;
    clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes ? s->backend->host->allocate(s->backend, bytes) : NULL;
    if (binary &&
        clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
        cache_store(key, binary, bytes);
    s->backend->host->release(s->backend, binary);
}

static void note_failure(const struct client *s, struct entry *e, cl_int error)
{
    const opd_host *host = s->backend->host;
    size_t bytes = 0;
    clGetProgramBuildInfo(e->program.handle, s->device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = host->allocate(s->backend, bytes + 1);
    const bool has_log =
        log && clGetProgramBuildInfo(e->program.handle, s->device->id, CL_PROGRAM_BUILD_LOG, bytes,
                                     log, NULL) == CL_SUCCESS;
    snprintf(e->failure, sizeof e->failure, "(OpenCL error %d): %.*s", error,
             has_log ? (int)bytes : 0, has_log ? log : "");
    host->release(s->backend, log);
}

static opd_status build(const struct client *s, const char *source, const char *options,
                        struct entry *e)
{
    struct program *program = &e->program;
    program->handle = load(s, program->key, options);
    program->origin = program->handle ? "loaded from the cache" : "compiled";
    if (program->handle)
        return OPD_OK;
    cl_int error = CL_SUCCESS;
    program->handle = clCreateProgramWithSource(
        s->device->context, 2, (const char *[]){common_source, source}, NULL, &error);
    TRY(checked(s->backend, error, "make a program"));
    error = clBuildProgram(program->handle, 1, &s->device->id, options, NULL, NULL);
    if (error == CL_SUCCESS)
        store(s, program->key, program->handle);
    else
        note_failure(s, e, error);
    return OPD_OK;
}

static opd_status get_locked(const struct client *s, const char *source, const char *options,
                             const struct program **program)
{
    struct program wanted = {0};
    const uint64_t hash =
        hash_bytes(hash_bytes(1, common_source, strlen(common_source)), source, strlen(source));
    snprintf(wanted.key, sizeof wanted.key, "%s; %016" PRIx64 "; %s", s->device->identity, hash,
             options);
    for (struct entry *e = entries; e < entries + sizeof entries / sizeof *entries; e++) {
        if (!e->device) {
            e->program = wanted;
            TRY(build(s, source, options, e));
            e->device = s->device;
        }
        if (e->device == s->device && strcmp(e->program.key, wanted.key) == 0) {
            *program = &e->program;
            return *e->failure ? s->backend->host->fail(OPD_DEVICE_FAILURE,
                                                        "its program does not build %s", e->failure)
                               : OPD_OK;
        }
    }
    return s->backend->host->fail(OPD_DEVICE_FAILURE, "this process has too many programs");
}

opd_status program_get(const struct client *client, const char *source, const char *options,
                       const struct program **program)
{
    pthread_mutex_lock(&device_mutex);
    const opd_status status = get_locked(client, source, options, program);
    pthread_mutex_unlock(&device_mutex);
    return status;
}
