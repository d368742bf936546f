/* Whole graphs, optimized on each backend, against the same graph unfused on reference. */
#include "../support/onnx.h"
#include "../support/opencl.h"
#include "../support/random_graph.h"

TestSuite(random_graphs, .init = start_opencl, .fini = leave_sandbox);

static int nodes_on(const struct net *net, const char *backend)
{
    int count = 0;
    for (const opd_node_info *const *node = net->info->nodes; *node; node++)
        count += (*node)->plan && strcmp(opd_plan_describe((*node)->plan)->backend, backend) == 0;
    return count;
}

/* Each backend comes first in turn, and must get some of the nodes. */
static void check_graphs(opd_context *context, int count, const char *const *backends)
{
    int nodes[8] = {0};
    for (int i = 0; i < count; i++, tensors_release()) {
        const char *text = random_graph();
        write_model("exposed.onnx", text, true);
        write_model("m.onnx", text, false);
        const struct net plain =
            net_run_model(model_in(context, "exposed.onnx"), NULL, "reference");
        for (int b = 0; backends[b]; b++) {
            const struct net net =
                net_run_model(model_in(context, "m.onnx"), plain.inputs, backends[b]);
            for (int o = 0; net.outputs[o]; o++) {
                const double error = relative_error(net.outputs[o], plain.outputs[o]);
                cr_assert_leq(error, 1e-4, "output %d is off by %g on %s: %s", o, error,
                              backends[b], text);
            }
            nodes[b] += nodes_on(&net, backends[b]);
        }
    }
    for (int b = 0; backends[b]; b++)
        cr_assert_geq(nodes[b], count / 10, "%s ran %d nodes", backends[b], nodes[b]);
    nets_release();
    opd_context_destroy(context);
}

Test(random_graphs, hold_on_our_own_backends_at_each_instruction_set)
{
    static const char *const settings[] = {"isa = auto", "isa = avx2\nthreads = 1",
                                           "isa = baseline"};
    for (int i = 0; i < COUNT(settings); i++)
        check_graphs(open_context(settings[i]), i ? 100 : 300,
                     (const char *[]){"dense_simd", "depthwise_simd", "tensor_simd", NULL});
}

Test(random_graphs, hold_on_gemm_cpu_and_on_reference_itself)
{
    check_graphs(open_context(""), 150, (const char *[]){"gemm_cpu", "reference", NULL});
}

Test(mkldnn, random_graphs_hold, .init = enter_sandbox, .fini = leave_sandbox)
{
    check_graphs(open_context(""), 150, (const char *[]){"mkldnn", NULL});
}

Test(random_graphs, hold_on_opencl_image)
{
    check_graphs(open_opencl(""), 60, (const char *[]){"opencl_image", NULL});
}
