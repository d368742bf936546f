/* The two decoders. */
#include "../report.h"
#include "image.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum format { OTHER, PNG, JPEG };

/* A pipe is left unread. */
static enum format format_of(const char *path)
{
    struct stat status;
    char start[4] = "";
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL;
    const bool read = file && fread(start, 1, sizeof start, file) == sizeof start;
    if (file)
        fclose(file);
    return !read                                   ? OTHER
           : memcmp(start, "\x89PNG", 4) == 0      ? PNG
           : memcmp(start, "\xff\xd8\xff", 3) == 0 ? JPEG
                                                   : OTHER;
}

bool is_image_file(const char *path)
{
    return format_of(path) != OTHER;
}

#ifdef WITHOUT_IMAGES

struct picture picture_decode(const char *path, int channels)
{
    (void)channels;
    die("%s is a picture, but this opdock was built without libpng and libjpeg", path);
}

#else

#include <jpeglib.h>

#include <jerror.h> /* It needs the one above. */
#include <png.h>

static struct picture picture_new(const char *path, int64_t width, int64_t height, int channels)
{
    enum { MOST_PIXELS = 1 << 28 };
    if ((double)width * (double)height > MOST_PIXELS)
        die("%s has %ldx%ld pixels, and the limit is 2^28", path, (long)width, (long)height);
    return (struct picture){width, height, channels, allocate((size_t)(width * height * channels)),
                            1};
}

static struct picture decode_png(const char *path, FILE *file, int channels)
{
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_stdio(&png, file))
        die("cannot decode %s: %s", path, png.message);
    const struct picture picture = picture_new(path, png.width, png.height, channels);
    png.format = channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (!png_image_finish_read(&png, &(png_color){255, 255, 255}, picture.pixels, 0, NULL))
        die("cannot decode %s: %s", path, png.message);
    return picture;
}

static void jpeg_failed(j_common_ptr jpeg)
{
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    die("cannot decode %s: %s", (const char *)jpeg->client_data, message);
}

/* The library only warns of a file that ends early, and fills the rest with grey. */
static void jpeg_warned(j_common_ptr jpeg, int level)
{
    if (level < 0 && jpeg->err->msg_code == JWRN_JPEG_EOF)
        jpeg_failed(jpeg);
}

/* After "Exif\0\0" comes a TIFF file, whose first directory has entries of 12 bytes. */
static size_t tiff_number(const struct jpeg_marker_struct *exif, size_t at, size_t bytes)
{
    size_t number = 0;
    for (size_t i = 0; i < bytes && 6 + at + bytes <= exif->data_length; i++)
        number = number << 8 | exif->data[6 + at + (exif->data[6] == 'M' ? i : bytes - 1 - i)];
    return number;
}

static int orientation_in(const struct jpeg_marker_struct *marker)
{
    enum { ORIENTATION_TAG = 0x112 };
    while (marker && (marker->data_length < 14 || memcmp(marker->data, "Exif", 5) != 0))
        marker = marker->next;
    const size_t directory = marker ? tiff_number(marker, 4, 4) : 0;
    for (size_t i = 0; marker && i < tiff_number(marker, directory, 2); i++) {
        const size_t entry = directory + 2 + 12 * i, value = tiff_number(marker, entry + 8, 2);
        if (tiff_number(marker, entry, 2) == ORIENTATION_TAG && value >= 1 && value <= 8)
            return (int)value;
    }
    return 1;
}

static struct picture decode_jpeg(const char *path, FILE *file, int channels)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors),
                                          .client_data = (void *)path};
    errors.error_exit = jpeg_failed;
    errors.emit_message = jpeg_warned;
    jpeg_create_decompress(&jpeg);
    jpeg_stdio_src(&jpeg, file);
    jpeg_save_markers(&jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&jpeg, TRUE);
    struct picture picture = picture_new(path, jpeg.image_width, jpeg.image_height, channels);
    picture.orientation = orientation_in(jpeg.marker_list);
    jpeg.out_color_space = channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_start_decompress(&jpeg);
    while (jpeg.output_scanline < jpeg.output_height) {
        JSAMPROW row = picture.pixels + jpeg.output_scanline * picture.width * channels;
        jpeg_read_scanlines(&jpeg, &row, 1);
    }
    jpeg_destroy_decompress(&jpeg);
    return picture;
}

struct picture picture_decode(const char *path, int channels)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die("cannot open %s: %s", path, strerror(errno));
    const struct picture picture =
        (format_of(path) == PNG ? decode_png : decode_jpeg)(path, file, channels);
    fclose(file);
    return picture;
}

#endif
