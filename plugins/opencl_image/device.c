#include "device.h"

#include <stdio.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 16 };

pthread_mutex_t device_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[MOST_DEVICES];
static bool started, forked;

static void after_fork_in_child(void)
{
    forked = started;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

bool is_forked(void)
{
    return forked;
}

opd_status check_process(const opd_backend *backend)
{
    if (forked)
        return backend->host->fail(OPD_DEVICE_FAILURE,
                                   "OpenCL cannot be used in a process forked after it started");
    return OPD_OK;
}

opd_status checked(const opd_backend *backend, cl_int error, const char *doing)
{
    static const char *const names[] = {
        [-CL_DEVICE_NOT_AVAILABLE] = "the device is not available",
        [-CL_COMPILER_NOT_AVAILABLE] = "there is no compiler",
        [-CL_MEM_OBJECT_ALLOCATION_FAILURE] = "the device is out of memory",
        [-CL_OUT_OF_RESOURCES] = "the device is out of resources",
        [-CL_OUT_OF_HOST_MEMORY] = "the driver is out of memory",
        [-CL_IMAGE_FORMAT_NOT_SUPPORTED] = "the device lacks that image format",
        [-CL_INVALID_MEM_OBJECT] = "the memory is not the device's",
        [-CL_INVALID_IMAGE_SIZE] = "the image is too large",
        [-CL_INVALID_BUFFER_SIZE] = "the buffer is too large"};
    if (error == CL_SUCCESS)
        return OPD_OK;
    const char *name = (size_t)-error < sizeof names / sizeof *names ? names[-error] : NULL;
    return backend->host->fail(OPD_DEVICE_FAILURE, "cannot %s: %s%sOpenCL error %d", doing,
                               name ? name : "", name ? ", " : "", error);
}

static void append_info(char *text, size_t capacity, cl_device_id id, cl_device_info what)
{
    char value[1024] = "";
    clGetDeviceInfo(id, what, sizeof value - 1, value, NULL);
    const size_t length = strlen(text);
    snprintf(text + length, capacity - length, "%s%.200s", length ? "; " : "", value);
}

static opd_status open_device(const opd_backend *backend, cl_device_id id, struct device *device)
{
    struct device d = {.id = id};
    size_t most_items[16] = {0};
    append_info(d.name, sizeof d.name, id, CL_DEVICE_NAME);
    const cl_device_info identity[] = {CL_DEVICE_NAME, CL_DEVICE_VENDOR, CL_DEVICE_VERSION,
                                       CL_DRIVER_VERSION};
    for (size_t i = 0; i < sizeof identity / sizeof *identity; i++)
        append_info(d.identity, sizeof d.identity, id, identity[i]);
    clGetDeviceInfo(id, CL_DEVICE_IMAGE2D_MAX_WIDTH, sizeof d.image_width, &d.image_width, NULL);
    clGetDeviceInfo(id, CL_DEVICE_IMAGE2D_MAX_HEIGHT, sizeof d.image_height, &d.image_height, NULL);
    clGetDeviceInfo(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof d.most_bytes, &d.most_bytes, NULL);
    clGetDeviceInfo(id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof d.compute_units, &d.compute_units,
                    NULL);
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof most_items, most_items, NULL);
    memcpy(d.most_items, most_items, sizeof d.most_items);
    cl_int error = CL_SUCCESS;
    d.context = clCreateContext(NULL, 1, &id, NULL, NULL, &error);
    TRY(checked(backend, error, "open the device"));
    *device = d;
    return OPD_OK;
}

/* The best device so far, and for the message, all that were seen. */
struct search {
    const char *wanted;
    cl_device_id best;
    bool best_is_gpu;
    char seen[1024];
};

static void consider(struct search *s, cl_device_id id)
{
    char name[256] = "";
    cl_device_type type = 0;
    cl_bool has_images = CL_FALSE;
    append_info(name, sizeof name, id, CL_DEVICE_NAME);
    clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    clGetDeviceInfo(id, CL_DEVICE_IMAGE_SUPPORT, sizeof has_images, &has_images, NULL);
    const bool is_gpu = type & CL_DEVICE_TYPE_GPU, is_cpu = type & CL_DEVICE_TYPE_CPU;
    const bool matches = !strcasecmp(s->wanted, "gpu") ? is_gpu
                         : !strcasecmp(s->wanted, "cpu")
                             ? is_cpu
                             : !strcasecmp(s->wanted, "any") || strcasestr(name, s->wanted);
    if (matches && has_images && (!s->best || (is_gpu && !s->best_is_gpu))) {
        s->best = id;
        s->best_is_gpu = is_gpu;
    }
    const size_t length = strlen(s->seen);
    snprintf(s->seen + length, sizeof s->seen - length, "%s%s (%s%s)", length ? ", " : "", name,
             is_gpu   ? "gpu"
             : is_cpu ? "cpu"
                      : "other",
             has_images ? "" : ", with no image support");
}

static opd_status find_locked(const opd_backend *backend, const char *wanted,
                              const struct device **device)
{
    cl_platform_id platforms[MOST_PLATFORMS];
    cl_uint platform_count = 0;
    started = true;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS ||
        !platform_count)
        return backend->host->fail(OPD_DEVICE_FAILURE, "no OpenCL driver is installed");

    struct search search = {.wanted = wanted};
    for (cl_uint i = 0; i < platform_count && i < MOST_PLATFORMS; i++) {
        cl_device_id ids[MOST_DEVICES];
        cl_uint count = 0;
        const bool listed = clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids,
                                           &count) == CL_SUCCESS;
        for (cl_uint j = 0; listed && j < count && j < MOST_DEVICES; j++)
            consider(&search, ids[j]);
    }
    if (!search.best)
        return backend->host->fail(
            OPD_DEVICE_FAILURE,
            "no OpenCL device with images matches 'device = %s'; the drivers offer %s", wanted,
            *search.seen ? search.seen
                         : "none (PoCL offers none if it cannot write its cache folder)");

    for (struct device *d = devices; d < devices + MOST_DEVICES; d++)
        if (!d->id || d->id == search.best) {
            *device = d;
            return d->id ? OPD_OK : open_device(backend, search.best, d);
        }
    return backend->host->fail(OPD_DEVICE_FAILURE, "this process already uses %d OpenCL devices",
                               MOST_DEVICES);
}

opd_status device_find(const opd_backend *backend, const char *wanted, const struct device **device)
{
    TRY(check_process(backend));
    pthread_mutex_lock(&device_mutex);
    const opd_status status = find_locked(backend, wanted, device);
    pthread_mutex_unlock(&device_mutex);
    return status;
}
