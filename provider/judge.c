/* Whether to take one node: opdock has to run it at every size, and to be no slower. */
#include "provider.h"

#include <opdock/desc.h>
#include <string.h>

static bool is_among(const char *word, const char *words)
{
    const size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static bool is_product(const opd_onnx_node *node)
{
    return is_among(node->type,
                    "Conv ConvTranspose ConvInteger QLinearConv MatMul MatMulInteger "
                    "QLinearMatMul Gemm QGemm Einsum Attention LSTM GRU RNN DeformConv "
                    "STFT MatMulNBits FusedConv FusedGemm FusedMatMul MatMulIntegerToFloat "
                    "DynamicQuantizeMatMul DynamicQuantizeLSTM QAttention MultiHeadAttention") ||
           (*node->domain && strcmp(node->domain, "com.microsoft") != 0); /* A plugin's. */
}

/* opdock has a kernel for the usual recurrent layers, and spells the others out step by step. */
static bool is_unrolled(const opd_onnx_node *node, size_t input_count)
{
    enum { PEEPHOLES = 7 };
    if (!is_among(node->type, "LSTM GRU RNN DynamicQuantizeLSTM"))
        return false;
    const size_t period = strstr(node->type, "LSTM") ? 3 : node->type[0] == 'G' ? 2 : 1;
    bool is = input_count > PEEPHOLES && *node->inputs[PEEPHOLES];
    for (const opd_onnx_attr *const *attr = node->attrs; *attr; attr++) {
        is |= strcmp((*attr)->name, "input_forget") == 0 && (*attr)->i;
        for (size_t i = 0; strcmp((*attr)->name, "activations") == 0 && i < (*attr)->count; i++)
            is |= strcmp((*attr)->strings[i], period > 1 && i % period == 0 ? "Sigmoid" : "Tanh") !=
                  0;
    }
    return is;
}

/* opdock's fast kernels are for f32 and quantized tensors, and for only some operators in the wider
 * types. On a few elements, as in a shape, the reference kernel costs less than leaving would. */
static bool may_be_slow(const opd_onnx_value *first_input)
{
    enum { FEW = 32 };
    const opd_desc typical = typical_of(first_input);
    const opd_dtype_traits *type = opd_traits(typical.dtype);
    return type->bits > (type->kind == OPD_KIND_FLOAT ? 32 : 8) &&
           opd_element_count(&typical) > FEW;
}

/* For a node that opdock supports. */
static const char *why_host_is_better(const opd_onnx_node *node, size_t input_count)
{
    if (strncmp(node->type, "Random", 6) == 0)
        return "its numbers are to follow the host's seed";
    if (is_among(node->type, "GroupQueryAttention TensorScatter"))
        return "the host may update its cache in place";
    if (is_among(node->type, "Det Unique"))
        return "opdock has no kernel as fast for it";
    return is_unrolled(node, input_count) ? "opdock has no kernel for such a recurrent layer"
                                          : NULL;
}

static const char *what_is_lacking(struct job *job)
{
    const size_t bytes = strlen(opd_last_error()) + 1;
    return memcpy(NEW(job, char, bytes), opd_last_error(), bytes);
}

/* Lists what is known of the tensors. False if the type of one is not. */
static bool learn(struct job *job, struct values values, const opd_onnx_value ***next)
{
    bool has_types = true;
    opd_onnx_value *known = NEW(job, opd_onnx_value, values.count);
    for (size_t i = 0; i < values.count; i++)
        if (values.at[i]) {
            known[i] = describe_value(job, values.at[i]);
            has_types &= known[i].type != 0;
            *(*next)++ = &known[i];
        }
    return has_types;
}

/* opdock has integers of 2 and 4 bits only as weights. */
static bool computes_with_packed(struct job *job, struct values inputs)
{
    bool does = false;
    for (size_t i = 0; i < inputs.count; i++)
        does |= inputs.at[i] && !is_constant(job, inputs.at[i]) &&
                !dtype_for(describe_value(job, inputs.at[i]).type);
    return does;
}

static struct verdict judge_alone(struct job *job, struct provider *p, const host_node *given,
                                  int64_t opset)
{
    const char *owner = NULL;
    must(job, ort.Node_GetEpName(given, &owner));
    if (owner && *owner)
        return (struct verdict){.objection = "a provider has it already"};
    const opd_onnx_node node = describe_node(job, given, opset);
    const struct values inputs = inputs_of(job, given), outputs = outputs_of(job, given);
    const opd_onnx_value **known = NEW(job, const opd_onnx_value *, inputs.count + outputs.count),
                         **next = known;
    bool has_types = learn(job, inputs, &next);
    has_types &= learn(job, outputs, &next);
    if (opd_onnx_supports(p->context, &node, known) != OPD_OK)
        return (struct verdict){.objection = what_is_lacking(job)};
    if (!has_types)
        return (struct verdict){.objection = "the type of one of its tensors is unknown"};
    if (computes_with_packed(job, inputs))
        return (struct verdict){.objection = "opdock has the type of an input only for weights"};
    if (inputs.count && may_be_slow(known[0]) && runs_on_reference(job, p, given, opset))
        return (struct verdict){.objection = "opdock has only its reference kernel for it"};
    return (struct verdict){why_host_is_better(&node, inputs.count), is_product(&node)};
}

struct verdict judge(struct job *job, struct provider *p, const host_node *node, int64_t opset)
{
    struct verdict verdict = judge_alone(job, p, node, opset);
    const struct bodies bodies = bodies_of(job, node);
    for (size_t b = 0; b < bodies.count && !verdict.objection; b++) {
        const struct nodes nodes = nodes_of(job, bodies.at[b]);
        for (size_t i = 0; i < nodes.count && !verdict.objection; i++) {
            const struct verdict inner = judge(job, p, nodes.at[i], opset);
            verdict.objection = inner.objection ? "a node in its body is left" : NULL;
            verdict.products += inner.products;
        }
    }
    return verdict;
}
