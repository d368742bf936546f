/* How ONNX's operators become ours. Each family's file has a table of importers. */
#pragma once

#include "../model/build.h"
#include "../model/program.h"
#include "source.h"

/* One of the file's nodes, while it is imported. */
struct site {
    struct graph *g;
    const struct source_node *node;
    int64_t opset;
    const char *ours; /* The importer's word of that name. */
    int input_count, output_count;
    struct value **in;  /* NULL where one is omitted, and for SPARE_SLOTS past the last. */
    struct value **out; /* For `lower` to fill in, from the second on. */
    struct importing *importing;
};

struct importer {
    const char *name;
    struct value *(*lower)(struct site *site); /* Returns the first output. */
    int least_inputs, most_inputs;
    /* The attributes that it knows, with spaces between. NAME=A|B allows only those values. */
    const char *attrs;
    const char *ours;       /* A word for `lower`, if that serves several operators. */
    uint32_t fixed_inputs;  /* A bit for each input whose values it needs beforehand. */
    uint32_t spare_inputs;  /* A bit for each that it can ignore, if we lack that one's type. */
    uint32_t packed_inputs; /* A bit for each that may be weights of 2 or 4 bits. */
    uint32_t lacked_inputs, lacked_outputs; /* A bit for each that it refuses. */
    enum {
        PLAIN_NODE,
        SHAPE_NODE,  /* It reads no value of its input. */
        RANDOM_NODE, /* Its result is never constant. */
        IF_NODE,
        LOOP_NODE,
        MAP_NODE,     /* The builder makes a Loop of it. */
        SEQUENCE_NODE /* A session runs it, as a stage of its own. */
    } kind;
    /* If its result's length depends on the values, the node becomes two. This imports the first,
     * which gets the inputs. `lower` then gets that one's outputs as its own inputs. */
    const struct importer *search;
    enum sequence_operation on_sequences; /* For a SEQUENCE_NODE. */
};

/* A search's outputs: what it found, padded; how many it found; and what else `lower` needs. */
enum { SEARCH_FOUND, SEARCH_COUNT, SEARCH_EXTRA, SEARCH_OUTPUTS };

static inline bool needs_value(const struct source_node *node, size_t input)
{
    return input < node->own_inputs && input < 64 && node->fixed_inputs >> input & 1;
}

static inline bool has_bodies(const struct importer *importer)
{
    return importer->kind == IF_NODE || importer->kind == LOOP_NODE;
}

enum { ANY_NUMBER = 1 << 20 };
enum { SPARE_SLOTS = 20 }; /* More than the inputs or outputs of any operator with a limit. */
#define FROM_INPUT(index) (~0U << (index))

/* Each ends with an empty entry. */
extern const struct importer window_importers[], sequence_importers[], place_importers[],
    move_importers[], loss_importers[], signal_importers[], fused_attention_importers[],
    fused_importers[], block_importers[], elementwise_importers[], norm_importers[],
    linear_importers[], shape_importers[], slice_importers[], range_importers[], resize_importers[],
    quantize_importers[], logic_importers[], reduce_importers[], index_importers[],
    search_importers[], sample_importers[], recurrent_importers[], einsum_importers[],
    attention_importers[], control_importers[], random_importers[], integer_product_importers[],
    microsoft_importers[];

/* ---- foreign.c ---- */

/* For a node that one of the context's operators runs as it is, and for one that cuts a result of
 * that, its first input, to the shape in its second. */
extern const struct importer foreign_importer, cut_importer;
/* A remark that says why the node's `op` does not run it. */
const char *passed_over(struct scope *scope, const struct source_node *node, const char *why);
/* Gives that remark as a warning too, once for each operator and model. */
void warn_once(struct derived *derived, struct scope *model, const struct source_node *node,
               const char *remark);

/* ---- control.c and sequences.c: for nodes that the builder adds ---- */

extern const struct importer scan_length_importer, scan_element_importer, scan_result_importer;
/* For SequenceMap, whose inputs are sequences of one length, or tensors that stand for any. */
extern const struct importer map_length_importer, map_element_importer;
/* Identity and OptionalHasElement, of a sequence. */
extern const struct importer sequence_copy_importer, sequence_presence_importer;
/* SequenceAt, SequenceLength and ConcatFromSequence on the tensors that a sequence is made from:
 * SplitToSequence's inputs, or its items. A position comes first. */
extern const struct importer split_at_importer, split_length_importer, item_at_importer,
    item_count_importer, item_concat_importer;

/* ---- domains.c ---- */

/* For an operator in ONNX's own domain. NULL if there is none. */
const struct importer *standard_importer(const char *type);

/* ---- import.c ---- */

/* Adds a body's nodes, with these as its inputs, and returns its outputs. */
struct value **import_body(const struct site *s, const struct source *body,
                           struct value *const *inputs);
/* As f32, if it is f16 or bf16. */
struct value *widened(struct graph *g, struct value *x);

/* ---- loops.c ---- */

/* The shape in which a Loop's body gets the iteration's number. */
opd_desc number_shape(const struct source_node *node);
/* The shape and type of a Loop's output number `index`, a scanned one, after no iteration. */
opd_desc empty_scan(const struct source_node *node, size_t index);
/* Whether the Loop's condition cannot change. */
bool never_breaks(const struct source_node *node);

