#include "matrix_units.h"

#include "../../common/simd/bf16.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_tiles;

/* Linux refuses if a thread's signal stack is too small for the tiles. It is asked only once, so
 * that all the plans of a process agree on how weights are packed. */
static void ask_for_tiles(void)
{
#if defined(__x86_64__)
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    has_tiles = syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#endif
}

static bool is_refused(const opd_backend *backend)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return CPU_HAS(backend, OPD_CPU_AMX) && (pthread_once(&once, ask_for_tiles) || !has_tiles);
}

const struct dot_kernels *int8_matrices_of(const opd_backend *backend)
{
    return is_refused(backend) ? NULL
                               : ISA_PICK_FROM(BYTE_MATRIX_BUILDS, int8_matrices, backend, NULL);
}

struct float_matrices float_matrices_of(const opd_backend *backend)
{
    static const struct float_matrices none;
    return is_refused(backend) || !can_store_bf16(backend)
               ? none
               : *ISA_PICK_FROM(BF16_MATRIX_BUILDS, float_matrices, backend, &none);
}
