/* PNG and JPEG files as a model's inputs. These die rather than fail. */
#pragma once

#include "../args.h"
#include "../tensors/tensor.h"

/* By its first bytes. */
bool is_image_file(const char *path);
/* A batch of one, fitted to the input's declared shape and to the options. */
struct tensor image_load(const char *path, const opd_desc *declared, const struct args *args);

/* ---- decode.c ---- */

struct picture {
    int64_t width, height, channels;
    uint8_t *pixels; /* For free(). */
    int orientation; /* As in Exif: from 1, which is upright, to 8. */
};

/* In 1 or 3 channels. */
struct picture picture_decode(const char *path, int channels);
