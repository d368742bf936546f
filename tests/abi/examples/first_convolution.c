/* Finds the vertical edge in a small image.
 *
 *     cc first_convolution.c $(pkg-config --cflags --libs opdock) && ./a.out
 */
#include <opdock/opdock.h>
#include <stdio.h>

int main(void)
{
    const float image[3][6] = {{0, 0, 0, 1, 1, 1}, {0, 0, 0, 1, 1, 1}, {0, 0, 0, 1, 1, 1}};
    const float sobel[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    float edges[4];

    opd_context *context = NULL;
    opd_op *conv = NULL;
    const bool failed =
        opd_context_create(NULL, &context) || opd_op_create(context, "conv2d", &conv) ||
        opd_op_set_tensor(conv, "input", OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 3, 6)) ||
        opd_op_set_tensor(conv, "filter", OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 3, 3)) ||
        opd_op_set(conv, "activation", "relu") ||
        opd_op_run(conv, (const void *[]){image, sobel}, (void *[]){edges});
    if (failed)
        fprintf(stderr, "%s\n", opd_last_error());
    else
        printf("%g %g %g %g\n", edges[0], edges[1], edges[2], edges[3]);

    opd_op_destroy(conv);
    opd_context_destroy(context);
    return failed;
}
