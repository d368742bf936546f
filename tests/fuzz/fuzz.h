/* libFuzzer targets for what opdock parses. scripts/fuzz builds and runs them. */
#pragma once

#include <opdock/opdock.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file that holds `data`, until the next call. */
static inline const char *as_file(const uint8_t *data, size_t size)
{
    static int descriptor = -1;
    static char path[64];
    if (descriptor < 0)
        descriptor = memfd_create("input", 0);
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != (ssize_t)size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}

/* A failure must come with its cause. */
static inline bool worked(opd_status status)
{
    if (status != OPD_OK && !*opd_last_error())
        abort();
    return status == OPD_OK;
}

/* Makes a context, and plans one small convolution in it. */
static inline void try_context(const char *path, const char *text, bool saves)
{
    opd_context *context = NULL;
    opd_op *op = NULL;
    opd_plan *plan = NULL;
    const opd_options options = {sizeof options, path, .config_text = text};
    if (worked(opd_context_create(&options, &context)) &&
        worked(opd_op_create(context, "conv2d", &op)) &&
        worked(opd_op_set_tensor(op, "input", OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 2, 2))) &&
        worked(opd_op_set_tensor(op, "filter", OPD_DESC(OPD_F32, OPD_NCHW, 1, 1, 1, 1))) &&
        worked(opd_plan_create(op, &plan)) && saves)
        worked(opd_context_save_winner(context, plan, 1));
    opd_plan_destroy(plan);
    opd_op_destroy(op);
    opd_context_destroy(context);
}
