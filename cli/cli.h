/* The opdock command. It uses the public API alone. */
#pragma once

#include "args.h"
#include "json.h"
#include "report.h"
#include "tensors/tensor.h"

/* Each returns only if it succeeds. */
typedef void subcommand(opd_context *context, const struct args *args);
subcommand command_plugins, command_ops, command_run, command_explain, command_bench, command_tune;
subcommand model_run, model_explain, model_bench, model_tune;
/* It makes its contexts in other processes. */
void command_check(const opd_options *options, const struct args *args);

/* An object with the members that `explain` has. */
json_t *json_plan(const opd_plan_info *plan);
/* "" for a standard operator. Otherwise whose it is, and whose name it has taken over. */
opd_text origin_text(const opd_op_info *op);
/* An object that says the same. */
json_t *json_origin(const opd_op_info *op);
/* BACKEND:KERNEL, as --backend takes it. */
opd_text kernel_text(const char *backend, const char *kernel);
