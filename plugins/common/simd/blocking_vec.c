#include "blocking.h"

#include "vec.h"

enum { KB = 1 << 10, MB = 1 << 20 };
/* Other cores use the last level too, and a virtual machine reports all of its host's. So this is
 * the most that is counted on: half of what eight Zen cores share. */
enum { L3_BYTES = 16 * MB };

/* A size far from the usual one is that of a shared cache, or a hypervisor's invention. */
static int64_t cache_size(size_t reported, int64_t usual)
{
    return reported ? clamp64((int64_t)reported, usual / 2, usual * 2) : usual;
}

static struct blocking for_cpu(const opd_cpu *cpu)
{
    const int64_t l1 = cache_size(cpu->l1_bytes, (int64_t)L1_KB * KB),
                  l2 = cache_size(cpu->l2_bytes, (int64_t)L2_KB * KB);
    return (struct blocking){.lanes = LANES,
                             .tile_rows = TILE_ROWS,
                             .tile_vectors = TILE_VECTORS,
                             .widest_tile = WIDEST_TILE,
                             .passes = VEC_PASSES,
                             .l2 = l2,
                             .l3 = min64(cache_size(cpu->l3_bytes, L3_BYTES), L3_BYTES),
                             .strip = l1 / 8 * STRIP_EIGHTHS,
                             .weights = l2 / 8 * WEIGHTS_EIGHTHS,
                             .block = l2 / 8 * BLOCK_EIGHTHS,
                             .input = l2 / 8 * INPUT_EIGHTHS};
}

const struct blocking_table ISA_SYMBOL(blocking_table) = {for_cpu};
