/* How ONNX's operators become ours. Each family's file has a table of importers. */
#ifndef GRAPH_ONNX_IMPORTER_H
#define GRAPH_ONNX_IMPORTER_H

#include "../model/build.h"
#include "source.h"

/* One of the file's nodes, while it is imported. */
struct site {
    struct graph *g;
    const struct source_node *node;
    const Onnx__NodeProto *proto;
    int64_t opset;
    const char *ours; /* The importer's. */
    int input_count, output_count;
    struct value **in;  /* NULL where one is omitted, and for some way past the last. */
    struct value **out; /* For `lower` to fill in, from the second on. */
};

struct importer {
    const char *name;
    struct value *(*lower)(struct site *site); /* Returns the first output. */
    int least_inputs, most_inputs;
    /* The attributes that it understands, with spaces between. NAME=A|B allows only those values.
     */
    const char *attrs;
    const char *ours;      /* A word for `lower`, if that serves several operators. */
    uint32_t fixed_inputs; /* A bit for each whose values it needs. */
    uint32_t spare_inputs; /* And for each that it does without, if its type is one that we lack. */
    /* Outputs after the first that it cannot compute, in words. */
    const char *left_out;
};

enum { ANY_NUMBER = 1 << 20 };
#define FROM_INPUT(index) (~0U << (index))

/* Each ends with an empty entry. */
extern const struct importer window_importers[], elementwise_importers[], norm_importers[],
    linear_importers[], shape_importers[], slice_importers[], resize_importers[],
    quantize_importers[];
/* For a node that names one of the context's operators. */
extern const struct importer foreign_importer;

/* ---- site.c. An attribute or input of the wrong type is refused. ---- */

/* NULL if there is none. */
const Onnx__AttributeProto *find_attr(const Onnx__NodeProto *node, const char *name);
/* An empty string, which stands for the default. */
bool is_blank(const Onnx__AttributeProto *attr);
int64_t int_attr(const struct site *s, const char *name, int64_t otherwise);
double float_attr(const struct site *s, const char *name, double otherwise);
const char *text_attr(const struct site *s, const char *name, const char *otherwise);

struct ints {
    bool given;
    int64_t count;
    const int64_t *at;
};

struct ints ints_attr(const struct site *s, const char *name);
/* An input that is fixed, or NULL if it is omitted. */
const struct value *fixed(const struct site *s, int input);
/* What older opsets have as an attribute, and newer ones as an input. `name` may be NULL. */
struct ints ints_of(const struct site *s, int input, const char *name);
void need_count(struct ints ints, const char *name, int64_t count);
void need_rank(const struct value *x, int least, int most);

/* It may count from the end. */
int axis_in(int64_t axis, int64_t rank);
/* Each once, or if none are given, the first `count`. */
struct ints axes_in(const struct site *s, struct ints axes, int64_t rank, int64_t count);
unsigned axis_bits(struct ints axes);

/* ---- windows.c ---- */

#define WINDOW_ATTRS \
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"

/* `shape` gets that of the node's result. With one spatial axis, both have a height of 1. */
struct node *convolution(const struct site *s, struct value *x, struct value *filter,
                         struct value *bias, opd_desc *shape);
/* Takes that height away again, if `x` had none. */
struct value *like_rank_of(struct graph *g, struct value *result, const struct value *x);

#endif
