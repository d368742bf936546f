/* What the library exports, and the making of a provider from a session's options. */
#include "provider.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME "OpdockExecutionProvider"
/* The host puts a provider's options among the session's settings, behind this. */
#define PREFIX "ep.opdockexecutionprovider."

/* ---- Options ---- */

struct settings {
    opd_options context;
    const char *backends;
};

static void refuse(struct job *job, const char *key, const char *value, const char *rule)
{
    char message[512];
    snprintf(message, sizeof message, "opdock: the option %.100s = '%.100s' %s", key, value, rule);
    must(job, ort.CreateStatus(HOST_INVALID_ARGUMENT, message));
}

static void take_option(struct job *job, struct settings *s, const char *key, const char *value)
{
    enum { MOST_THREADS = 1024 };
    if (strcmp(key, "config_path") == 0) {
        s->context.config_path = value;
    } else if (strcmp(key, "config_text") == 0) {
        s->context.config_text = value;
    } else if (strcmp(key, "backends") == 0) {
        s->context.load = s->backends = value;
    } else if (strcmp(key, "precision") == 0) {
        if (strcmp(value, "f32") != 0 && strcmp(value, "bf16") != 0)
            refuse(job, key, value, "must be f32 or bf16");
        s->context.precision = *value == 'f' ? OPD_F32 : OPD_BF16;
    } else if (strcmp(key, "threads") == 0) {
        char *end = NULL;
        const long threads = strtol(value, &end, 10);
        if (end == value || *end || threads < 0 || threads > MOST_THREADS)
            refuse(job, key, value, "must be a number from 0 to 1024");
        s->context.threads = (int)threads;
    } else {
        refuse(job, key, value,
               "is unknown: there are config_path, config_text, backends, precision and threads");
    }
}

static void release_pairs(void *pairs)
{
    ort.ReleaseKeyValuePairs(pairs);
}

static void read_options(struct job *job, const host_options *options, struct settings *s)
{
    host_pairs *pairs = NULL;
    must(job, ort.GetSessionOptionsConfigEntries(options, &pairs));
    job_own(job, pairs, release_pairs);
    const char *const *keys = NULL, *const *values = NULL;
    size_t count = 0;
    ort.GetKeyValuePairs(pairs, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        if (strncmp(keys[i], PREFIX, strlen(PREFIX)) == 0)
            take_option(job, s, keys[i] + strlen(PREFIX), values[i]);
}

/* ---- Providers ---- */

static const char *provider_name(const struct host_provider *provider)
{
    (void)provider;
    return NAME;
}

static void warn(void *provider, const char *message)
{
    const struct provider *p = provider;
    if (!p->is_trying)
        say(p->logger, HOST_WARNING, "opdock: %s", message);
}

static void release_provider(struct host_factory *factory, struct host_provider *provider)
{
    (void)factory;
    struct provider *p = (struct provider *)provider;
    if (!p)
        return;
    opd_context_destroy(p->context);
    tdestroy(p->inputs, free);
    free(p->backends);
    free(p);
}

struct making {
    const host_options *options;
    const host_logger *logger;
    struct provider *made;
};

static void make_provider(struct job *job, void *arg)
{
    struct making *m = arg;
    struct provider *p = m->made = malloc(sizeof *p);
    if (!p)
        lack_memory(job);
    *p = (struct provider){{HOST_VERSION, provider_name, claim_nodes, compile_parts,
                            .ReleaseNodeComputeInfos = release_parts},
                           .logger = m->logger};
    struct settings s = {.context = {sizeof s.context, .user = p, .warn = warn,
                                     .run_workers = run_on_hosts_threads,
                                     .ignores_omp_num_threads = true}};
    read_options(job, m->options, &s);
    if (s.backends && !(p->backends = strdup(s.backends)))
        lack_memory(job);
    must_be_ok(job, opd_context_create(&s.context, &p->context));
}

static host_status create_provider(struct host_factory *factory, const host_device *const *devices,
                                   const host_pairs *const *metadata, size_t count,
                                   const host_options *options, const host_logger *logger,
                                   struct host_provider **provider)
{
    (void)devices, (void)metadata, (void)count;
    struct making making = {options, logger, NULL};
    host_status failure = do_job(make_provider, &making);
    if (failure)
        release_provider(factory, (struct host_provider *)making.made);
    *provider = failure ? NULL : &making.made->host;
    return failure;
}

/* ---- The factory ---- */

static host_status offer_cpu(struct host_factory *factory, const host_device *const *devices,
                             size_t count, host_offer **offers, size_t room, size_t *offered)
{
    *offered = 0;
    for (size_t i = 0; i < count && room; i++)
        if (ort.HardwareDevice_Type(devices[i]) == HOST_CPU) {
            host_status failure =
                ort.services->CreateEpDevice(factory, devices[i], NULL, NULL, offers);
            *offered = !failure;
            return failure;
        }
    return NULL;
}

#define CONSTANT(type, function, value)                      \
    static type function(const struct host_factory *factory) \
    {                                                        \
        (void)factory;                                       \
        return value;                                        \
    }
CONSTANT(const char *, factory_name, NAME)
CONSTANT(const char *, vendor, "opdock")
CONSTANT(uint32_t, vendor_id, 0)
CONSTANT(const char *, version, OPD_VERSION)
CONSTANT(bool, has_streams, false)

/* The tensors are in the host's own memory, so none is ever moved. */
static host_status no_transfer(struct host_factory *factory, void **transfer)
{
    (void)factory;
    *transfer = NULL;
    return NULL;
}

/* A factory has no state, so one serves every registration. */
static struct host_factory the_factory = {HOST_VERSION,
                                          factory_name,
                                          vendor,
                                          offer_cpu,
                                          create_provider,
                                          release_provider,
                                          vendor_id,
                                          version,
                                          .CreateDataTransfer = no_transfer,
                                          .IsStreamAware = has_streams};

OPD_API host_status CreateEpFactories(const char *name, const struct host_base *base,
                                      const host_logger *logger, struct host_factory **factories,
                                      size_t room, size_t *count)
{
    (void)name, (void)logger;
    host_status failure = meet_host(base);
    *count = !failure && room;
    if (*count)
        *factories = &the_factory;
    return failure;
}

OPD_API host_status ReleaseEpFactory(struct host_factory *factory)
{
    (void)factory;
    return NULL;
}
