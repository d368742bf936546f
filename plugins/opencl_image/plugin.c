/* Convolutions on OpenCL 1.2 images, in half or float. */
#include "launch.h"

#include <stdio.h>

static const char *const precisions[] = {"f32", "f16", NULL};
static const opd_attr *const options[] = {
    [DEVICE_OPTION] = OPD_ATTR("device", OPD_ATTR_TEXT, .preset = "gpu",
                               .help = "gpu, cpu, any, or part of a device's name"),
    [PRECISION_OPTION] =
        OPD_ATTR("precision", OPD_ATTR_CHOICE, .preset = "f32",
                 .help = "f16 stores float tensors as half images", .choices = precisions),
    [TUNE_OPTION] = OPD_ATTR("tune", OPD_ATTR_BOOL, .preset = "false",
                             .help = "times candidate work-group sizes"),
    NULL};

static void stop(opd_backend *self)
{
    struct client *client = self->state;
    if (client->queue && !is_forked()) {
        clFinish(client->queue);
        clReleaseCommandQueue(client->queue);
    }
    self->host->release(self, client);
}

static opd_status open_client(opd_backend *self, struct client *client)
{
    TRY(device_find(self, self->options[DEVICE_OPTION]->text, &client->device));
    cl_int error = CL_SUCCESS;
    client->queue = clCreateCommandQueue(client->device->context, client->device->id, 0, &error);
    TRY(checked(self, error, "make a queue"));
    snprintf(self->detail, sizeof self->detail, "%.100s, %s images", client->device->name,
             self->options[PRECISION_OPTION]->ints[0] ? "half" : "float");
    TRY(self->host->add_place(self, &client->place));
    TRY(add_launch_kernel(self, reorder_kernel));
    TRY(add_conv_kernels(self));
    TRY(add_launch_kernel(self, activation_kernel));
    TRY(add_launch_kernel(self, sum_kernel));
    return add_launch_kernel(self, pool_kernel);
}

static opd_status start(opd_backend *self)
{
    struct client *client = self->state = self->host->allocate(self, sizeof *client);
    if (!client)
        return OPD_OUT_OF_MEMORY;
    *client = (struct client){self, .place = place_for(client)};
    const opd_status status = open_client(self, client);
    if (status != OPD_OK)
        stop(self);
    return status;
}

OPD_PLUGIN(.version = OPD_VERSION, .start = start, .stop = stop, .options = options);
