#include "onnx.h"

#include <pthread.h>
#include <stdarg.h>
#include <unistd.h>

static opd_model *last_model;
static opd_network *last_network;

const char *text_in(char *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const int length = vsnprintf(text, TEXT_BYTES, format, args);
    va_end(args);
    cr_assert_lt(length, TEXT_BYTES);
    return text;
}

opd_status try_model(opd_context *context, const char *text, opd_model **model)
{
    unlink("m.onnx");
    write_model("m.onnx", text, false);
    return opd_model_load(context, "m.onnx", model);
}

opd_model *model_in(opd_context *context, const char *path)
{
    opd_model_destroy(last_model);
    assert_ok(opd_model_load(context, path, &last_model));
    return last_model;
}

opd_model *model_of(opd_context *context, const char *text)
{
    opd_model_destroy(last_model);
    assert_ok(try_model(context, text, &last_model));
    return last_model;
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
    net.info = opd_network_describe(net.network);
    ports = net.info->outputs;
    for (int i = 0; ports[i]; i++) {
        net.outputs[i] = tensor_new(ports[i]->desc);
        net.out[i] = net.outputs[i]->data;
    }
    return net;
}

struct net net_run_model(opd_model *model, struct tensor *const *inputs, const char *backends)
{
    const struct net net = net_of(model, inputs, backends);
    opd_network_destroy(last_network);
    last_network = net.network;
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

void nets_release(void)
{
    opd_network_destroy(last_network);
    opd_model_destroy(last_model);
    last_network = NULL;
    last_model = NULL;
}

char *net_text(const struct net *net)
{
    static char text[4096];
    text[0] = '\0';
    for (const opd_node_info *const *node = net->info->nodes; *node; node++)
        APPEND(text, "%s%s", *text ? " " : "", (*node)->sources);
    return text;
}

char *assert_matches_unfused(opd_context *context, const char *text)
{
    const struct net fused = net_run(context, text, NULL);
    char *nodes = net_text(&fused);
    write_model("exposed.onnx", text, true);
    const struct net plain =
        net_run_model(model_in(context, "exposed.onnx"), fused.inputs, "reference");
    for (int i = 0; fused.outputs[i]; i++)
        cr_assert_leq(relative_error(fused.outputs[i], plain.outputs[i]), 1e-4, "output %d of %s",
                      i, text);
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
