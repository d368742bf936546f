#include "opencl.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

struct driver driver;

void start_opencl(void)
{
    enter_sandbox();
    setenv("XDG_CACHE_HOME", in_sandbox("cache"), 1);
    /* PoCL's own cache lasts from test to test, and it compiles once for all group sizes. */
    setenv("POCL_CACHE_DIR", BUILD "/tests/pocl-cache", 1);
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 1);
}

opd_context *open_opencl(const char *settings)
{
    char text[1024];
    snprintf(text, sizeof text, OPENCL_FIRST "%s", settings);
    opd_context *context = open_context(text);
    cr_assert(backend_info(context, "opencl_image")->loaded, "%s", warnings);
    return context;
}

static void *real_function(const char *name)
{
    return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name);
}

/* OpenCL lets a device round toward zero as it writes a half image. */
static const char truncating_writes[] =
    "void write_truncated(__write_only image2d_t image, int2 at, float4 value) {\n"
    "    ushort4 bits;\n"
    "    vstore_half4_rtz(value, 0, (__private half *)&bits);\n"
    "    const bool halves = get_image_channel_data_type(image) == CLK_HALF_FLOAT;\n"
    "    write_imagef(image, at, halves ? vload_half4(0, (__private half *)&bits) : value);\n"
    "}\n"
    "#undef write_imagef\n"
    "#define write_imagef write_truncated\n";

#define REAL(name) ((__typeof__(name) *)real_function(#name))
/* The program exports these, so the backend finds them before the driver's. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

OPD_API cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t room, void *value,
                               size_t *bytes)
{
    const cl_int error = REAL(clGetDeviceInfo)(id, what, room, value, bytes);
    if (what == CL_DEVICE_IMAGE_SUPPORT && driver.fault == NO_IMAGES)
        *(cl_bool *)value = CL_FALSE;
    if (what == CL_DEVICE_IMAGE2D_MAX_WIDTH && driver.fault == SMALL_IMAGES)
        *(size_t *)value = 16384;
    return error;
}

OPD_API cl_program clCreateProgramWithSource(cl_context context, cl_uint count,
                                             const char **sources, const size_t *lengths,
                                             cl_int *error)
{
    driver.compiles++;
    if (driver.fault == BAD_BUILD)
        sources[0] = "#error the compiler is unwell\n";
    if (driver.fault == TRUNCATED_HALVES) {
        cr_assert(count == 2 && !lengths);
        return REAL(clCreateProgramWithSource)(
            context, 3, (const char *[]){truncating_writes, sources[0], sources[1]}, NULL, error);
    }
    return REAL(clCreateProgramWithSource)(context, count, sources, lengths, error);
}

OPD_API cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                             const cl_image_desc *shape, void *host, cl_int *error)
{
    driver.images++;
    *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return driver.fault == NO_MEMORY
               ? NULL
               : REAL(clCreateImage)(context, flags, format, shape, host, error);
}

OPD_API cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint objects,
                                          const cl_mem *memory, cl_mem_migration_flags flags,
                                          cl_uint count, const cl_event *after, cl_event *event)
{
    if (driver.fault == LATE_NO_MEMORY)
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return REAL(clEnqueueMigrateMemObjects)(queue, objects, memory, flags, count, after, event);
}

static void note_options(cl_command_queue queue, cl_kernel kernel)
{
    char name[64] = "";
    void *program = NULL, *device = NULL;
    REAL(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    REAL(clGetKernelInfo)(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL);
    REAL(clGetCommandQueueInfo)(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    if (strcmp(name, "convolve") == 0)
        REAL(clGetProgramBuildInfo)
    (program, device, CL_PROGRAM_BUILD_OPTIONS, sizeof driver.last_options, driver.last_options,
     NULL);
}

OPD_API cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                                      const size_t *offset, const size_t *items,
                                      const size_t *group, cl_uint count, const cl_event *after,
                                      cl_event *event)
{
    *(event ? &driver.timed_launches : &driver.launches) += 1;
    driver.timed_too_early += event && driver.unfinished;
    driver.unfinished += !event;
    note_options(queue, kernel);
    return driver.fault == BAD_LAUNCH
               ? CL_OUT_OF_RESOURCES
               : REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, items, group, count,
                                              after, event);
}

OPD_API cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                   size_t offset, size_t bytes, void *host, cl_uint count,
                                   const cl_event *after, cl_event *event)
{
    driver.waits++;
    return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, bytes, host, count, after,
                                     event);
}

OPD_API cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks,
                                    size_t offset, size_t bytes, const void *host, cl_uint count,
                                    const cl_event *after, cl_event *event)
{
    driver.waits++;
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, bytes, host, count, after,
                                      event);
}

OPD_API cl_int clFinish(cl_command_queue queue)
{
    driver.waits++;
    const cl_int error = REAL(clFinish)(queue);
    driver.unfinished = 0;
    return driver.fault == BAD_FINISH ? CL_OUT_OF_RESOURCES : error;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
