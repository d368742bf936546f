/* Opens a model in ONNX Runtime with opdock as an execution provider. An application that has ONNX
 * Runtime already adds the three numbered calls, and runs its sessions as before.
 *
 *     cc onnxruntime.c -lonnxruntime && ./a.out /usr/local/lib/libopdock-ort.so model.onnx
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME "OpdockExecutionProvider"

static const OrtApi *ort;

static void check(OrtStatus *status)
{
    if (status) {
        fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
        exit(1);
    }
}

static void use_opdock(OrtEnv *env, OrtSessionOptions *options, const char *library)
{
    const OrtEpDevice *const *devices = NULL;
    size_t count = 0;
    check(ort->RegisterExecutionProviderLibrary(env, NAME, library)); /* 1 */
    check(ort->GetEpDevices(env, &devices, &count));                  /* 2 */
    for (size_t i = 0; i < count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), NAME) == 0)
            check(ort->SessionOptionsAppendExecutionProvider_V2(/* 3 */
                                                                options, env, &devices[i], 1, NULL,
                                                                NULL, 0));
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s libopdock-ort.so MODEL.onnx\n", argv[0]);
        return 2;
    }
    OrtEnv *env = NULL;
    OrtSessionOptions *options = NULL;
    OrtSession *session = NULL;
    ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    /* At this level, the log says which nodes opdock has taken. */
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_INFO, "example", &env));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_INFO));
    use_opdock(env, options, argv[1]);
    check(ort->CreateSession(env, argv[2], options, &session));
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    ort->ReleaseEnv(env);
    return 0;
}
