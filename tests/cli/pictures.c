/* PNG and JPEG files as a model's input. */
#include "../support/onnx.h"
#include "files.h"

#include <jpeglib.h>
#include <math.h>
#include <png.h>

TestSuite(pictures, .init = enter_sandbox, .fini = leave_sandbox);

enum { HEIGHT = 32, WIDTH = 64 };

/* A picture has a colour for its left half and one for its right, each as its file stores it. */
struct halves {
    int channels, samples[2][4];
    int orientation;
};

static const uint8_t *exif_of(const struct halves *picture)
{
    static uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0?\0\0\0\0\0";
    exif[25] = (uint8_t)picture->orientation;
    return exif;
}

enum { EXIF_BYTES = 32, EXIF_MARK = 6 };

/* The low byte of 16 is all ones, which would change the high one if it were rounded. */
static void fill_row(uint8_t *row, const struct halves *picture, int sample_bytes)
{
    memset(row, 0xff, (size_t)WIDTH * 8);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)WIDTH * picture->channels; i++)
        row[i * sample_bytes] =
            (uint8_t)picture->samples[i / picture->channels >= WIDTH / 2][i % picture->channels];
}

/* It has a gamma, and a transparent colour if it has no alpha. An interlaced one's Exif is last. */
static void write_png(const struct halves *picture, int colour_type, int bits, bool interlaced)
{
    FILE *file = fopen("p.png", "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, WIDTH, HEIGHT, bits, colour_type, interlaced, 0, 0);
    png_set_gAMA(png, info, 1);
    if (colour_type == PNG_COLOR_TYPE_PALETTE)
        png_set_PLTE(png, info, (png_color[]){{200, 100, 50}, {10, 20, 250}}, 2);
    if (!(colour_type & PNG_COLOR_MASK_ALPHA))
        png_set_tRNS(png, info, (png_byte[]){0, 128}, 2, &(png_color_16){0});
    png_write_info(png, info);
    png_set_packing(png);
    uint8_t row[WIDTH * 8];
    fill_row(row, picture, bits == 16 ? 2 : 1);
    const uint8_t *exif = exif_of(picture) + EXIF_MARK;
    if (!interlaced)
        png_write_chunk(png, (png_bytep) "eXIf", exif, EXIF_BYTES - EXIF_MARK);
    for (int y = 0, passes = png_set_interlace_handling(png); y < passes * HEIGHT; y++)
        png_write_row(png, row);
    if (interlaced)
        png_write_chunk(png, (png_bytep) "eXIf", exif, EXIF_BYTES - EXIF_MARK);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    fclose(file);
}

static void write_jpeg(const struct halves *picture, J_COLOR_SPACE stored, bool progressive)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen("p.jpg", "wb");
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = WIDTH;
    jpeg.image_height = HEIGHT;
    jpeg.input_components = picture->channels;
    jpeg.in_color_space = picture->channels == 1   ? JCS_GRAYSCALE
                          : picture->channels == 3 ? JCS_RGB
                                                   : JCS_CMYK;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, stored);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif_of(picture), EXIF_BYTES);
    uint8_t row[WIDTH * 8];
    fill_row(row, picture, 1);
    for (int y = 0; y < HEIGHT; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}

static const struct halves grey = {1, {{77}, {0}}, 6}, grey_and_alpha = {2, {{77, 0}, {0, 99}}, 6},
                           indices = {1, {{0}, {1}}, 6},
                           rgb = {3, {{200, 100, 50}, {10, 20, 250}}, 6},
                           rgba = {4, {{200, 100, 50, 0}, {10, 20, 250, 99}}, 6},
                           inks = {4, {{250, 125, 62, 204}, {10, 20, 250, 255}}, 6};
/* Red, green, blue and luma, of each half. */
static const int greys[2][4] = {{77, 77, 77, 77}, {0, 0, 0, 0}},
                 colours[2][4] = {{200, 100, 50, 124}, {10, 20, 250, 43}};

/* Orientation 6 puts the left half on top. */
static void assert_reads(const char *path, const int expected[2][4], int tolerance)
{
    for (int channels = 1; channels <= 3; channels += 2) {
        write_model("m.onnx", channels == 1 ? "in x u8 1,1,h,w; out x" : "in x u8 1,3,h,w; out x",
                    false);
        assert_exits(0, "opdock run m.onnx -i x=%s -o x=x.npy", path);
        const struct tensor *x =
            load("x.npy", OPD_DESC(OPD_U8, OPD_NCHW, 1, channels, WIDTH, HEIGHT));
        for (int64_t i = 0; i < x->count; i++) {
            const int64_t row = i / HEIGHT % WIDTH,
                          channel = channels == 1 ? 3 : i / HEIGHT / WIDTH;
            if (!tolerance || (row != WIDTH / 2 && row != WIDTH / 2 - 1)) /* Chroma is blended. */
                cr_assert_leq(fabs(get(x, i) - expected[row >= WIDTH / 2][channel]), tolerance,
                              "row %ld of channel %ld is %g", (long)row, (long)channel, get(x, i));
        }
    }
}

