// Descriptors from C++: kept past their statement, two at once, and with sizes of any integer type.
#include <opdock/builder.h>
#include <opdock/graph.h>

#include <cstdio>
#include <vector>

int main()
{
    const std::vector<float> input{1, -2, 3, 4};
    std::vector<float> output(input.size());
    const opd_desc *square = OPD_DESC(OPD_F32, OPD_ROW_MAJOR, 2, input.size() / 2);
    const opd_desc *other = OPD_DESC(OPD_U8, OPD_NHWC, 1, 3, 5, 7);
    if (square->rank != 2 || opd_element_count(square) != 4 || opd_element_count(other) != 105 ||
        opd_model_describe(nullptr))
        return 1;

    const void *inputs[] = {input.data()};
    void *outputs[] = {output.data()};
    opd_context *context = nullptr;
    opd_op *op = nullptr;
    const bool failed = opd_context_create(nullptr, &context) ||
                        opd_op_create(context, "times", &op) ||
                        opd_op_set_tensor(op, "input", square) || opd_op_run(op, inputs, outputs);
    if (failed)
        std::fprintf(stderr, "%s\n", opd_last_error());
    else
        std::printf("%g %g %g %g\n", output[0], output[1], output[2], output[3]);
    opd_op_destroy(op);
    opd_context_destroy(context);
    return failed;
}
