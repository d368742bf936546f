#include "cpu.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

enum {
    AVX2 = OPD_CPU_AVX2 | OPD_CPU_F16C,
    AVX512 = AVX2 | OPD_CPU_AVX512,
    VNNI = AVX512 | OPD_CPU_AVX_VNNI | OPD_CPU_AVX512_VNNI,
    BF16 = VNNI | OPD_CPU_AVX512_BF16,
    X86 = BF16 | OPD_CPU_AMX,
    NEON_DOT = OPD_CPU_NEON | OPD_CPU_NEON_DOT,
    ARM = NEON_DOT | OPD_CPU_NEON_I8MM | OPD_CPU_NEON_BF16
};

/* The ini file's `isa`: each level, and the features that it allows. NEON is Arm's baseline. */
/* clang-format off */
#define EACH_LEVEL(X)                       \
    X("auto", X86 | ARM)                    \
    X("baseline", OPD_CPU_NEON)             \
    X("avx2", AVX2)                         \
    X("avx2_vnni", AVX2 | OPD_CPU_AVX_VNNI) \
    X("avx512", AVX512)                     \
    X("avx512_vnni", VNNI)                  \
    X("avx512_bf16", BF16)                  \
    X("amx", X86)                           \
    X("neon", OPD_CPU_NEON)                 \
    X("neon_dot", NEON_DOT)
/* clang-format on */
#define NAME(name, features) name,
#define FEATURES(name, features) features,
const char *const cpu_levels[] = {EACH_LEVEL(NAME) NULL};
static const uint64_t allowed[] = {EACH_LEVEL(FEATURES)};
enum { FIRST_OF_ONE_ARCHITECTURE = 2 };

#if defined(__x86_64__)
static const uint64_t architecture = X86;

/* The registers that CPUID fills, and XGETBV's, which says what state the system saves. */
enum { LEAF1_ECX, LEAF7_EBX, LEAF7_ECX, LEAF7_EDX, LEAF7_1_EAX, SAVED, REGISTERS };

/* A feature needs the earlier features in `after`, and all these bits. Those that some compilers'
 * cpuid.h lacks are numbered as in Intel's manual. */
static const struct {
    uint64_t feature, after;
    unsigned bits[REGISTERS];
} rows[] = {
    {OPD_CPU_AVX2, 0, {[LEAF1_ECX] = bit_AVX | bit_FMA, [LEAF7_EBX] = bit_AVX2, [SAVED] = 3 << 1}},
    {OPD_CPU_F16C, OPD_CPU_AVX2, {[LEAF1_ECX] = bit_F16C}},
    {OPD_CPU_AVX_VNNI, OPD_CPU_AVX2, {[LEAF7_1_EAX] = 1 << 4}},
    {OPD_CPU_AVX512,
     OPD_CPU_AVX2,
     {[LEAF7_EBX] = bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ, [SAVED] = 7 << 5}},
    {OPD_CPU_AVX512_VNNI, OPD_CPU_AVX512, {[LEAF7_ECX] = bit_AVX512VNNI}},
    {OPD_CPU_AVX512_BF16, OPD_CPU_AVX512, {[LEAF7_1_EAX] = 1 << 5}},
    {OPD_CPU_AMX, OPD_CPU_AVX512, {[LEAF7_EDX] = 1 << 22 | 1 << 24 | 1 << 25, [SAVED] = 3 << 17}}};

/* It asks CPUID itself, since GCC's __builtin_cpu_supports denies every feature to a maker that it
 * does not know, such as Hygon or Zhaoxin. */
static uint64_t read_features(void)
{
    unsigned r[REGISTERS] = {0}, last_subleaf = 0, unused = 0;
    __get_cpuid(1, &unused, &unused, &r[LEAF1_ECX], &unused);
    __get_cpuid_count(7, 0, &last_subleaf, &r[LEAF7_EBX], &r[LEAF7_ECX], &r[LEAF7_EDX]);
    if (last_subleaf >= 1)
        __get_cpuid_count(7, 1, &r[LEAF7_1_EAX], &unused, &unused, &unused);
    if (r[LEAF1_ECX] & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(r[SAVED]), "=d"(unused) : "c"(0));

    uint64_t features = 0;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        uint64_t lacking = rows[i].after & ~features;
        for (int j = 0; j < REGISTERS; j++)
            lacking |= rows[i].bits[j] & ~r[j];
        features |= lacking ? 0 : rows[i].feature;
    }
    return features;
}
#elif defined(__aarch64__)
static const uint64_t architecture = ARM;

static uint64_t read_features(void)
{
    enum { I8MM = 1 << 13, BF16_PRODUCTS = 1 << 14 }; /* Older headers lack these bits. */
    const unsigned long newer = getauxval(AT_HWCAP2);
    return OPD_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? OPD_CPU_NEON_DOT : 0) |
           (newer & I8MM ? OPD_CPU_NEON_I8MM : 0) | (newer & BF16_PRODUCTS ? OPD_CPU_NEON_BF16 : 0);
}
#else
static const uint64_t architecture = 0;

static uint64_t read_features(void)
{
    return 0;
}
#endif

static size_t cache_bytes(int name)
{
    const long bytes = sysconf(name);
    return bytes > 0 ? (size_t)bytes : 0;
}

bool cpu_describe(opd_cpu *cpu, int level)
{
    const bool applies = level < FIRST_OF_ONE_ARCHITECTURE || allowed[level] & architecture;
    const uint64_t features = read_features() & (applies ? allowed[level] : architecture);
    *cpu = (opd_cpu){.size = sizeof *cpu,
                     .features = features,
                     .vector_bytes = features & OPD_CPU_AVX512 ? 64
                                     : features & OPD_CPU_AVX2 ? 32
                                                               : 16,
                     .vector_registers = features & (OPD_CPU_AVX512 | OPD_CPU_NEON) ? 32 : 16,
                     .l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE),
                     .l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE),
                     .l3_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE)};
    return applies;
}

opd_isa cpu_isa(const opd_cpu *cpu)
{
    return cpu->features & OPD_CPU_AVX512 ? OPD_ISA_AVX512
           : cpu->features & OPD_CPU_AVX2 ? OPD_ISA_AVX2
           : cpu->features & OPD_CPU_NEON ? OPD_ISA_NEON
                                          : OPD_ISA_BASELINE;
}

/* A virtual machine's model name can be vague, and Arm's kernels give none. */
struct label cpu_name(void)
{
    static const char *const keys[] = {"model name", "cpu family", "model", "CPU implementer",
                                       "CPU part"};
    struct label words = {""};
    FILE *file = fopen("/proc/cpuinfo", "re");
    char line[256];
    while (file && fgets(line, sizeof line, file) && line[0] != '\n') {
        line[strcspn(line, "\n")] = '\0';
        const char *value = strstr(line, ": ");
        line[strcspn(line, "\t")] = '\0';
        for (size_t i = 0; value && i < sizeof keys / sizeof *keys; i++)
            if (strcmp(line, keys[i]) == 0)
                label_list_add(&words, i ? label("%s %s", line, value + 2).text : value + 2);
    }
    if (file)
        fclose(file);
    return *words.text ? words : label("unknown processor");
}
