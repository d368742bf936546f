#include "onnx.h"

#include <pthread.h>
#include <unistd.h>

opd_status try_model(opd_context *context, const char *text, opd_model **model)
{
    unlink("m.onnx");
    write_model("m.onnx", text, false);
    return opd_model_load(context, "m.onnx", model);
}

struct net net_of(opd_model *model, struct tensor *const *inputs, const char *backends)
{
    struct net net = {0};
    const opd_desc *descs[MOST_PORTS];
    const opd_port *const *ports = opd_model_describe(model)->inputs;
    for (int i = 0; ports[i]; i++) {
        net.inputs[i] = inputs ? inputs[i] : tensor_random(ports[i]->desc);
        descs[i] = &net.inputs[i]->desc;
        net.in[i] = net.inputs[i]->data;
    }
    assert_ok(opd_network_create(model, descs, net.in, backends, &net.network));
    ports = opd_network_describe(net.network)->outputs;
    for (int i = 0; ports[i]; i++) {
        net.outputs[i] = tensor_new(ports[i]->desc);
        net.out[i] = net.outputs[i]->data;
    }
    return net;
}

struct net net_run_model(opd_model *model, struct tensor *const *inputs, const char *backends)
{
    const struct net net = net_of(model, inputs, backends);
    assert_ok(opd_network_run(net.network, net.in, net.out));
    return net;
}

struct net net_run(opd_context *context, const char *text, struct tensor *const *inputs)
{
    opd_model *model = NULL;
    assert_ok(try_model(context, text, &model));
    const struct net net = net_run_model(model, inputs, NULL);
    opd_model_destroy(model);
    return net;
}

const char *net_text(const struct net *net)
{
    static char text[4096];
    text[0] = '\0';
    for (const opd_node_info *const *node = opd_network_describe(net->network)->nodes; *node;
         node++)
        APPEND(text, "%s%s", *text ? " " : "", (*node)->sources);
    return text;
}

const char *assert_matches_unfused(opd_context *context, const char *text)
{
    const struct net fused = net_run(context, text, NULL);
    opd_model *model = NULL;
    write_model("exposed.onnx", text, true);
    assert_ok(opd_model_load(context, "exposed.onnx", &model));
    const struct net plain = net_run_model(model, fused.inputs, "reference");
    for (int i = 0; fused.outputs[i]; i++)
        cr_assert_leq(relative_error(fused.outputs[i], plain.outputs[i]), 1e-4, "output %d of %s",
                      i, text);
    const char *nodes = net_text(&fused);
    opd_network_destroy(fused.network);
    opd_network_destroy(plain.network);
    opd_model_destroy(model);
    tensors_release();
    return nodes;
}

void assert_holds_on_threads(void *(*find_fault)(void *), void *arg)
{
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, find_fault, arg), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *fault = NULL;
        cr_assert(pthread_join(threads[i], &fault) == 0 && !fault);
    }
}
