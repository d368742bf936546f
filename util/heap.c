#include "heap.h"

#include <stdlib.h>
#include <sys/mman.h>

/* Huge pages are several times quicker to touch for the first time, and spare the TLB. */
static void *allocate_by_default(size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20 };
    void *memory = NULL;
    if (posix_memalign(&memory, bytes < HUGE_PAGE ? ALIGNMENT : HUGE_PAGE, bytes) != 0)
        return NULL;
    if (bytes >= HUGE_PAGE)
        madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void *heap_allocate(const opd_options *heap, size_t bytes)
{
    void *memory = NULL;
    if (bytes <= PTRDIFF_MAX - ALIGNMENT) {
        const size_t rounded = align_up(bytes ? bytes : 1);
        memory =
            heap->allocate ? heap->allocate(heap->user, rounded) : allocate_by_default(rounded);
    }
    if (!memory)
        opd_fail(OPD_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", bytes);
    return memory;
}

void heap_release(const opd_options *heap, void *memory)
{
    if (!heap->release)
        free(memory);
    else if (memory)
        heap->release(heap->user, memory);
}
