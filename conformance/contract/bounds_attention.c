/* Attention's bounds are those of its spelled-out form. */
#include "../text.h"
#include "bounds.h"

#include <math.h>

bool is_plain_attention(const struct job *job)
{
    return strcmp(job->op, "attention") == 0 && job_says(job, "zero_rows", "none") &&
           !job_says(job, "output_format", "BQHD") && !job_is_set(job, "causal") &&
           !job_value(job, "left_window") && !job_value(job, "right_window") &&
           !job_value(job, "softcap");
}

/* The past ones and the new, for each of the query's heads. */
static struct tensor *joined(const struct job *job, const char *past_slot, const char *slot)
{
    const struct tensor *past = job_get(job, past_slot), *recent = job_get(job, slot);
    const int64_t *dims = recent->desc.dims, heads = job_get(job, "query")->desc.dims[1];
    const int64_t earlier = past ? past->desc.dims[2] * dims[3] : 0, later = dims[2] * dims[3];
    struct tensor *all = tensor_new(OPD_DESC(OPD_F64, OPD_ROW_MAJOR, dims[0], heads,
                                             (past ? past->desc.dims[2] : 0) + dims[2], dims[3]));
    for (int64_t i = 0; i < all->count; i++) {
        const int64_t matrix = i / (earlier + later) / (heads / dims[1]),
                      at = i % (earlier + later);
        put(all, i,
            at < earlier ? get(past, matrix * earlier + at)
                         : get(recent, matrix * later + at - earlier));
    }
    return all;
}

struct tensor *attention_visit(const struct job *job, link_visitor *visit, void *arg)
{
    struct tensor *query = job_get(job, "query");
    struct tensor *keys = tensor_transposed(joined(job, "past_key", "key"), (int[]){0, 1, 3, 2});
    const char *given = job_value(job, "scale");
    const double scale = given ? strtod(given, NULL) : 1 / sqrt((double)query->desc.dims[3]);
    struct tensor *factor = tensor_full(OPD_DESC(OPD_F64, OPD_ROW_MAJOR, 1), scale);
    struct tensor *x =
        visit(arg, &(struct job){"matmul", "", {{"a", query, INPUT}, {"b", keys, INPUT}}});
    for (int i = 0; x && i < 3; i++) {
        struct tensor *operand = i ? job_get(job, i == 1 ? "bias" : "mask") : factor;
        struct job step = {"binary", "", {{"a", x, INPUT}, {"b", operand, INPUT}}};
        job_attr(&step, "function=%s", i ? "add" : "mul");
        x = operand ? visit(arg, &step) : x;
    }
    x = x ? visit(arg, &(struct job){"softmax", "", {{"input", x, INPUT}}}) : NULL;
    struct tensor *values = joined(job, "past_value", "value");
    return x ? visit(arg, &(struct job){"matmul", "", {{"a", x, INPUT}, {"b", values, INPUT}}})
             : NULL;
}
