/* opencl_image, with the tensors staying on the device. The variant is "PRECISION,KERNEL,DEVICE",
 * where the kernel may be "best". */
#include "op.h"

#include <stdio.h>
#include <string.h>

static opd_context *context;
static opd_plan *plan;
static void *input, *output;

static void copy(const opd_desc *from_desc, const void *from, const opd_desc *to_desc, void *to)
{
    opd_op *op = NULL;
    must(opd_op_create(context, "reorder", &op));
    must(opd_op_set_tensor(op, "input", from_desc));
    must(opd_op_set_tensor(op, "output", to_desc));
    must(opd_op_run(op, &from, &to));
    opd_op_destroy(op);
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "%s\n", message);
}

const char *contestant_prepare(struct layer *l, const char *variant)
{
    char precision[4], kernel[32], device[128], settings[256], backend[64];
    if (sscanf(variant, "%3[^,],%31[^,],%127[^\n]", precision, kernel, device) != 3)
        die("the variant is PRECISION,KERNEL,DEVICE");
    snprintf(settings, sizeof settings, "[opencl_image]\nprecision = %s\ndevice = %s", precision,
             device);
    snprintf(backend, sizeof backend,
             strcmp(kernel, "best") == 0 ? "opencl_image" : "opencl_image:%s", kernel);
    l->tolerance = strcmp(precision, "f16") == 0 ? 4e-3 : l->tolerance;
    must(opd_context_create(&(opd_options){sizeof(opd_options), .config_text = settings,
                                           .load = "opencl_image", .warn = print_warning},
                            &context));

    struct descs d = descs_of(l, OPD_ANY);
    opd_op *op = make_op(context, l, backend);
    set_weights(context, op, "filter", &d.filter, l->filter);
    set_weights(context, op, "bias", &d.bias, l->bias);
    must(opd_op_set_tensor(op, "input", &d.input));
    must(opd_op_set_tensor(op, "output", &d.output));
    must(opd_plan_create(op, &plan));
    must(opd_memory_allocate(context, opd_plan_tensor(plan, "input"), &input));
    must(opd_memory_allocate(context, opd_plan_tensor(plan, "output"), &output));
    d = descs_of(l, OPD_NHWC);
    copy(&d.input, l->input, opd_plan_tensor(plan, "input"), input);
    return opd_plan_describe(plan)->kernel;
}

void contestant_run(void *unused)
{
    (void)unused;
    must(opd_plan_execute(plan, NULL, (const void *[]){input}, &output));
    must(opd_context_synchronize(context));
}

void contestant_collect(const struct layer *l)
{
    const struct descs d = descs_of(l, OPD_NHWC);
    copy(opd_plan_tensor(plan, "output"), output, &d.output, l->output);
}
