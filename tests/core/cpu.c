/* The processor's description, against the kernel's list of flags. */
#include "../../conformance/random.h"
#include "../support/shell.h"

#include <opdock/plugin.h>
#include <unistd.h>

TestSuite(cpu, .init = enter_sandbox, .fini = leave_sandbox);

static unsigned features_in_cpuinfo(void)
{
    static const char *const flags[] = {
        "avx2 fma",    "avx2 f16c",   "avx_vnni",          "avx512f avx512vl avx512bw avx512dq",
        "avx512_vnni", "avx512_bf16", "amx_int8 amx_bf16", "asimd",
        "asimddp"};
    unsigned features = 0;
    for (int bit = 0; bit < COUNT(flags); bit++)
        if (!shell("for f in %s; do grep -qw $f /proc/cpuinfo || exit; done", flags[bit]))
            features |= 1U << bit;
    return features;
}

static long cache(int name)
{
    return sysconf(name) > 0 ? sysconf(name) : 0;
}

Test(cpu, each_level_of_isa_keeps_its_own_features)
{
    static const struct {
        const char *name;
        unsigned allows;
        enum { EITHER, X86, ARM } architecture;
    } levels[] = {{"auto", 0x1ff, EITHER},    {"baseline", 0x80, EITHER},
                  {"avx2", 0x03, X86},        {"avx2_vnni", 0x07, X86},
                  {"avx512", 0x0b, X86},      {"avx512_vnni", 0x1f, X86},
                  {"avx512_bf16", 0x3f, X86}, {"amx", 0x7f, X86},
                  {"neon", 0x80, ARM},        {"neon_dot", 0x180, ARM}};
    const unsigned all = features_in_cpuinfo();
    for (int i = 0; i < COUNT(levels); i++) {
        const bool foreign = levels[i].architecture == (all & OPD_CPU_NEON ? X86 : ARM);
        const unsigned features = foreign ? all : all & levels[i].allows;
        const char *vectors = features & OPD_CPU_AVX512 ? "2 32x64"
                              : features & OPD_CPU_AVX2 ? "1 16x32"
                              : features & OPD_CPU_NEON ? "3 32x16"
                                                        : "0 16x16";
        char text[128];
        snprintf(text, sizeof text, "isa = %s\n[plugins]\nenable = cpu_report", levels[i].name);
        warnings[0] = '\0';
        opd_context *context = open_context(text);
        snprintf(text, sizeof text, "%x %s %ld %ld %ld", features, vectors,
                 cache(_SC_LEVEL1_DCACHE_SIZE), cache(_SC_LEVEL2_CACHE_SIZE),
                 cache(_SC_LEVEL3_CACHE_SIZE));
        cr_assert_str_eq(backend_info(context, "cpu_report")->detail, text);
        cr_assert_eq(strstr(warnings, "another kind of processor") != NULL, foreign);
        opd_context_destroy(context);
    }
}
