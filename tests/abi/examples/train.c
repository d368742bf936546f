/* Trains a small network to tell which of four ways the stripes in a noisy image run:
 *
 *     3x3 convolution + relu -> 2x2 max pool -> 4x4 convolution -> softmax
 *
 *     cc train.c $(pkg-config --cflags --libs opdock) -lm && ./a.out
 */
#include <math.h>
#include <opdock/opdock.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 32, SIDE = 8, FEATURES = 8, CLASSES = 4 };

/* Values, and the loss's gradient with respect to them. */
struct tensor {
    opd_desc desc;
    int count;
    float *value, *grad;
};

static opd_context *context;

static void must(opd_status status)
{
    if (status != OPD_OK) {
        fprintf(stderr, "%s\n", opd_last_error());
        exit(1);
    }
}

static float noise(float size)
{
    static unsigned state = 1;
    state = state * 1664525 + 1013904223;
    return size * ((float)(state >> 8) / (1 << 23) - 1);
}

static struct tensor tensor(const opd_desc *desc)
{
    static float memory[100000], *next = memory;
    size_t bytes = 0;
    must(opd_desc_bytes(desc, &bytes));
    const struct tensor t = {*desc, (int)(bytes / sizeof(float)), next,
                             next + bytes / sizeof(float)};
    next = t.grad + t.count;
    for (int i = 0; i < t.count; i++)
        t.value[i] = noise(0.2F);
    return t;
}

/* An attribute, or a slot and its tensor. A list ends with an empty one. */
struct setting {
    const char *name, *text;
    const struct tensor *tensor;
};

static opd_op *make(const char *name, const struct setting *settings)
{
    opd_op *op = NULL;
    must(opd_op_create(context, name, &op));
    for (const struct setting *s = settings; s->name; s++)
        must(s->text ? opd_op_set(op, s->name, s->text)
                     : opd_op_set_tensor(op, s->name, &s->tensor->desc));
    return op;
}

#define OP(name, ...) make(name, (struct setting[]){__VA_ARGS__, {0}})
#define SLOT(slot, t) ((struct setting){slot, NULL, &(t)})
#define IN(...) ((const void *[]){__VA_ARGS__})
#define OUT(...) ((void *[]){__VA_ARGS__})

/* Image n is of class n % CLASSES. */
static void draw(struct tensor images)
{
    static const int directions[CLASSES][2] = {{1, 0}, {0, 1}, {1, 1}, {1, -1}};
    for (int n = 0; n < BATCH; n++) {
        const int *direction = directions[n % CLASSES];
        const float phase = noise(3.14F);
        for (int i = 0; i < SIDE * SIDE; i++) {
            const int along = direction[0] * (i / SIDE) + direction[1] * (i % SIDE);
            images.value[n * SIDE * SIDE + i] = sinf(1.5F * (float)along + phase) + noise(0.5F);
        }
    }
}

static float cross_entropy(struct tensor scores)
{
    float loss = 0;
    for (int n = 0; n < BATCH; n++, scores.value += CLASSES, scores.grad += CLASSES) {
        float total = 0;
        for (int c = 0; c < CLASSES; c++)
            total += expf(scores.value[c]);
        for (int c = 0; c < CLASSES; c++)
            scores.grad[c] = (expf(scores.value[c]) / total - (float)(c == n % CLASSES)) / BATCH;
        loss += (logf(total) - scores.value[n % CLASSES]) / BATCH;
    }
    return loss;
}

static void descend(struct tensor weights)
{
    for (int i = 0; i < weights.count; i++)
        weights.value[i] -= 0.1F * weights.grad[i];
}

int main(void)
{
    must(opd_context_create(NULL, &context));
    const struct tensor x = tensor(OPD_DESC(OPD_F32, OPD_NHWC, BATCH, 1, SIDE, SIDE));
    const struct tensor w1 = tensor(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, FEATURES, 1, 3, 3));
    const struct tensor b1 = tensor(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, FEATURES));
    const struct tensor h = tensor(OPD_DESC(OPD_F32, OPD_NHWC, BATCH, FEATURES, SIDE, SIDE));
    const struct tensor p =
        tensor(OPD_DESC(OPD_F32, OPD_NHWC, BATCH, FEATURES, SIDE / 2, SIDE / 2));
    const struct tensor w2 =
        tensor(OPD_DESC(OPD_F32, OPD_ROW_MAJOR, CLASSES, FEATURES, SIDE / 2, SIDE / 2));
    const struct tensor y = tensor(OPD_DESC(OPD_F32, OPD_NHWC, BATCH, CLASSES, 1, 1));

    /* The weights change, so they are plain inputs and not opd_weights. */
    const struct setting pad = {"paddings", "1", NULL}, relu = {"activation", "relu", NULL};
    const struct setting window = {"kernel", "2", NULL};
    opd_op *ops[] = {
        OP("conv2d", pad, relu, SLOT("input", x), SLOT("filter", w1), SLOT("bias", b1)),
        OP("pool2d", window, SLOT("input", h)),
        OP("conv2d", SLOT("input", p), SLOT("filter", w2)),
        OP("conv2d_grad", SLOT("input", p), SLOT("filter", w2), SLOT("output_grad", y),
           SLOT("input_grad", p), SLOT("filter_grad", w2)),
        OP("pool2d_grad", window, SLOT("input", h), SLOT("output_grad", p)),
        OP("conv2d_grad", pad, relu, SLOT("input", x), SLOT("filter", w1), SLOT("output_grad", h),
           SLOT("output", h), SLOT("filter_grad", w1), SLOT("bias_grad", b1)),
        NULL};

    for (int step = 0; step <= 100; step++) {
        draw(x);
        must(opd_op_run(ops[0], IN(x.value, w1.value, b1.value), OUT(h.value)));
        must(opd_op_run(ops[1], IN(h.value), OUT(p.value)));
        must(opd_op_run(ops[2], IN(p.value, w2.value), OUT(y.value)));
        const float loss = cross_entropy(y);
        must(opd_op_run(ops[3], IN(p.value, w2.value, y.grad), OUT(p.grad, w2.grad)));
        must(opd_op_run(ops[4], IN(h.value, p.grad), OUT(h.grad)));
        must(opd_op_run(ops[5], IN(x.value, NULL, h.grad, h.value), OUT(NULL, w1.grad, b1.grad)));
        descend(w1);
        descend(b1);
        descend(w2);
        if (step % 10 == 0)
            printf("step %d: loss %.4f\n", step, loss);
    }
    for (opd_op **op = ops; *op; op++)
        opd_op_destroy(*op);
    opd_context_destroy(context);
    return 0;
}
