/* The two decoders. Both give the stored colours, with no regard for alpha, gamma or a profile, as
 * Pillow and OpenCV do for the pictures that models are trained on. */
#include "../report.h"
#include "image.h"

#include <errno.h>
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
#include <libexif/exif-data.h>
#include <png.h>

static const char EXIF_MARK[6] = "Exif";

/* `tiff` is what follows the mark. The result is 1, which is upright, if it has no orientation. */
static int exif_orientation(const uint8_t *tiff, size_t bytes)
{
    uint8_t *block = allocate(sizeof EXIF_MARK + bytes);
    memcpy(mempcpy(block, EXIF_MARK, sizeof EXIF_MARK), tiff, bytes);
    ExifData *exif = exif_data_new_from_data(block, (unsigned)(sizeof EXIF_MARK + bytes));
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;
    const int value =
        entry && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif)) : 1;
    exif_data_unref(exif);
    free(block);
    return value >= 1 && value <= 8 ? value : 1;
}

static struct picture picture_new(const char *path, int64_t width, int64_t height, int channels)
{
    enum { MOST_PIXELS = 1 << 28 };
    if ((double)width * (double)height > MOST_PIXELS)
        die("%s has %ldx%ld pixels, and the limit is 2^28", path, (long)width, (long)height);
    return (struct picture){width, height, channels, allocate((size_t)(width * height * channels)),
                            1};
}

static void png_failed(png_structp png, const char *message)
{
    die("cannot decode %s: %s", (const char *)png_get_error_ptr(png),
        png_get_io_ptr(png) && feof(png_get_io_ptr(png)) ? "it is cut short" : message);
}

static void png_warned(png_structp png, const char *message)
{
    (void)png, (void)message;
}

static struct picture decode_png(const char *path, FILE *file)
{
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, (void *)path, png_failed, png_warned);
    png_infop info = png_create_info_struct(png);
    if (!info)
        die("cannot decode %s: libpng does not start", path);
    png_init_io(png, file);
    png_read_info(png, info);
    struct picture picture =
        picture_new(path, png_get_image_width(png, info), png_get_image_height(png, info), 3);
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    png_set_gray_to_rgb(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int64_t row = 0; row < passes * picture.height; row++)
        png_read_row(png, picture.pixels + row % picture.height * picture.width * 3, NULL);
    png_read_end(png, info);

    png_uint_32 bytes = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &bytes, &exif))
        picture.orientation = exif_orientation(exif, bytes);
    png_destroy_read_struct(&png, &info, NULL);
    return picture;
}

static void jpeg_failed(j_common_ptr jpeg)
{
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    die("cannot decode %s: %s", (const char *)jpeg->client_data, message);
}

/* The library only warns of data that ends early, and fills the rest with grey. */
static void jpeg_warned(j_common_ptr jpeg, int level)
{
    const int code = jpeg->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC))
        jpeg_failed(jpeg);
}

static int orientation_in(const struct jpeg_marker_struct *marker)
{
    while (marker && (marker->data_length < 6 || memcmp(marker->data, EXIF_MARK, 5) != 0))
        marker = marker->next;
    return marker ? exif_orientation(marker->data + 6, marker->data_length - 6) : 1;
}

static struct picture decode_jpeg(const char *path, FILE *file)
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
    const int channels = jpeg.out_color_space == JCS_CMYK ? 4 : 3;
    struct picture picture = picture_new(path, jpeg.image_width, jpeg.image_height, channels);
    picture.orientation = orientation_in(jpeg.marker_list);
    jpeg.out_color_space = channels == 3 ? JCS_RGB : JCS_CMYK;
    jpeg_start_decompress(&jpeg);
    while (jpeg.output_scanline < jpeg.output_height) {
        JSAMPROW row = picture.pixels + jpeg.output_scanline * picture.width * channels;
        jpeg_read_scanlines(&jpeg, &row, 1);
    }
    jpeg_destroy_decompress(&jpeg);
    return picture;
}

/* A JPEG holds inks inverted, so each is the light that it lets through. */
static void from_inks(struct picture *p)
{
    for (int64_t i = 0; i < p->width * p->height; i++)
        for (int c = 0; c < 3; c++)
            p->pixels[3 * i + c] =
                (uint8_t)((p->pixels[4 * i + c] * p->pixels[4 * i + 3] + 127) / 255);
    p->channels = 3;
}

/* The luma of BT.601, with weights of 16 bits. */
static void to_grey(struct picture *p)
{
    for (int64_t i = 0; i < p->width * p->height; i++) {
        const uint8_t *rgb = p->pixels + 3 * i;
        p->pixels[i] = (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
    }
    p->channels = 1;
}

struct picture picture_decode(const char *path, int channels)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        die("cannot open %s: %s", path, strerror(errno));
    struct picture picture = (format_of(path) == PNG ? decode_png : decode_jpeg)(path, file);
    fclose(file);
    if (picture.channels == 4)
        from_inks(&picture);
    if (channels == 1)
        to_grey(&picture);
    return picture;
}

#endif
