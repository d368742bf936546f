/* A suite whose tests have a sandbox and a context. */
#pragma once

#include "../support/onnx.h"

static opd_context *context;

/* Replaces the context by one with that ini text. */
static void use_settings(const char *settings)
{
    opd_context_destroy(context);
    context = open_context(settings);
}

static void set_up(void)
{
    enter_sandbox();
    use_settings("");
}

static void tear_down(void)
{
    nets_release();
    opd_context_destroy(context);
    leave_sandbox();
}

static inline void assert_not_loaded(const char *text, opd_status status, const char *words)
{
    opd_model *model = NULL;
    assert_fails(try_model(context, text, &model), status, words);
    cr_assert_null(model);
}

#define GRAPH_SUITE(name) TestSuite(name, .init = set_up, .fini = tear_down)
