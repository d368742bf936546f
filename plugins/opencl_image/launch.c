#include "launch.h"

#include <stdio.h>

enum { MOST_TENSORS = 1 + MOST_INPUTS };
/* Some drivers start nothing until a flush, and charge for each one. */
enum { LAUNCHES_PER_FLUSH = 8 };

opd_status check_window(const opd_setup *setup, const int64_t *kernel, const int64_t *stride,
                        const int64_t *dilation, const int64_t *before, const int64_t *after)
{
    enum { LARGEST = 1 << 24 };
    for (int a = 0; a < OPD_AXES; a++)
        if (max64(max64(kernel[a] * dilation[a], stride[a]), max64(before[a], after[a])) > LARGEST)
            return setup->host->fail(OPD_DECLINED, "a window, stride or padding is over 2^24");
    return OPD_OK;
}

opd_status check_additions(const opd_setup *setup, int64_t additions)
{
    if (additions > LONGEST_SUM)
        return setup->host->fail(OPD_DECLINED, "its sums are too long to stay accurate in floats");
    return OPD_OK;
}

/* Tensor 0 is the output, and the inputs follow. NULL if the problem lacks it. */
static const opd_desc *tensor_at(const opd_setup *setup, int index)
{
    return index == 0                    ? setup->outputs[0]
           : index <= setup->input_count ? setup->inputs[index - 1]
                                         : NULL;
}

/* Makes a cl_kernel with every argument set but the memory. */
static opd_status launch_make_kernel(const opd_setup *setup, const struct launch *launch,
                                     cl_kernel *kernel)
{
    cl_int error = CL_SUCCESS;
    *kernel = clCreateKernel(launch->program->handle, launch->name, &error);
    cl_uint index = 1 + (cl_uint)launch->inputs;
    const struct value items = INT4(launch->items[0], launch->items[1], launch->items[2], 0);
    error = error ? error : clSetKernelArg(*kernel, index++, items.bytes, items.ints);
    for (const struct value *value = launch->values; value->bytes && !error; value++)
        error = clSetKernelArg(*kernel, index++, value->bytes, value->ints);
    return checked(setup->backend, error, "make a kernel");
}

struct state {
    cl_kernel kernel;
    /* Buffers for the tensors in host memory, or else a copy of an output that is an input too,
     * since no kernel may read the image that it writes. */
    void *spare[MOST_TENSORS];
};

static void state_release(const opd_setup *setup, const struct state *state)
{
    const opd_place *place = &client_of(setup)->place;
    for (int i = 0; i < MOST_TENSORS; i++)
        place->release(place, state->spare[i]);
    if (state->kernel && !is_forked())
        clReleaseKernel(state->kernel);
}

/* Makes the kernel, and buffers for the host's tensors. With `all`, every tensor gets memory. */
static opd_status state_fill(const opd_setup *setup, struct state *state, bool all)
{
    const opd_place *place = &client_of(setup)->place;
    TRY(check_process(setup->backend));
    TRY(launch_make_kernel(setup, setup->data, &state->kernel));
    for (int i = 0; i < MOST_TENSORS; i++)
        if (tensor_at(setup, i) && (all || !tensor_at(setup, i)->place))
            TRY(place->allocate(place, tensor_at(setup, i), &state->spare[i]));
    return OPD_OK;
}

/* It tries the allocations too, while a failure still lets the next backend run. */
opd_status launch_prepare(opd_setup *setup, const struct launch *given)
{
    struct launch *launch = setup->data = setup->host->plan_allocate(setup, sizeof *launch);
    if (!launch)
        return OPD_OUT_OF_MEMORY;
    *launch = *given;
    launch->options = NULL; /* That string is the caller's, and does not last. */
    TRY(program_get(client_of(setup), given->source, given->options, &launch->program));
    struct state trial = {0};
    const opd_status status = state_fill(setup, &trial, true);
    if (status == OPD_OK) {
        const char *origin = choose_group(setup, launch, trial.kernel, trial.spare);
        snprintf(setup->detail, sizeof setup->detail, "groups of %zux%zux%zu %s; program %s",
                 launch->group[0], launch->group[1], launch->group[2], origin,
                 launch->program->origin);
    }
    state_release(setup, &trial);
    return status;
}

