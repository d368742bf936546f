/* A suite whose tests have a sandbox and a context. */
#ifndef TESTS_GRAPH_FIXTURE_H
#define TESTS_GRAPH_FIXTURE_H

#include "../support/onnx.h"

static opd_context *context;

static void set_up(void)
{
    enter_sandbox();
    context = open_context("");
}

static void tear_down(void)
{
    opd_context_destroy(context);
    leave_sandbox();
}

#define GRAPH_SUITE(name) TestSuite(name, .init = set_up, .fini = tear_down)

#endif
