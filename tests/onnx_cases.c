/* Runs ONNX's conformance cases: every folder under the arguments that has a model.onnx, and beside
 * it test_data_set_0/ with input_N.pb and output_N.pb. Each runs in a session, and as one
 * network. It prints those that do not pass. */
#include "../conformance/values.h"
#include "../graph/onnx/file/reader.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static opd_context *context;
static int passed, failed;

/* This case contradicts the specification's text: its indices count the elements of a smaller
 * tensor than MaxPool's input, which has output_shape. */
static const char skipped[] = "test_maxunpool_export_with_output_shape/";

struct trial {
    struct scope scope;
    const char *folder;
    opd_model *model;
    opd_network *network;
    opd_session *session;
    opd_results *results;
};

struct sample {
    opd_desc desc;
    const char *data;
};

static struct sample read_case_tensor(struct trial *t, const char *kind, int number)
{
    const char *path =
        scope_print(&t->scope, "%s/test_data_set_0/%s_%d.pb", t->folder, kind, number);
    struct origin origin = {&t->scope, &t->scope, path,
                            .file = file_open(&t->scope, path, "the file")};
    const ProtobufCMessage *message =
        read_message_file(&t->scope, origin.file, &onnx__tensor_proto__descriptor);
    opd_onnx_tensor tensor = tensor_for(&origin, (const Onnx__TensorProto *)message);
    must(tensor.supply(tensor.user, &tensor));
    char *data = scope_copy(&t->scope, tensor.data, tensor.bytes);
    if (tensor.read_part)
        must(tensor.read_part(tensor.user, 0, data, tensor.bytes));
    return (struct sample){desc_new(dtype_of(tensor.type), tensor.rank, tensor.dims), data};
}

static void compare(const opd_port *port, const char *actual, struct sample expected)
{
    const opd_desc *desc = port->desc;
    if (desc->dtype != expected.desc.dtype || !opd_same_shape(desc, &expected.desc))
        refuse("%s is %s %s, not %s %s", port->name, desc_text(desc).text,
               opd_dtype_name(desc->dtype), desc_text(&expected.desc).text,
               opd_dtype_name(expected.desc.dtype));
    for (int64_t i = 0; i < opd_element_count(desc); i++) {
        const opd_dtype dtype = desc->dtype;
        const char *a = actual + byte_offset(desc, i), *b = expected.data + byte_offset(desc, i);
        const double got = element_value(dtype, a), wanted = element_value(dtype, b);
        const bool close = isfinite(wanted) && fabs(got - wanted) <= 1e-7 + 1e-3 * fabs(wanted);
        if (opd_is_float(dtype) ? !close && got != wanted && !(isnan(got) && isnan(wanted))
                                : memcmp(a, b, (size_t)opd_element_bytes(dtype)) != 0)
            refuse("element %ld of %s is %.9g, not %.9g", (long)i, port->name, got, wanted);
    }
}

static void compare_all(struct trial *t, const opd_port *const *ports, void *const *outputs)
{
    for (int i = 0; ports[i]; i++)
        compare(ports[i], outputs[i], read_case_tensor(t, "output", i));
}

static void run_case(void *arg)
{
    struct trial *t = arg;
    const opd_desc *descs[OPD_MAX_SLOTS];
    const void *inputs[OPD_MAX_SLOTS];
    void *outputs[OPD_MAX_SLOTS];
    must(opd_model_load(context, scope_print(&t->scope, "%s/model.onnx", t->folder), &t->model));
    const opd_model_info *info = opd_model_describe(t->model);
    if (count_pointers(info->inputs) > OPD_MAX_SLOTS ||
        count_pointers(info->outputs) > OPD_MAX_SLOTS)
        refuse("it has too many inputs or outputs for this program");
    for (int i = 0; info->inputs[i]; i++) {
        const struct sample input = read_case_tensor(t, "input", i);
        descs[i] = scope_copy(&t->scope, &input.desc, sizeof input.desc);
        inputs[i] = input.data;
    }
    must(opd_session_create(t->model, NULL, &t->session));
    must(opd_session_run(t->session, descs, inputs, &t->results));
    compare_all(t, t->results->outputs, t->results->data);
    must(opd_network_create(t->model, descs, inputs, NULL, &t->network));
    const opd_port *const *ports = opd_network_describe(t->network)->outputs;
    for (int i = 0; ports[i]; i++) {
        const size_t bytes = desc_bytes(ports[i]->desc);
        outputs[i] = memset(scope_block(&t->scope, bytes), 0xff, bytes);
    }
    must(opd_network_run(t->network, inputs, outputs));
    compare_all(t, ports, outputs);
}

static int visit(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind;
    if (strcmp(path + walk->base, "model.onnx") != 0)
        return 0;
    char *folder = strndup(path, (size_t)walk->base - 1);
    struct trial trial = {{.context = context}, .folder = folder};
    if (strstr(path, skipped)) {
        printf("SKIP %s: it contradicts the specification\n", folder);
    } else if (attempt(run_case, &trial) == OPD_OK) {
        passed++;
    } else {
        failed++;
        printf("FAIL %s: %s\n", folder, opd_last_error());
    }
    opd_results_destroy(trial.results);
    opd_session_destroy(trial.session);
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