static void launch_destroy_state(const opd_setup *setup, void *state)
{
    state_release(setup, state);
    setup->host->release(setup->backend, state);
}

static opd_status launch_create_state(const opd_setup *setup, void **result)
{
    struct state *state = *result = setup->host->allocate(setup->backend, sizeof *state);
    if (!state)
        return OPD_OUT_OF_MEMORY;
    *state = (struct state){0};
    const opd_status status = state_fill(setup, state, false);
    if (status != OPD_OK)
        launch_destroy_state(setup, state);
    return status;
}

static size_t plain_bytes(const opd_desc *desc)
{
    return (size_t)opd_element_count(desc) * opd_element_bytes(desc->dtype);
}

static opd_status copy_output(const opd_call *call)
{
    const struct client *s = client_of(call->setup);
    const opd_desc *desc = call->setup->outputs[0];
    struct state *state = call->state;
    if (!state->spare[0])
        TRY(s->place.allocate(&s->place, desc, &state->spare[0]));
    const struct texel_map map = texel_map(desc, desc);
    const size_t origin[3] = {0}, region[3] = {(size_t)map.width, (size_t)map.height, 1};
    return checked(s->backend,
                   clEnqueueCopyImage(s->queue, call->outputs[0], state->spare[0], origin, origin,
                                      region, 0, NULL, NULL),
                   "copy an image");
}

/* A tensor in host memory goes by way of a buffer. */
static opd_status launch_execute(const opd_call *call)
{
    const opd_setup *setup = call->setup;
    const struct client *s = client_of(setup);
    const struct state *state = call->state;
    const opd_desc *output = setup->outputs[0];
    TRY(check_process(s->backend));
    void *memory[MOST_TENSORS] = {output->place ? call->outputs[0] : state->spare[0]};
    for (int i = 0; i < setup->input_count; i++) {
        const opd_desc *input = setup->inputs[i];
        memory[1 + i] = (void *)call->inputs[i];
        if (input && !input->place) {
            memory[1 + i] = state->spare[1 + i];
            TRY(s->place.copy(&s->place, false, memory[1 + i], call->inputs[i],
                              plain_bytes(input)));
        } else if (input && call->inputs[i] == call->outputs[0]) {
            TRY(copy_output(call));
            memory[1 + i] = state->spare[0];
        }
    }
    TRY(checked(s->backend, launch_enqueue(call->data, s->queue, state->kernel, memory, NULL),
                "launch a kernel"));
    if (++((struct client *)setup->backend->state)->launches % LAUNCHES_PER_FLUSH == 0)
        TRY(checked(s->backend, clFlush(s->queue), "start the queued work"));
    return output->place
               ? OPD_OK
               : s->place.copy(&s->place, true, call->outputs[0], memory[0], plain_bytes(output));
}

opd_status add_launch_kernel(opd_backend *self, opd_kernel kernel)
{
    kernel.size = sizeof kernel;
    kernel.dtypes = OPD_DTYPE_BIT(OPD_F32) | OPD_DTYPE_BIT(OPD_F16);
    kernel.layout = OPD_ANY;
    kernel.place = &((struct client *)self->state)->place;
    kernel.accuracy =
        self->options[PRECISION_OPTION]->ints[0] ? OPD_ACCURACY_HALF : OPD_ACCURACY_FULL;
    kernel.keeps_nan = true;
    kernel.execute = launch_execute;
    kernel.create_state = launch_create_state;
    kernel.destroy_state = launch_destroy_state;
    return self->host->add_kernel(self, &kernel);
}
