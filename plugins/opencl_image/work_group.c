/* Work groups: queueing a launch in whole groups, and choosing their size. */
#include "../common/hash.h"
#include "disk_cache.h"
#include "launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

cl_int launch_enqueue(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                      void *const *memory, cl_event *event)
{
    size_t items[3];
    for (int i = 0; i < 3; i++)
        items[i] = (size_t)round_up(launch->items[i], (int64_t)launch->group[i]);
    if (launch->sharers > 1)
        items[2] = (size_t)launch->items[2] * launch->group[2];
    cl_int error = CL_SUCCESS;
    for (int i = 0; i <= launch->inputs && !error; i++)
        error = clSetKernelArg(kernel, (cl_uint)i, sizeof(cl_mem), &memory[memory[i] ? i : 1]);
    return error ? error
                 : clEnqueueNDRangeKernel(queue, kernel, 3, NULL, items, launch->group, 0, NULL,
                                          event);
}

struct limits {
    size_t total, multiple;
    size_t sides[3]; /* The device's, and no more than the launch can fill. */
};

static struct limits limits_of(const struct device *device, const struct launch *launch,
                               cl_kernel kernel)
{
    struct limits limits = {1, 1, {1, 1, 1}};
    clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
                             &limits.total, NULL);
    clGetKernelWorkGroupInfo(kernel, device->id, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
                             sizeof(size_t), &limits.multiple, NULL);
    limits.total = limits.total < LARGEST_GROUP ? limits.total : LARGEST_GROUP;
    const size_t filled[3] = {(size_t)launch->items[0], (size_t)launch->items[1],
                              launch->sharers > 1 ? launch->sharers : (size_t)launch->items[2]};
    for (int i = 0; i < 3; i++)
        while (limits.sides[i] < filled[i] && 2 * limits.sides[i] <= device->most_items[i])
            limits.sides[i] *= 2;
    return limits;
}

static size_t items_in(const size_t group[3])
{
    return group[0] * group[1] * group[2];
}

/* Doubles each side in turn. A near cube shares the most, since neighbours along the first two
 * read the same weights and those along the third the same inputs. A sum's sharers come first. */
static void set_default(size_t group[3], const struct limits *limits, bool shares)
{
    const size_t fewest = shares ? 128 : 64;
    const size_t wanted = 2 * limits->multiple > fewest ? 2 * limits->multiple : fewest;
    group[0] = group[1] = group[2] = 1;
    while (shares && group[2] < limits->sides[2] && 2 * group[2] <= limits->total)
        group[2] *= 2;
    for (int i = 0, stuck = 0;
         stuck < 3 && 2 * items_in(group) <= wanted && 2 * items_in(group) <= limits->total;
         i = (i + 1) % 3) {
        stuck = group[i] < limits->sides[i] ? 0 : stuck + 1;
        group[i] *= stuck ? 1 : 2;
    }
}

static bool fits(const size_t group[3], const struct limits *limits)
{
    bool inside = true;
    for (int i = 0; i < 3; i++)
        inside &= group[i] >= 1 && group[i] <= limits->sides[i];
    return inside && items_in(group) <= limits->total;
}

/* The least of a few runs, in nanoseconds; the largest number if it does not run. */
static cl_ulong time_launch(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                            void *const *memory)
{
    cl_ulong least = CL_ULONG_MAX;
    for (int run = 0; run < 3; run++) {
        cl_event event = NULL;
        cl_ulong start = 0, end = 0;
        if (launch_enqueue(launch, queue, kernel, memory, &event) != CL_SUCCESS)
            return CL_ULONG_MAX;
        if (!clWaitForEvents(1, &event) &&
            !clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start,
                                     NULL) &&
            !clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL) &&
            end - start < least)
            least = end - start;
        clReleaseEvent(event);
    }
    return least;
}

/* Candidates have sides of 1, 4, 16 or 64, or twice that along the first, and 32 to 256 items. */
static bool tune(const struct device *device, struct launch *launch, const struct limits *limits,
                 cl_kernel kernel, void *const *memory)
{
    cl_command_queue queue =
        clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, NULL);
    if (!queue)
        return false;
    cl_ulong best = time_launch(launch, queue, kernel, memory);
    struct launch trial = *launch;
    for (int64_t i = 0; i < (int64_t)7 * 4 * 4; i++) {
        int64_t digits = i;
        trial.group[0] = (size_t)1 << take_digit(&digits, 7);
        trial.group[1] = (size_t)1 << 2 * take_digit(&digits, 4);
        trial.group[2] = (size_t)1 << 2 * digits;
        if (!fits(trial.group, limits) || items_in(trial.group) < 32)
            continue;
        const cl_ulong time = time_launch(&trial, queue, kernel, memory);
        if (time < best) {
            best = time;
            *launch = trial;
        }
    }
    clReleaseCommandQueue(queue);
    return best < CL_ULONG_MAX;
}

const char *choose_group(const opd_setup *setup, struct launch *launch, cl_kernel kernel,
                         void *const *memory)
{
    const struct device *device = client_of(setup)->device;
    const struct limits limits = limits_of(device, launch, kernel);
    set_default(launch->group, &limits, launch->sharers > 1);
    if (!setup->backend->options[TUNE_OPTION]->ints[0])
        return "by default";

    uint64_t problem = hash_bytes(1, launch->items, sizeof launch->items);
    for (const struct value *value = launch->values; value->bytes; value++)
        problem = hash_bytes(problem, value->ints, value->bytes);
    const opd_desc *image = setup->outputs[0]->format ? setup->outputs[0] : setup->inputs[0];
    char key[sizeof launch->program->key + 128];
    snprintf(key, sizeof key, "%s; groups of %s on %s for %016" PRIx64, launch->program->key,
             launch->name, image->format->name, problem);

    size_t bytes = 0, *saved = cache_load(setup->backend, key, &bytes);
    const bool known = saved && bytes == sizeof launch->group && fits(saved, &limits);
    if (known)
        memcpy(launch->group, saved, bytes);
    setup->host->release(setup->backend, saved);
    if (known)
        return "tuned earlier";
    /* Tuning has a queue of its own, and would share the device with what is still in this one. */
    if (clFinish(client_of(setup)->queue) != CL_SUCCESS ||
        !tune(device, launch, &limits, kernel, memory))
        return "by default";
    cache_store(key, launch->group, sizeof launch->group);
    return "tuned";
}
