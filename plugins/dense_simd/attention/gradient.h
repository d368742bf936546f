/* attention's gradient for one key head. The queries go through all its keys a block at a time, so
 * a block's softmax is found again whole, and the forward pass keeps nothing. With T for a turned
 * matrix, a block takes five products:
 *
 *     weights = softmax(scale * queries keysT + mask)
 *     slopes  = scale * weights * (output_grads valuesT - each row's weighted mean of that)
 *     query_grads   = slopes keys
 *     key_gradsT   += queriesT slopes
 *     value_gradsT += output_gradsT weights
 */
#pragma once

#include "../product/format.h"
#include "multiply.h"

enum { GRADIENT_ROWS = 64 };

/* Rows in one of the caller's tensors. */
struct stored_rows {
    void *at;
    ptrdiff_t pitch; /* In elements. */
};

/* One side of the problem: the queries and keys, or the output's gradients and the values. */
struct side {
    int64_t depth;
    ptrdiff_t pitch;
    /* In the thread's scratch: */
    float *turned; /* [units of depth][key_pitch]: the keys or values. */
    float *grads;  /* [depth][key_pitch]: their gradients, turned. */
    float *rows;   /* [GRADIENT_ROWS][pitch]: the block's queries or output's gradients. */
    float *scores; /* [GRADIENT_ROWS][key_pitch]: its weights or slopes. */
};

struct gradient_task {
    const opd_attention_params *p;
    const struct format *format;
    bool is_short; /* All the tensors but the mask are in bf16. */
    ptrdiff_t key_pitch;
    struct side keys, values;
    float *plain_keys; /* [units of keys][keys.pitch] */
    /* For a product's two operands, once rounded or turned, and for the query's gradients. */
    float *left, *right, *result;
};

struct query_block {
    struct range queries;
    struct stored_rows query, output_grad, query_grad;
    struct stored_rows mask; /* Its `at` is NULL if there is none. */
    ptrdiff_t mask_step;     /* From key to key: 1, or 0 where it broadcasts. */
    bool mask_is_bool;
};

struct gradient_kernels {
    void (*start)(const struct gradient_task *task, struct stored_rows keys,
                  struct stored_rows values);
    void (*add_block)(const struct gradient_task *task, const struct query_block *block);
    void (*finish)(const struct gradient_task *task, struct stored_rows key_grads,
                   struct stored_rows value_grads);
};

ISA_DECLARE(struct gradient_kernels, attention_gradient);
