/* Compiles only if provider/abi.h agrees with ONNX Runtime's own header. */
#include "../../provider/abi.h"

#include <onnxruntime_c_api.h>

#define CHECK(condition) _Static_assert(condition, #condition)
#define SAME_PLACE(ours, theirs, member) \
    CHECK(offsetof(struct ours, member) == offsetof(theirs, member))
/* C counts an enumeration with no negative value as compatible with unsigned. */
#define FUNCTION(number, result, name, ...)                     \
    CHECK(offsetof(OrtApi, name) == (number) * sizeof(void *)); \
    CHECK(__builtin_types_compatible_p(__typeof__(((OrtApi *)0)->name), result (*)(__VA_ARGS__)));
HOST_FUNCTIONS(FUNCTION)

#define SAME(ours, theirs) CHECK((int)(ours) == (int)(theirs))
SAME(HOST_FAILURE, ORT_FAIL);
SAME(HOST_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT);
SAME(HOST_PROVIDER_FAILURE, ORT_EP_FAIL);
SAME(HOST_INFO, ORT_LOGGING_LEVEL_INFO);
SAME(HOST_WARNING, ORT_LOGGING_LEVEL_WARNING);
SAME(HOST_CPU, OrtHardwareDeviceType_CPU);
SAME(HOST_INT, ORT_OP_ATTR_INT);
SAME(HOST_INTS, ORT_OP_ATTR_INTS);
SAME(HOST_FLOAT, ORT_OP_ATTR_FLOAT);
SAME(HOST_FLOATS, ORT_OP_ATTR_FLOATS);
SAME(HOST_STRING, ORT_OP_ATTR_STRING);
SAME(HOST_STRINGS, ORT_OP_ATTR_STRINGS);
SAME(HOST_GRAPH, ORT_OP_ATTR_GRAPH);
SAME(HOST_TENSOR, ORT_OP_ATTR_TENSOR);

SAME_PLACE(host_base, OrtApiBase, GetApi);
SAME_PLACE(host_base, OrtApiBase, GetVersionString);
SAME_PLACE(host_fusion, OrtNodeFusionOptions, drop_constant_initializers);
SAME_PLACE(host_services, OrtEpApi, CreateEpDevice);
SAME_PLACE(host_services, OrtEpApi, EpGraphSupportInfo_AddNodesToFuse);
SAME_PLACE(host_kernel, OrtNodeComputeInfo, CreateState);
SAME_PLACE(host_kernel, OrtNodeComputeInfo, Compute);
SAME_PLACE(host_kernel, OrtNodeComputeInfo, ReleaseState);
SAME_PLACE(host_provider, OrtEp, GetName);
SAME_PLACE(host_provider, OrtEp, GetCapability);
SAME_PLACE(host_provider, OrtEp, Compile);
SAME_PLACE(host_provider, OrtEp, ReleaseNodeComputeInfos);
SAME_PLACE(host_factory, OrtEpFactory, GetName);
SAME_PLACE(host_factory, OrtEpFactory, GetVendor);
SAME_PLACE(host_factory, OrtEpFactory, GetSupportedDevices);
SAME_PLACE(host_factory, OrtEpFactory, CreateEp);
SAME_PLACE(host_factory, OrtEpFactory, ReleaseEp);
SAME_PLACE(host_factory, OrtEpFactory, GetVendorId);
SAME_PLACE(host_factory, OrtEpFactory, GetVersion);
SAME_PLACE(host_factory, OrtEpFactory, CreateDataTransfer);
SAME_PLACE(host_factory, OrtEpFactory, IsStreamAware);

/* The host reads every member that the version which we name has. */
CHECK(HOST_VERSION == ORT_API_VERSION);
CHECK(sizeof(struct host_fusion) == sizeof(OrtNodeFusionOptions));
CHECK(sizeof(struct host_kernel) == sizeof(OrtNodeComputeInfo));
CHECK(sizeof(struct host_provider) == sizeof(OrtEp));
CHECK(sizeof(struct host_factory) == sizeof(OrtEpFactory));
