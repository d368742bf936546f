/* An If or a Loop whose bodies are programs of their own. */
#include "visit.h"

#include <inttypes.h>
#include <string.h>

static const void *scalar_in(const struct stage *stage, const struct tensor *tensor,
                             opd_dtype dtype, const char *what)
{
    if (tensor->desc.dtype != dtype || opd_element_count(&tensor->desc) != 1)
        refuse("node '%s': its %s is %s %s, but must be one %s", stage->name, what,
               desc_text(&tensor->desc).text, opd_dtype_name(tensor->desc.dtype),
               opd_dtype_name(dtype));
    return tensor->data;
}

static bool holds(const struct stage *stage, const struct tensor *condition)
{
    return *(const uint8_t *)scalar_in(stage, condition, OPD_BOOL, "condition");
}

void run_branch(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
                struct tensor **outputs)
{
    const bool otherwise = !holds(stage, inputs[0]);
    inputs += stage->own_inputs + (otherwise ? stage->bodies[0]->input_count : 0);
    run_program(v, stage->bodies[otherwise], inputs, outputs);
}

/* Adds one iteration's row to a scanned output, which has room for a power of two of them. */
static void append_row(struct visit *v, const struct stage *stage, struct tensor **scan,
                       const struct tensor *row, int64_t rows)
{
    int64_t dims[OPD_MAX_RANK + 1] = {rows ? 2 * rows : 1};
    memcpy(dims + 1, row->desc.dims, sizeof row->desc.dims);
    const opd_desc grown = desc_new(row->desc.dtype, row->desc.rank + 1, dims);
    const size_t bytes = desc_bytes(&row->desc);
    if (rows && (grown.dtype != (*scan)->desc.dtype || grown.rank != (*scan)->desc.rank ||
                 memcmp(grown.dims + 1, (*scan)->desc.dims + 1,
                        (size_t)row->desc.rank * sizeof *dims) != 0))
        refuse("node '%s': a scanned output changes its shape or type, to %s at iteration %" PRId64,
               stage->name, desc_text(&row->desc).text, rows);
    if (!(rows & (rows - 1))) {
        struct tensor *larger = tensor_new(v, &grown, NULL);
        if (rows)
            memcpy(larger->data, (*scan)->data, (size_t)rows * bytes);
        tensor_drop(v, *scan);
        *scan = larger;
    }
    memcpy((char *)(*scan)->data + (size_t)rows * bytes, row->data, bytes);
    (*scan)->desc.dims[0] = rows + 1;
}

/* Runs the body once, and moves `state`, its inputs, on. False if it says to stop. */
static bool iterate(struct visit *v, const struct stage *stage, struct tensor **state,
                    struct tensor **scans)
{
    const struct program *body = stage->bodies[0];
    const int carried = stage->own_inputs - LOOP_CARRIED;
    int64_t *number = state[LOOP_COUNT]->data;
    struct tensor **results = tensors_new(v, body->output_count);
    const bool was_passing = v->is_passing;
    v->is_passing |= *number > 0 && !v->options.watcher;
    must(ask_to_go_on(&v->options));
    run_program(v, body, state, results);
    v->is_passing = was_passing;
    for (int i = 0; i <= carried; i++) {
        tensor_drop(v, state[LOOP_CONDITION + i]);
        state[LOOP_CONDITION + i] = tensor_hold(results[i]);
    }
    for (int i = 1 + carried; i < body->output_count; i++)
        append_row(v, stage, &scans[i - 1 - carried], results[i], *number);
    tensors_drop(v, results, body->output_count);
    ++*number;
    return stage->never_breaks || holds(stage, state[LOOP_CONDITION]);
}

void run_loop(struct visit *v, const struct stage *stage, struct tensor *const *inputs,
              struct tensor **outputs)
{
    static const uint8_t yes = 1;
    const int carried = stage->own_inputs - LOOP_CARRIED;
    const int64_t count =
        inputs[LOOP_COUNT]
            ? *(const int64_t *)scalar_in(stage, inputs[LOOP_COUNT], OPD_S64, "count")
            : INT64_MAX;
    const opd_desc condition_desc = desc_new(OPD_BOOL, 0, NULL);
    int64_t number = 0;
    struct tensor **state = tensors_new(v, stage->input_count);
    for (int i = LOOP_CONDITION; i < stage->input_count; i++)
        state[i] = tensor_hold(inputs[i]);
    state[LOOP_COUNT] = tensor_new(v, &stage->number, &number);
    if (!state[LOOP_CONDITION])
        state[LOOP_CONDITION] = tensor_new(v, &condition_desc, &yes);
    bool goes_on = holds(stage, state[LOOP_CONDITION]);

    while (goes_on && number < count)
        goes_on = iterate(v, stage, state, outputs + carried);
    for (int i = 0; i < carried; i++)
        outputs[i] = tensor_hold(state[LOOP_CARRIED + i]);
    for (int i = carried; !number && i < stage->output_count; i++)
        outputs[i] = tensor_new(v, &stage->empty_scans[i - carried], NULL);
    tensors_drop(v, state, stage->input_count);
}
