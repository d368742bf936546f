/* Small ONNX files from text, and networks to run them. Statements end with semicolons:
 *
 *     opset 13                    The default is 20.
 *     in x f32 n,3,8,8            A letter is an open size, and - a scalar.
 *     const w f32 4,3,3,3 1,2...  With no values it gets random ones, with + positive ones,
 *                                 and with *0.1 ones of that magnitude.
 *     external w f32 4,3 FILE 16  From that offset in the file.
 *     Conv x w _ -> y pads=1,1,1,1 alpha=0.5 mode=edge axes=0,
 *     ConstantOfShape s -> y value=<FILE     One f32 in that file.
 *     function domain/Op a -> b alpha=0.5    With defaults. Nodes and an opset follow, until:
 *     end                                    In there, slope=@alpha refers to the call's alpha.
 *     domain/Op x -> y                       Op:NAME is an overload.
 *     graph b; in i s64 -; ...; out c z      A subgraph, up to its `out`. Its name is one letter.
 *     Loop n _ x -> y body=&b activations=[Relu,Tanh     That graph, and a list of strings.
 *     meta key value
 *     out y z:f16                 The second has a declared type.
 */
#pragma once

#include "asserts.h"
#include "shell.h"

#include <opdock/graph.h>

/* With `expose`, every node's output is one of the graph's too, which leaves nothing to fuse. */
void write_model(const char *path, const char *text, bool expose);
opd_status try_model(opd_context *context, const char *text, opd_model **model);
/* These two keep the model until either is called again, or nets_release is. */
opd_model *model_in(opd_context *context, const char *path);
opd_model *model_of(opd_context *context, const char *text);

/* A formatted string that lasts to the end of the block. */
#define TEXT(...) text_in((char[TEXT_BYTES]){0}, __VA_ARGS__)
enum { TEXT_BYTES = 8192 };
const char *text_in(char *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define APPEND(text, ...) snprintf(strchr((text), '\0'), sizeof(text) - strlen(text), __VA_ARGS__)

enum { MOST_PORTS = 64 };

struct net {
    opd_network *network;
    const opd_network_info *info;
    struct tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
    const void *in[MOST_PORTS];
    void *out[MOST_PORTS];
};

/* `inputs` ends with NULL. If it is NULL, they are random. The caller destroys the network. */
struct net net_of(opd_model *model, struct tensor *const *inputs, const char *backends);
/* These two have run it once, and keep it until either is called again, or nets_release is. */
struct net net_run_model(opd_model *model, struct tensor *const *inputs, const char *backends);
struct net net_run(opd_context *context, const char *text, struct tensor *const *inputs);
void nets_release(void);
/* Each node's ONNX operators, with spaces between. */
char *net_text(const struct net *net);
/* Asserts that it gives what `reference` does with nothing fused, and returns its net_text. */
char *assert_matches_unfused(opd_context *context, const char *text);
/* Four threads call it at once, and each must get NULL. */
void assert_holds_on_threads(void *(*find_fault)(void *), void *arg);
