/* What a run checks of the caller's memory. */
#include "network.h"

#include <stdlib.h>
#include <string.h>

static bool still_holds(const opd_desc *desc, const char *memory, const char *fixed)
{
    const int64_t width = opd_element_bytes(desc->dtype);
    for (int64_t i = 0, count = opd_element_count(desc); i < count; i++)
        if (memcmp(memory + element_offset(desc, i) * width, fixed + i * width, (size_t)width) != 0)
            return false;
    return true;
}

struct extent extent_of(const opd_port *port, const opd_desc *desc, const void *memory,
                        bool is_output)
{
    uintptr_t low = (uintptr_t)memory;
    for (int i = 0; i < desc->rank && opd_element_count(desc); i++)
        if (desc->strides[i] < 0)
            low += (uintptr_t)(desc->strides[i] * (desc->dims[i] - 1) *
                               opd_element_bytes(desc->dtype));
    return (struct extent){low, memory ? low + desc_bytes(desc) : low, port, is_output};
}

static int by_start(const void *a, const void *b)
{
    const struct extent *x = a, *y = b;
    return x->low != y->low ? (x->low > y->low) - (x->low < y->low) : x->is_output - y->is_output;
}

/* In order of address, an extent can only overlap the input or output that reaches furthest. */
void check_apart(struct extent *extents, size_t count)
{
    const struct extent none = {0}, *furthest[] = {&none, &none}; /* By is_output. */
    qsort(extents, count, sizeof *extents, by_start);
    for (const struct extent *e = extents; e < extents + count; e++) {
        if (e->low == e->high)
            continue;
        const struct extent *other =
            furthest[!e->is_output || furthest[true]->high > furthest[false]->high];
        if (e->low < other->high)
            refuse("the memory of output '%s' overlaps that of '%s'",
                   (e->is_output ? e : other)->port->name, (e->is_output ? other : e)->port->name);
        if (e->high > furthest[e->is_output]->high)
            furthest[e->is_output] = e;
    }
}

void check_ports(const struct run *run)
{
    const opd_port *const *inputs = run->network->info.inputs;
    const opd_port *const *outputs = run->network->info.outputs;
    struct extent *extents = run->workspace->extents;
    size_t count = 0;
    if ((*inputs && !run->inputs) || !run->outputs)
        refuse("opd_network_run: inputs or outputs is NULL");
    for (int i = 0; inputs[i]; i++) {
        const char *fixed = run->network->fixed_values[i];
        if (!fixed && !run->inputs[i] && opd_element_count(inputs[i]->desc))
            refuse("the memory of input '%s' is NULL", inputs[i]->name);
        if (fixed && run->inputs[i] && !still_holds(inputs[i]->desc, run->inputs[i], fixed))
            refuse("input '%s' fixes shapes, and its values have changed: create another network",
                   inputs[i]->name);
        extents[count++] = extent_of(inputs[i], inputs[i]->desc, run->inputs[i], false);
    }
    for (int i = 0; outputs[i]; i++) {
        if (!run->outputs[i] && opd_element_count(outputs[i]->desc))
            refuse("the memory of output '%s' is NULL", outputs[i]->name);
        extents[count++] = extent_of(outputs[i], outputs[i]->desc, run->outputs[i], true);
    }
    check_apart(extents, count);
}
