/* The part of ONNX Runtime's C interface that the provider uses, so that building needs none of its
 * headers. That interface only grows. tests/provider/abi.c holds all this to the real ones. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HOST_VERSION = 24 }; /* ONNX Runtime 1.24 */

/* The host's objects, which are opaque. */
typedef struct OrtEpDevice host_offer;
typedef struct OrtEpGraphSupportInfo host_claims;
typedef struct OrtGraph host_graph;
typedef struct OrtHardwareDevice host_device;
typedef struct OrtKernelContext host_call;
typedef struct OrtKeyValuePairs host_pairs;
typedef struct OrtLogger host_logger;
typedef struct OrtNode host_node;
typedef struct OrtOpAttr host_attr;
typedef struct OrtSessionOptions host_options;
typedef struct OrtStatus *host_status; /* NULL for success. */
typedef struct OrtTensorTypeAndShapeInfo host_shape;
typedef struct OrtTypeInfo host_type;
typedef struct OrtValue host_tensor;
typedef struct OrtValueInfo host_value;

/* The values of its enumerations, which are passed as unsigned. */
enum { HOST_FAILURE = 1, HOST_INVALID_ARGUMENT = 2, HOST_PROVIDER_FAILURE = 11 };
enum { HOST_INFO = 1, HOST_WARNING = 2 };
enum { HOST_CPU = 0 };
enum {
    HOST_INT = 1,
    HOST_INTS,
    HOST_FLOAT,
    HOST_FLOATS,
    HOST_STRING,
    HOST_STRINGS,
    HOST_GRAPH,
    HOST_TENSOR
};

/* ---- What the host fills in ---- */

struct host_base {
    const void *(*GetApi)(uint32_t version);
    const char *(*GetVersionString)(void);
};

/* X(its number in the table OrtApi, result, name, parameters...) */
/* clang-format off */
#define HOST_FUNCTIONS(X) \
    X(0, host_status, CreateStatus, unsigned, const char *) \
    X(55, host_status, CastTypeInfoToTensorInfo, const host_type *, const host_shape **) \
    X(60, host_status, GetTensorElementType, const host_shape *, unsigned *) \
    X(61, host_status, GetDimensionsCount, const host_shape *, size_t *) \
    X(62, host_status, GetDimensions, const host_shape *, int64_t *, size_t) \
    X(63, host_status, GetSymbolicDimensions, const host_shape *, const char **, size_t) \
    X(51, host_status, GetTensorMutableData, host_tensor *, void **) \
    X(90, host_status, KernelContext_GetInput, const host_call *, size_t, const host_tensor **) \
    X(91, host_status, KernelContext_GetOutput, host_call *, size_t, const int64_t *, size_t, host_tensor **) \
    X(93, void, ReleaseStatus, host_status) \
    X(96, void, ReleaseValue, host_tensor *) \
    X(247, host_status, Logger_LogMessage, const host_logger *, unsigned, const char *, const char *, int, const char *) \
    X(272, host_status, ReadOpAttr, const host_attr *, unsigned, void *, size_t, size_t *) \
    X(274, host_status, KernelContext_ParallelFor, const host_call *, void (*)(void *, size_t), size_t, size_t, void *) \
    X(289, host_status, GetValueInfoName, const host_value *, const char **) \
    X(290, host_status, GetValueInfoTypeInfo, const host_value *, const host_type **) \
    X(298, void, GetKeyValuePairs, const host_pairs *, const char *const **, const char *const **, size_t *) \
    X(300, void, ReleaseKeyValuePairs, host_pairs *) \
    X(307, unsigned, HardwareDevice_Type, const host_device *) \
    X(317, const struct OrtEpApi *, GetEpApi, void) \
    X(318, host_status, GetTensorSizeInBytes, const host_tensor *, size_t *) \
    X(326, host_status, ValueInfo_GetInitializerValue, const host_value *, const host_tensor **) \
    X(331, host_status, ValueInfo_IsConstantInitializer, const host_value *, bool *) \
    X(332, host_status, ValueInfo_IsFromOuterScope, const host_value *, bool *) \
    X(336, host_status, Graph_GetNumOperatorSets, const host_graph *, size_t *) \
    X(337, host_status, Graph_GetOperatorSets, const host_graph *, const char **, int64_t *, size_t) \
    X(338, host_status, Graph_GetNumInputs, const host_graph *, size_t *) \
    X(339, host_status, Graph_GetInputs, const host_graph *, const host_value **, size_t) \
    X(340, host_status, Graph_GetNumOutputs, const host_graph *, size_t *) \
    X(341, host_status, Graph_GetOutputs, const host_graph *, const host_value **, size_t) \
    X(344, host_status, Graph_GetNumNodes, const host_graph *, size_t *) \
    X(345, host_status, Graph_GetNodes, const host_graph *, const host_node **, size_t) \
    X(346, host_status, Graph_GetParentNode, const host_graph *, const host_node **) \
    X(349, host_status, Node_GetName, const host_node *, const char **) \
    X(350, host_status, Node_GetOperatorType, const host_node *, const char **) \
    X(351, host_status, Node_GetDomain, const host_node *, const char **) \
    X(353, host_status, Node_GetNumInputs, const host_node *, size_t *) \
    X(354, host_status, Node_GetInputs, const host_node *, const host_value **, size_t) \
    X(355, host_status, Node_GetNumOutputs, const host_node *, size_t *) \
    X(356, host_status, Node_GetOutputs, const host_node *, const host_value **, size_t) \
    X(357, host_status, Node_GetNumImplicitInputs, const host_node *, size_t *) \
    X(358, host_status, Node_GetImplicitInputs, const host_node *, const host_value **, size_t) \
    X(359, host_status, Node_GetNumAttributes, const host_node *, size_t *) \
    X(360, host_status, Node_GetAttributes, const host_node *, const host_attr **, size_t) \
    X(362, host_status, OpAttr_GetTensorAttributeAsOrtValue, const host_attr *, host_tensor **) \
    X(363, host_status, OpAttr_GetType, const host_attr *, unsigned *) \
    X(364, host_status, OpAttr_GetName, const host_attr *, const char **) \
    X(365, host_status, Node_GetNumSubgraphs, const host_node *, size_t *) \
    X(366, host_status, Node_GetSubgraphs, const host_node *, const host_graph **, size_t, const char **) \
    X(368, host_status, Node_GetEpName, const host_node *, const char **) \
    X(378, host_status, GetTensorData, const host_tensor *, const void **) \
    X(379, host_status, GetSessionOptionsConfigEntries, const host_options *, host_pairs **) \
    X(390, bool, TensorTypeAndShape_HasShape, const host_shape *) \
    X(414, host_status, GetTensorElementTypeAndShapeDataReference, const host_tensor *, unsigned *, const int64_t **, size_t *)
