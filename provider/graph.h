/* The host's graphs, in the terms of <opdock/builder.h>. All that is returned belongs to the job.
 */
#pragma once

#include "host.h"

/* An omitted tensor is NULL. */
struct values {
    size_t count;
    const host_value **at;
};

/* Each comes after those that it reads. */
struct nodes {
    size_t count;
    const host_node **at;
};

struct bodies {
    size_t count;
    const host_graph **at;
    const char **names; /* Of the attributes. */
};

struct nodes nodes_of(struct job *job, const host_graph *graph);
struct values graph_inputs(struct job *job, const host_graph *graph);
struct values graph_outputs(struct job *job, const host_graph *graph);
/* The version of ONNX's own domain. */
int64_t opset_of(struct job *job, const host_graph *graph);

struct values inputs_of(struct job *job, const host_node *node);
struct values outputs_of(struct job *job, const host_node *node);
/* What its bodies read from outside. */
struct values captures_of(struct job *job, const host_node *node);
struct bodies bodies_of(struct job *job, const host_node *node);
/* Its bodies are the last attributes, in the order of bodies_of, and have no builders yet. */
opd_onnx_node describe_node(struct job *job, const host_node *node, int64_t opset);

/* "" for NULL. */
const char *name_of(struct job *job, const host_value *value);
/* Whether it is an initializer that no run can replace. False for NULL. */
bool is_constant(struct job *job, const host_value *value);
opd_onnx_value describe_value(struct job *job, const host_value *value);
/* It points into the host's tensor, and is to be copied. */
opd_onnx_tensor describe_tensor(struct job *job, const host_tensor *tensor);
