#include "fuzz.h"

#include <opdock/graph.h>
#include <string.h>

enum { MOST_PORTS = 16, MOST_BYTES = 1 << 16, MOST_FLOPS = 1000000 };

static void *allocate_little(void *user, size_t bytes)
{
    (void)user;
    return bytes > 64 * (size_t)MOST_BYTES ? NULL : aligned_alloc(64, bytes);
}

static void release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

/* NULL if it is too large to be worth running. */
static void *memory_for(const opd_desc *desc)
{
    size_t bytes = 0;
    if (opd_desc_bytes(desc, &bytes) != OPD_OK || bytes > MOST_BYTES)
        return NULL;
    char *memory = calloc(1, bytes + !bytes);
    for (size_t i = 0; desc->dtype == OPD_S64 && i < bytes; i += sizeof(int64_t))
        memory[i] = 1;
    return memory;
}

static void run(opd_network *network, const void *const *inputs)
{
    const opd_network_info *info = opd_network_describe(network);
    void *outputs[MOST_PORTS] = {NULL};
    double flops = 0;
    int count = 0;
    for (; info->outputs[count] && count < MOST_PORTS; count++)
        outputs[count] = memory_for(info->outputs[count]->desc);
    for (const opd_node_info *const *node = info->nodes; *node; node++)
        flops += opd_plan_describe((*node)->plan)->flops;
    if (!info->outputs[count] && flops < MOST_FLOPS)
        worked(opd_network_run(network, inputs, outputs));
    for (int i = 0; i < count; i++)
        free(outputs[i]);
}

static void count_work(void *user, const opd_node_info *node, const void *const *inputs)
{
    (void)inputs;
    enum { NODE_FLOPS = 100 };
    *(double *)user += NODE_FLOPS + (node ? opd_plan_describe(node->plan)->flops : 0);
}

static bool is_overworked(void *user)
{
    return *(double *)user > MOST_FLOPS;
}

static void run_in_session(opd_model *model, const opd_desc *const *descs,
                           const void *const *inputs)
{
    opd_session *session = NULL;
    opd_results *results = NULL;
    const opd_run_options options = {sizeof options, &(double){0}, count_work,
                                     .is_cancelled = is_overworked};
    if (worked(opd_session_create(model, NULL, &session)))
        worked(opd_session_run_with(session, descs, inputs, &options, &results));
    opd_results_destroy(results);
    opd_session_destroy(session);
}

static void prepare(opd_model *model)
{
    const opd_port *const *ports = opd_model_describe(model)->inputs;
    opd_desc descs[MOST_PORTS];
    const opd_desc *given[MOST_PORTS];
    void *inputs[MOST_PORTS] = {NULL};
    int count = 0;
    for (; ports[count] && count < MOST_PORTS; count++) {
        opd_desc *desc = &descs[count];
        *desc = *ports[count]->desc;
        desc->rank = desc->rank < 0 ? 1 : desc->rank;
        for (int i = 0; i < desc->rank; i++)
            desc->dims[i] = desc->dims[i] < 0 ? 2 : desc->dims[i];
        given[count] = desc;
        inputs[count] = memory_for(desc);
    }
    opd_network *network = NULL;
    if (!ports[count] &&
        worked(opd_network_create(model, given, (const void *const *)inputs, NULL, &network)))
        run(network, (const void *const *)inputs);
    opd_network_destroy(network);
    opd_sequence sequences[MOST_PORTS];
    const void *memory[MOST_PORTS];
    for (int i = 0; i < count; i++) {
        sequences[i] =
            (opd_sequence){sizeof *sequences, 1, &given[i], (const void *const *)&inputs[i]};
        memory[i] = ports[i]->is_sequence ? &sequences[i] : inputs[i];
    }
    if (!ports[count] && opd_model_describe(model)->is_dynamic)
        run_in_session(model, given, memory);
    for (int i = 0; i < count; i++)
        free(inputs[i]);
}

static bool is_always_fed(void *user, const opd_port *input)
{
    (void)user, (void)input;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static opd_context *context;
    const opd_options options = {
        sizeof options,
        "/dev/null",
        "[plugins]\nenable = dense_simd, depthwise_simd, tensor_simd, reference",
        .threads = 1,
        .allocate = allocate_little,
        .release = release};
    if (!context && opd_context_create(&options, &context) != OPD_OK)
        abort();
    opd_model *model = NULL;
    /* Every second size of file is loaded with changes. */
    const opd_fixed_size batch = {sizeof batch, "n", "DATA_BATCH", 3};
    const opd_load_options changes = {sizeof changes,
                                      .bytes = data,
                                      .count = size,
                                      .ownership = OPD_BORROW,
                                      .sizes = (const opd_fixed_size *[]){&batch, NULL},
                                      .is_fed = is_always_fed};
    if (worked(size % 2 ? opd_model_load_with(context, &changes, &model)
                        : opd_model_load_memory(context, data, size, OPD_BORROW, &model)))
        prepare(model);
    opd_model_destroy(model);
    return 0;
}
