#include "../support/onnx.h"
#include "files.h"

#include <jpeglib.h>
#include <png.h>

TestSuite(cli_models, .init = enter_sandbox, .fini = leave_sandbox);

#define LAYERS                                                                         \
    "in x f32 n,8,6,6; const w f32 8,8,3,3; Conv x w -> a pads=1,1,1,1; Relu a -> r; " \
    "Conv r w -> b pads=1,1,1,1; Conv b w -> c pads=1,1,1,1; Softmax c -> y axis=1; out y r"

Test(cli_models, run_saves_what_is_asked_for_and_names_what_is_wrong)
{
    write_model("m.onnx", "in x f32 n,2; Neg x -> y; Exp x -> z; out y z", false);
    struct tensor *x = tensor_of(OPD_DESC(OPD_F32, OPD_NCHW, 1, 2), VALUES(0, 2));
    save("x.npy", x);
    assert_exits(0, "opdock run m.onnx -i x=x.npy -o y=y.npy");
    cr_assert(!*out && !*err);
    assert_values(load("y.npy", &x->desc), VALUES(0, -2), 0);
    assert_exits(0, "opdock run m.onnx -i x=x.npy");
    assert_contains(out, "z: 1x2 f32, min 1, max 7.389");
    assert_exits(2, "opdock run m.onnx -i input=x.npy");
    assert_contains(err, "the model has no input 'input'; it has 'x'");
    assert_exits(2, "opdock run m.onnx");
    assert_contains(err, "run needs -i x=FILE");
    assert_exits(1, "opdock explain m.onnx -i x=3x3");
    assert_contains(err, "the model takes ?x2");
    assert_exits(1, "opdock explain absent.onnx");
    assert_contains(err, "absent.onnx: cannot open");
}

Test(cli_models, explain_and_bench_have_a_row_for_each_node)
{
    write_model("m.onnx", LAYERS, false);
    assert_exits(0, "opdock explain m.onnx");
    assert_contains(out, "1x8x6x6 NHWC");
    assert_contains(out, "Conv+Relu");
    assert_contains(out, "reorder on tensor_simd: input from NCHW to NHWC");
    assert_exits(0, "opdock explain m.onnx -i x=3x8x6x6 --backend gemm_cpu --json");
    assert_json("[n['backend'] for n in j['nodes']][:4] == 3 * ['gemm_cpu'] + ['tensor_simd'] and "
                "j['nodes'][0]['output'] == [3, 8, 6, 6]");
    assert_exits(0, "opdock bench m.onnx --json --trace t.json");
    assert_json(
        "0 < j['min_ms'] <= j['median_ms'] and abs(sum(n['share'] for n in j['nodes']) - 1) < 1e-9 "
        "and [e['name'] for e in json.load(open('t.json'))['traceEvents']] == "
        "[n['name'] for n in j['nodes']]");
}

Test(cli_models, tune_times_each_problem_once_and_its_winners_are_used)
{
    write_model("m.onnx", LAYERS, false);
    write_text("t.ini", "[runtime]\ntuning_file = winners");
    assert_exits(0, "opdock tune m.onnx --config t.ini --json");
    assert_json("len([w for w in j['winners'] if len(w['candidates']) > 5]) == 2");
    assert_exits(0, "opdock explain m.onnx --config t.ini | grep -c 'Conv.*; tuned'");
    cr_assert_str_eq(out, "3\n");
}

/* 32x64, with a red left half and a blue right one. */
static void write_pictures(int orientation)
{
    static uint8_t pixels[32][64][3];
    for (int i = 0; i < 32 * 64; i++)
        pixels[i / 64][i % 64][i % 64 < 32 ? 0 : 2] = 255;
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = 64, .height = 32, .format = PNG_FORMAT_RGB};
    cr_assert(png_image_write_to_file(&png, "p.png", 0, pixels, 0, NULL));

    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    FILE *file = fopen("p.jpg", "wb");
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = 64;
    jpeg.image_height = 32;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    const uint8_t exif[] = {
        'E', 'x', 'i', 'f', 0,    0, 'M', 'M', 0, 42, 0, 0, 0,
        8,   0,   1,   1,   0x12, 0, 3,   0,   0, 0,  1, 0, (uint8_t)orientation,
        0,   0};
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    for (int y = 0; y < 32; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){pixels[y][0]}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}

Test(cli_models, a_picture_is_turned_upright_fitted_and_normalized)
{
    write_model("m.onnx", "in x f32 1,3,h,w; out x", false);
    write_pictures(6);
    assert_exits(0,
                 "opdock run m.onnx -i x=p.png --size 16 --mean 0,1,0 --deviation 0.5 -o x=x.npy");
    const struct tensor *x = load("x.npy", OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 16, 16));
    cr_assert(get(x, 0) == 2 && get(x, 7) == 1.75 && get(x, 15) == 0 && get(x, 256) == -2 &&
              get(x, 512 + 15) == 2);
    assert_exits(0, "opdock run m.onnx -i x=p.jpg --mean 0 --deviation 1 -o x=x.npy");
    x = load("x.npy", OPD_DESC(OPD_F32, OPD_NCHW, 1, 3, 64, 32));
    cr_assert(get(x, 31) > 0.9 && get(x, (int64_t)63 * 32) < 0.1, "red is not at the top");
    assert_exits(1, "head -c 700 p.jpg >cut.jpg && opdock run m.onnx -i x=cut.jpg");
    assert_contains(err, "cannot decode cut.jpg");
    assert_exits(2, "opdock run m.onnx -i x=p.png --mean 1,2");
}

Test(cli_models, the_likeliest_classes_get_their_labels)
{
    write_model(
        "m.onnx",
        "in x f32 1,3,8,8; const w f32 3,1,1 1,1,2; Mul x w -> m; GlobalMaxPool m -> y; out y",
        false);
    write_pictures(1);
    write_text("labels", "\xef\xbb\xbfred\r\ngreen\r\nblue\r\n");
    assert_exits(0, "opdock run m.onnx -i x=p.png --mean 0 --deviation 1 --labels labels --top 2");
    cr_assert_str_eq(out, " 66.5%     2  blue\n 24.5%     0  red\n");
    assert_exits(1, "echo one >labels && opdock run m.onnx -i x=p.png --labels labels");
    assert_contains(err, "1 labels, but the model has 3 classes");
}