/* clang-format on */

struct host_factory;
struct host_fusion {
    uint32_t ort_version_supported;
    bool drop_constant_initializers;
};

/* The start of OrtEpApi. */
struct host_services {
    host_status (*CreateEpDevice)(struct host_factory *, const host_device *,
                                  const host_pairs *metadata, const host_pairs *options,
                                  host_offer **);
    void (*ReleaseEpDevice)(host_offer *);
    host_status (*EpGraphSupportInfo_AddNodesToFuse)(host_claims *, const host_node *const *,
                                                     size_t, const struct host_fusion *);
};

/* ---- What the provider fills in. Each of the `optional` functions is NULL. ---- */

/* OrtNodeComputeInfo: one fused part of a graph. */
struct host_kernel {
    uint32_t ort_version_supported;
    host_status (*CreateState)(struct host_kernel *, void *compute_context, void **state);
    host_status (*Compute)(struct host_kernel *, void *state, host_call *);
    void (*ReleaseState)(struct host_kernel *, void *state);
};

/* OrtEp: the provider in one session. */
struct host_provider {
    uint32_t ort_version_supported;
    const char *(*GetName)(const struct host_provider *);
    host_status (*GetCapability)(struct host_provider *, const host_graph *, host_claims *);
    host_status (*Compile)(struct host_provider *, const host_graph **, const host_node **fused,
                           size_t count, struct host_kernel **, host_node **context_nodes);
    void (*ReleaseNodeComputeInfos)(struct host_provider *, struct host_kernel **, size_t count);
    void (*optional[10])(void);
};

/* OrtEpFactory */
struct host_factory {
    uint32_t ort_version_supported;
    const char *(*GetName)(const struct host_factory *);
    const char *(*GetVendor)(const struct host_factory *);
    host_status (*GetSupportedDevices)(struct host_factory *, const host_device *const *,
                                       size_t count, host_offer **, size_t room, size_t *offered);
    host_status (*CreateEp)(struct host_factory *, const host_device *const *,
                            const host_pairs *const *metadata, size_t count, const host_options *,
                            const host_logger *, struct host_provider **);
    void (*ReleaseEp)(struct host_factory *, struct host_provider *);
    uint32_t (*GetVendorId)(const struct host_factory *);
    const char *(*GetVersion)(const struct host_factory *);
    void (*optional_before[3])(void);
    host_status (*CreateDataTransfer)(struct host_factory *, void **);
    bool (*IsStreamAware)(const struct host_factory *);
    void (*optional[5])(void);
};