Test(pictures, every_kind_of_png_gives_its_stored_colours_upright)
{
    static const struct {
        const struct halves *picture;
        int type;
        const int (*expected)[4];
    } kinds[] = {{&grey, PNG_COLOR_TYPE_GRAY, greys},
                 {&grey_and_alpha, PNG_COLOR_TYPE_GRAY_ALPHA, greys},
                 {&rgb, PNG_COLOR_TYPE_RGB, colours},
                 {&rgba, PNG_COLOR_TYPE_RGB_ALPHA, colours},
                 {&indices, PNG_COLOR_TYPE_PALETTE, colours}};
    for (int i = 0; i < 4 * COUNT(kinds); i++) {
        const int type = kinds[i / 4].type, other_bits = type == PNG_COLOR_TYPE_PALETTE ? 1 : 16;
        write_png(kinds[i / 4].picture, type, i % 2 ? 8 : other_bits, i / 2 % 2);
        assert_reads("p.png", kinds[i / 4].expected, 0);
    }
    write_png(&indices, PNG_COLOR_TYPE_GRAY, 2, false);
    assert_reads("p.png", (const int[2][4]){{0, 0, 0, 0}, {85, 85, 85, 85}}, 0);
}

Test(pictures, every_kind_of_jpeg_gives_its_colours_upright)
{
    for (int progressive = 0; progressive < 2; progressive++) {
        write_jpeg(&grey, JCS_GRAYSCALE, progressive);
        assert_reads("p.jpg", greys, 0);
        write_jpeg(&rgb, JCS_RGB, progressive);
        assert_reads("p.jpg", colours, 0);
        write_jpeg(&rgb, JCS_YCbCr, progressive);
        assert_reads("p.jpg", colours, 1);
        write_jpeg(&inks, JCS_CMYK, progressive);
        assert_reads("p.jpg", colours, 0);
        write_jpeg(&inks, JCS_YCCK, progressive);
        assert_reads("p.jpg", colours, 1);
    }
}

Test(pictures, one_that_is_cut_short_is_an_error_even_if_its_end_was_put_back)
{
    write_model("m.onnx", "in x u8 1,3,h,w; out x", false);
    write_png(&rgb, PNG_COLOR_TYPE_RGB, 8, false);
    assert_complains(1, "cannot decode cut.png: it is cut short",
                     "head -c -20 p.png >cut.png && opdock run m.onnx -i x=cut.png");
    for (int progressive = 0; progressive < 2; progressive++) {
        write_jpeg(&rgb, JCS_YCbCr, progressive);
        assert_complains(1, "cannot decode cut.jpg",
                         "head -c -20 p.jpg >cut.jpg && opdock run m.onnx -i x=cut.jpg");
    }
    write_jpeg(&rgb, JCS_YCbCr, false);
    assert_complains(
        1, "cannot decode cut.jpg",
        "(head -c -20 p.jpg; tail -c 2 p.jpg) >cut.jpg && opdock run m.onnx -i x=cut.jpg");
}

static const struct halves red_and_blue = {3, {{255, 0, 0}, {0, 0, 255}}, 1};

Test(pictures, a_picture_is_fitted_and_normalized)
{
    write_model("m.onnx", "in x f32 1,3,h,w; out x", false);
    write_png(&red_and_blue, PNG_COLOR_TYPE_RGB, 8, false);
    assert_exits(0,
                 "opdock run m.onnx -i x=p.png --size 16 --mean 0,1,0 --deviation 0.5 -o x=x.npy");
    const struct tensor *x = load("x.npy", OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 16, 16));
    cr_assert(get(x, 0) == 2 && get(x, 7) == 1.75 && get(x, 15) == 0 && get(x, 256) == -2 &&
              get(x, 512 + 15) == 2);
    assert_exits(
        0, "opdock run m.onnx -i x=p.png --size 16 --mean 1,0,0 --deviation 0.5 --bgr -o x=x.npy");
    x = load("x.npy", &x->desc);
    cr_assert(get(x, 0) == 0 && get(x, 15) == 2 && get(x, 512) == 0 && get(x, 512 + 15) == -2);
    assert_exits(2, "opdock run m.onnx -i x=p.png --mean 1,2");
}

Test(pictures, the_likeliest_classes_get_their_labels)
{
    write_model(
        "m.onnx",
        "in x f32 1,3,8,8; const w f32 3,1,1 1,1,2; Mul x w -> m; GlobalMaxPool m -> y; out y",
        false);
    write_png(&red_and_blue, PNG_COLOR_TYPE_RGB, 8, false);
    const char *files[] = {"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n", "red\rgreen\rblue",
                           "red\r\rblue\r", "red\r\r\ngreen\r\r\nblue\r\r\n",
                           " red \t\ngreen\nblue  \n \t \n\n  "};
    for (int i = 0; i < COUNT(files); i++) {
        write_text("labels", files[i]);
        assert_exits(0,
                     "opdock run m.onnx -i x=p.png --mean 0 --deviation 1 --labels labels --top 2");
        cr_assert_str_eq(out, " 66.5%     2  blue\n 24.5%     0  red\n");
    }
    write_bytes("labels", "\xff\xfer\0\n\0g\0\n\0b\0\n\0", 14);
    assert_complains(1, "as UTF-16 does: save it as UTF-8",
                     "opdock run m.onnx -i x=p.png --labels labels");
    assert_complains(1, "Is a directory", "opdock run m.onnx -i x=p.png --labels .");
    assert_complains(1, "1 labels, but the model has 3 classes",
                     "echo one >labels && opdock run m.onnx -i x=p.png --labels labels");
}
