#include "runtime.h"

struct runtime *runtime_retain(struct runtime *runtime)
{
    atomic_fetch_add_explicit(&runtime->references, 1, memory_order_relaxed);
    return runtime;
}

void runtime_release(struct runtime *runtime)
{
    if (--runtime->references > 0)
        return;
    scratch_trim(&runtime->scratch, 0);
    registry_stop(&runtime->registry);
    arena_release(&runtime->arena);
}
