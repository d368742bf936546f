/* Runs ONNX's conformance cases: every folder under the arguments that has a model.onnx, and beside
 * it test_data_set_0/ with input_N.pb and output_N.pb. It prints those that do not pass. */
#include "../graph/onnx/source.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static opd_context *context;
static int passed, failed;

struct trial {
    struct scope scope;
    const char *folder;
    opd_model *model;
    opd_network *network;
};

static struct value read_case_tensor(struct trial *t, const char *kind, int number)
{
    const char *path =
        scope_print(&t->scope, "%s/test_data_set_0/%s_%d.pb", t->folder, kind, number);
    struct origin origin = {.path = path};
    const ProtobufCMessage *message =
        read_message_file(&t->scope, &origin, &onnx__tensor_proto__descriptor);
    const struct value value =
        read_tensor(&t->scope, (const Onnx__TensorProto *)message, path, &origin);
    return constant_at(&t->scope, &value.desc, blob_data(value.blob, &t->scope));
}

static void compare(const char *name, const struct value *actual, const struct value *expected)
{
    if (actual->desc.dtype != expected->desc.dtype || !same_shape(&actual->desc, &expected->desc))
        refuse("%s is %s %s, not %s %s", name, shape_text(&actual->desc).chars,
               opd_dtype_name(actual->desc.dtype), shape_text(&expected->desc).chars,
               opd_dtype_name(expected->desc.dtype));
    for (int64_t i = 0; i < opd_element_count(&actual->desc); i++) {
        const double got = constant_float(actual, i), wanted = constant_float(expected, i);
        const bool close = isfinite(wanted) && fabs(got - wanted) <= 1e-7 + 1e-3 * fabs(wanted);
        if (actual->desc.dtype == OPD_F32
                ? !close && got != wanted && !(isnan(got) && isnan(wanted))
                : constant_int(actual, i) != constant_int(expected, i))
            refuse("element %ld of %s is %.9g, not %.9g", (long)i, name, got, wanted);
    }
}

static void run_case(void *arg)
{
    struct trial *t = arg;
    const opd_desc *descs[OPD_MAX_SLOTS];
    const void *inputs[OPD_MAX_SLOTS];
    void *outputs[OPD_MAX_SLOTS];
    must(opd_model_load(context, scope_print(&t->scope, "%s/model.onnx", t->folder), &t->model));
    if (t->model->inputs.count > OPD_MAX_SLOTS || t->model->outputs.count > OPD_MAX_SLOTS)
        refuse("it has too many inputs or outputs for this program");
    for (int i = 0; i < t->model->inputs.count; i++) {
        const struct value input = read_case_tensor(t, "input", i);
        descs[i] = scope_copy(&t->scope, &input.desc, sizeof input.desc);
        inputs[i] = input.blob->data;
    }
    must(opd_network_create(t->model, descs, inputs, NULL, &t->network));
    const opd_port *const *ports = opd_network_describe(t->network)->outputs;
    for (int i = 0; ports[i]; i++) {
        const size_t bytes = shape_bytes(ports[i]->desc);
        outputs[i] = memset(scope_block(&t->scope, bytes), 0xff, bytes);
    }
    must(opd_network_run(t->network, inputs, outputs));
    for (int i = 0; ports[i]; i++) {
        const struct value actual = constant_at(&t->scope, ports[i]->desc, outputs[i]);
        const struct value expected = read_case_tensor(t, "output", i);
        compare(ports[i]->name, &actual, &expected);
    }
}

static int visit(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind;
    if (strcmp(path + walk->base, "model.onnx") != 0)
        return 0;
    char *folder = strndup(path, (size_t)walk->base - 1);
    struct trial trial = {{.context = context}, .folder = folder};
    if (attempt(run_case, &trial) == OPD_OK) {
        passed++;
    } else {
        failed++;
        printf("FAIL %s: %s\n", folder, opd_last_error());
    }
    opd_network_destroy(trial.network);
    opd_model_destroy(trial.model);
    scope_release(&trial.scope);
    free(folder);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2 || opd_context_create(NULL, &context) != OPD_OK) {
        fprintf(stderr, "%s\n", argc < 2 ? "Usage: onnx_cases FOLDER..." : opd_last_error());
        return 2;
    }
    for (int i = 1; i < argc; i++)
        if (nftw(argv[i], visit, 16, 0) != 0) {
            perror(argv[i]);
            failed++;
        }
    opd_context_destroy(context);
    printf("ONNX cases: %d passed, %d failed\n", passed, failed);
    return failed || !passed;
}