/* ---- attrs.c. An attribute of the wrong type is refused. ---- */

/* NULL if there is none. */
const struct attribute *find_attr(const struct source_node *node, const char *name);
/* The attribute's value, or 0 or NULL if it has another type. */
int64_t int_in(const struct attribute *attr);
struct weights *tensor_in(const struct attribute *attr);
/* Whether it is an empty string, which stands for the default. */
bool is_blank(const struct attribute *attr);
int64_t int_attr(const struct site *s, const char *name, int64_t otherwise);
double float_attr(const struct site *s, const char *name, double otherwise);
const char *text_attr(const struct site *s, const char *name, const char *otherwise);

struct ints {
    bool given;
    int64_t count;
    const int64_t *at;
};

struct floats {
    bool given;
    int64_t count;
    const float *at;
};

struct ints ints_attr(const struct site *s, const char *name);
struct floats floats_attr(const struct site *s, const char *name);
struct list texts_attr(const struct site *s, const char *name);
bool has_attr(const struct site *s, const char *name);
const char *input_name(const struct site *s, int input);
/* Whether the node has a name for that output, even if nothing reads it. */
bool names_output(const struct site *s, int output);

/* ONNX's name for the attribute's kind, if no operator can take that kind. Otherwise NULL. */
const char *impossible_kind(const struct attribute *attr);
/* The node's attributes as its `op` gets them. */
struct attr *read_attrs(struct scope *scope, const struct source_node *node);

/* ---- site.c. An input of the wrong type is refused. ---- */

struct size_list {
    bool given;
    int64_t count;
    const struct size *at;
};

/* These read one of the importer's `fixed_inputs`. The first three keep its values open, and are
 * for whatever can follow from sizes. The others pin them. */

/* NULL if it is omitted. */
const struct value *known(const struct site *s, int input);
/* What older opsets have as an attribute, and newer ones as an input. `name` may be NULL. */
struct size_list sizes_of(const struct site *s, int input, const char *name);
/* An input with one element, which may be omitted. */
struct size size_of(const struct site *s, int input, int64_t otherwise);
/* The same three, as a constant, as integers and as a number. */
const struct value *fixed(const struct site *s, int input);
struct ints ints_of(const struct site *s, int input, const char *name);
double number_of(const struct site *s, int input, double otherwise);

/* For an operator that contains one of ONNX's own: that one's site, with the same attributes, other
 * inputs, and no output but its first. lower_site imports it. */
struct site site_for(const struct site *s, const char *type, struct value *const *inputs,
                     int count);
struct value *lower_site(struct site *s);
#define AS_STANDARD(s, type, ...)                                                     \
    lower_site((struct site[]){site_for((s), (type), (struct value *[]){__VA_ARGS__}, \
                                        (int)COUNT(((struct value *[]){__VA_ARGS__})))})

/* Whether anything reads that output. */
bool is_wanted(const struct site *s, int output);
/* An input's type. That may be f16 or bf16, though the importers get such a tensor as f32. */
opd_dtype type_in_file(const struct site *s, int input);
/* Input 1, for broadcasting with input 0. Opset 6 says where its axes go. */
struct value *second_operand(const struct site *s);
void need_values(int64_t given, const char *name, int64_t count);
#define need_count(list, name, wanted) need_values((list).count, (name), (wanted))
void need_rank(const struct value *x, int least, int most);

/* Checks an axis, which may count from the end, and returns it counted from the start. */
int axis_in(int64_t axis, int64_t rank);
/* The same for a list, which may not repeat an axis. If none is given, it is 0 to count - 1. */
struct ints axes_in(const struct site *s, struct ints axes, int64_t rank, int64_t count);
unsigned axis_bits(struct ints axes);

/* ---- elementwise.c ---- */

/* For one of ONNX's plain functions, such as Sin, if `unary` has it by that name. Otherwise NULL.
 */
const struct importer *unary_importer(struct scope *scope, const char *type);

/* ---- norm.c ---- */

/* x * scale + shift, which must keep its shape. The shift may be NULL. */
struct value *scale_and_shift(struct graph *g, struct value *x, struct value *scale,
                              struct value *shift);

/* ---- linear.c ---- */

/* As `product`, for vectors too. */
struct value *any_product(const struct site *s, struct value *a, struct value *b);

/* ---- places.c ---- */

/* For a Resize along those axes. `sampling` is as the operator `resize` has it. */
struct value *crop_and_resize(const struct site *s, struct ints axes, const struct shape *result,
                              const char *sampling);

/* ---- windows.c ---- */

#define WINDOW_ATTRS \
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"

/* These refuse a number that is below the lowest, or above 2^31 - 1. The second takes an input's
 * size, which a window is to spread. */
int64_t bounded(int64_t value, const char *name, int64_t lowest);
struct size bounded_size(struct size size);
/* `shape` gets that of the node's result. With one spatial axis, both have a height of 1. */
struct node *convolution(const struct site *s, struct value *x, struct value *filter,
                         struct value *bias, struct shape *shape);
/* Takes that height away from `result` again, if the input `x` had one spatial axis. */
struct value *like_rank_of(struct graph *g, struct value *result, const struct value *x);
