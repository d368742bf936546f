#include "images.h"

#include <inttypes.h>

static size_t image_bytes(const opd_desc *desc);

/* Each content in floats, then each in halves. */
static const opd_format formats[2 * CONTENTS] = {
    {sizeof(opd_format), "image", image_bytes},
    {sizeof(opd_format), "filter image", image_bytes},
    {sizeof(opd_format), "depthwise filter image", image_bytes},
    {sizeof(opd_format), "half image", image_bytes},
    {sizeof(opd_format), "half filter image", image_bytes},
    {sizeof(opd_format), "half depthwise filter image", image_bytes}};

/* -1 if it is none of them. */
static int format_number(const opd_desc *desc)
{
    for (int i = 0; i < 2 * CONTENTS; i++)
        if (desc->format == &formats[i])
            return i;
    return -1;
}

bool is_image(const struct client *client, const opd_desc *desc)
{
    return desc->place == &client->place && format_number(desc) >= 0;
}

struct texel_map texel_map(const opd_desc *image, const opd_desc *plain)
{
    const int64_t *d = image->dims, *s = plain->strides;
    const int content = format_number(image) % CONTENTS;
    const int64_t blocks = ceil_div(d[image->rank > 1 && content == IMAGE], 4);
    if (image->rank == 1)
        return (struct texel_map){blocks, 1, INT2(1, 1), INT4(4, 0, 0, 0), INT4(1, d[0], 1, 0)};
    const int64_t taps = d[2] * d[3];
    switch (content) {
    case IMAGE:
        return (struct texel_map){blocks * d[3], d[0] * d[2], INT2(d[3], d[2]),
                                  INT4(4 * s[1], s[3], s[0], s[2]), INT4(1, d[1], s[1], 0)};
    case FILTER: /* In NCHW and NHWC alike, the taps are evenly spaced. */
        return (struct texel_map){d[1], blocks * taps, INT2(1, taps), INT4(s[1], 0, 4 * s[0], s[3]),
                                  INT4(0, d[0], s[0], 0)};
    default:
        return (struct texel_map){taps, blocks, INT2(1, 1), INT4(s[3], 0, 4 * s[0], 0),
                                  INT4(0, d[0], s[0], 0)};
    }
}

static size_t image_bytes(const opd_desc *desc)
{
    const struct texel_map map = texel_map(desc, desc);
    return (size_t)(map.width * map.height) *
           (format_number(desc) < CONTENTS ? sizeof(cl_float4) : sizeof(cl_ushort4));
}

opd_status check_image(const struct client *client, const opd_desc *desc)
{
    const opd_host *host = client->backend->host;
    const struct device *device = client->device;
    TRY(check_process(client->backend));
    if (desc->rank != 4 && desc->rank != 1)
        return host->fail(OPD_DECLINED, "an image has 4 axes, not %d", desc->rank);
    const struct texel_map map = texel_map(desc, desc);
    if ((size_t)map.width > device->image_width || (size_t)map.height > device->image_height)
        return host->fail(OPD_DECLINED,
                          "a tensor's %s of %" PRId64 " by %" PRId64
                          " texels is past the device's limit of %zu by %zu",
                          desc->format->name, map.width, map.height, device->image_width,
                          device->image_height);
    if (image_bytes(desc) > device->most_bytes || opd_element_count(desc) > INT32_MAX)
        return host->fail(OPD_DECLINED, "an image of %zu bytes is too large for the device",
                          image_bytes(desc));
    return OPD_OK;
}

/* Kernels read either precision, so an image that is already there stays as it is. */
opd_status want_image(const opd_setup *setup, opd_desc *desc, enum content content)
{
    const struct client *client = client_of(setup);
    if (!desc)
        return OPD_OK;
    if (!is_image(client, desc) || format_number(desc) % CONTENTS != (int)content) {
        const bool halves =
            desc->dtype == OPD_F16 || setup->backend->options[PRECISION_OPTION]->ints[0];
        desc->place = &client->place;
        desc->layout = OPD_PRIVATE;
        desc->format = &formats[halves * CONTENTS + content];
    }
    return check_image(client, desc);
}

/* Many drivers find the memory only at its first use. This asks for it now, without waiting. */
static opd_status commit(const struct client *s, cl_int error, void **memory, const char *doing)
{
    cl_mem object = *memory;
    error =
        error ? error
              : clEnqueueMigrateMemObjects(s->queue, 1, &object,
                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
    if (error && object)
        clReleaseMemObject(object);
    *memory = error ? NULL : object;
    return checked(s->backend, error, doing);
}

static opd_status allocate(const opd_place *place, const opd_desc *desc, void **memory)
{
    const struct client *s = place->data;
    cl_int error = CL_SUCCESS;
    TRY(check_process(s->backend));
    if (desc->layout != OPD_PRIVATE) {
        *memory = clCreateBuffer(s->device->context, CL_MEM_READ_WRITE,
                                 (size_t)max64(1, opd_element_count(desc)) *
                                     opd_element_bytes(desc->dtype),
                                 NULL, &error);
        return commit(s, error, memory, "allocate a buffer");
    }
    if (!is_image(s, desc))
        return s->backend->host->fail(OPD_INVALID_ARGUMENT, "OpenCL has no layout %s",
                                      desc->format->name);
    TRY(check_image(s, desc));
    const struct texel_map map = texel_map(desc, desc);
    const cl_image_format format = {CL_RGBA,
                                    format_number(desc) < CONTENTS ? CL_FLOAT : CL_HALF_FLOAT};
    const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, .image_width = (size_t)map.width,
                                 .image_height = (size_t)max64(1, map.height)};
    *memory = clCreateImage(s->device->context, CL_MEM_READ_WRITE, &format, &shape, NULL, &error);
    return commit(s, error, memory, "allocate an image");
}

/* OpenCL keeps it until the queued work that uses it is done. */
static void release(const opd_place *place, void *memory)
{
    (void)place;
    if (memory && !is_forked())
        clReleaseMemObject(memory);
}

static opd_status copy(const opd_place *place, bool to_host, void *to, const void *from,
                       size_t bytes)
{
    const struct client *s = place->data;
    TRY(check_process(s->backend));
    if (to_host)
        return checked(
            s->backend,
            clEnqueueReadBuffer(s->queue, (cl_mem)from, CL_TRUE, 0, bytes, to, 0, NULL, NULL),
            "read from the device");
    return checked(s->backend,
                   clEnqueueWriteBuffer(s->queue, to, CL_TRUE, 0, bytes, from, 0, NULL, NULL),
                   "write to the device");
}

static opd_status synchronize(const opd_place *place)
{
    const struct client *s = place->data;
    if (is_forked()) /* This process has queued nothing. */
        return OPD_OK;
    return checked(s->backend, clFinish(s->queue), "finish the queued work");
}

opd_place place_for(struct client *client)
{
    return (opd_place){sizeof(opd_place), "opencl", client, allocate, release, copy, synchronize};
}
