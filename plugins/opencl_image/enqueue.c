#include "enqueue.h"

cl_int launch_enqueue(const struct launch *launch, cl_command_queue queue, cl_kernel kernel,
                      void *const *memory, cl_event *event)
{
    size_t items[3];
    for (int i = 0; i < 3; i++)
        items[i] = (size_t)round_up(launch->items[i], (int64_t)launch->group[i]);
    cl_int error = CL_SUCCESS;
    for (int i = 0; i <= launch->inputs && !error; i++)
        error = clSetKernelArg(kernel, (cl_uint)i, sizeof(cl_mem), &memory[memory[i] ? i : 1]);
    return error ? error
                 : clEnqueueNDRangeKernel(queue, kernel, 3, NULL, items, launch->group, 0, NULL,
                                          event);
}
