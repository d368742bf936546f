/* A model, cut into stages at the places where data decides a shape or a path. Each stage knows the
 * shapes of its inputs when its turn comes, so it can be planned then.
 *
 *     network   everything up to NonZero's search, and its count
 *     network   with the count as a size: the rest, up to an If's condition
 *     branch    one of two programs
 *     network   the model's outputs
 *
 * Tensors pass between stages in numbered slots. A program's inputs are in the first of them. */
#pragma once

#include "model.h"

enum { NO_SLOT = -1 };

/* The inputs of a loop, and those of its body, which has the iteration's number for the first. */
enum { LOOP_COUNT, LOOP_CONDITION, LOOP_CARRIED };

/* They take ONNX's inputs. Those up to SEQUENCE_COPY give a sequence. */
enum sequence_operation {
    SEQUENCE_MAKE,
    SEQUENCE_INSERT,
    SEQUENCE_ERASE,
    SEQUENCE_SPLIT,
    SEQUENCE_COPY,
    SEQUENCE_AT,
    SEQUENCE_LENGTH,
    SEQUENCE_CONCAT,
    SEQUENCE_IS_THERE
};

struct stage {
    enum { NETWORK, BRANCH, LOOP, SEQUENCE } kind;
    int input_count, output_count;
    int *inputs, *outputs; /* Slots. */
    bool *is_last_use;     /* By input. */

    /* For a network. Its number is unique in the model. */
    struct part part;
    int network_number;

    /* For a branch or a loop. After its own inputs come those that each body reads from outside. */
    const char *name;
    int own_inputs;
    const struct program *bodies[2];
    bool never_breaks;           /* Only the count can end the loop, once it has begun. */
    opd_desc number;             /* The shape in which the body gets the iteration's number. */
    const opd_desc *empty_scans; /* What its scanned outputs are after no iteration. */

    /* For an operator on sequences, which has a name too. */
    enum sequence_operation operation;
    int64_t axis;
    bool has_axis_of_items; /* The tensor that is split or made has an axis that its items lack. */
};

struct program {
    int slot_count, input_count, output_count;
    int *outputs; /* Consecutive slots. */
    struct list stages;
    int network_count; /* Only in the model's own: all, with those of its bodies. */
};

const struct program *program_of(const opd_model *model, struct scope *scope);
/* The size that the first layer's weights need along an input's axis. 0 if they do not tell. */
int64_t implied_size(const opd_model *model, int input, int axis);
