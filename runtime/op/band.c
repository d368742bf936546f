/* A plan for some rows of another's output: that one reshaped, with the band's own padding. */
#include "../../core/value.h"
#include "../plan/describe/rows.h"
#include "../plan/planner.h"
#include "infer.h"

#include <inttypes.h>
#include <string.h>

/* The same memory with fewer rows. One image that was channels-last is still so. */
static void cut(opd_desc *desc, int64_t rows)
{
    desc->dims[desc->rank - 2] = rows;
    const opd_desc compact = opd_on_host(desc, desc->layout == OPD_NHWC ? OPD_NHWC : OPD_ROW_MAJOR);
    opd_desc view = *desc;
    view.layout = OPD_STRIDED;
    opd_set_layout(desc, opd_same_storage(&view, &compact) ? compact.layout : OPD_STRIDED);
}

/* Sets the attribute of that name, if the operator has one, to four numbers or with NULL to its
 * preset. */
static opd_status amend(struct problem *problem, struct arena *arena, const char *name,
                        const int64_t *four)
{
    const struct op_type *type = problem->type;
    int index = 0;
    while (index < type->attrs.count &&
           strcmp(((const opd_attr *)type->attrs.items[index])->name, name) != 0)
        index++;
    if (index == type->attrs.count)
        return OPD_OK;
    const opd_value **attrs =
        arena_copy(arena, problem->attrs, (type->attrs.count + 1) * sizeof(void *));
    if (!attrs)
        return OPD_OUT_OF_MEMORY;
    problem->attrs = attrs;
    attrs[index] = type->presets.items[index];
    return four ? value_parse(arena, type->attrs.items[index],
                              label("%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, four[0],
                                    four[1], four[2], four[3])
                                  .text,
                              &attrs[index])
                : OPD_OK;
}

static int64_t within(int64_t value, int64_t most)
{
    return value < 0 ? 0 : value > most ? most : value;
}

static opd_status pose(opd_plan *band, const opd_plan *whole, int64_t first, int64_t count,
                       struct binding *given)
{
    const opd_rows *rows = whole->info.rows;
    struct problem like = whole->problem;
    like.given = band->origin->problem.given;
    const int64_t top = opd_first_row_read(rows, first),
                  bottom = opd_end_of_rows_read(rows, first + count);
    const opd_desc *input = &whole->ports[0].desc;
    const int64_t height = rows->inputs & 1 ? input->dims[input->rank - 2] : 0;
    for (int i = 0; i < tensor_count(&like); i++) {
        given[i] = like.given[i];
        if (!given[i].desc.size || given[i].weights)
            continue;
        given[i].desc = whole->ports[i].desc;
        if (i >= like.input_count || rows->inputs >> i & 1)
            cut(&given[i].desc, i ? count : within(bottom, height) - within(top, height));
    }
    if (rows->span > 1 || rows->paddings[0] || rows->paddings[1]) {
        const int64_t paddings[] = {within(-top, rows->paddings[0]),
                                    within(bottom - height, rows->paddings[1]), rows->paddings[2],
                                    rows->paddings[3]};
        TRY(amend(&like, &band->arena, "paddings", paddings));
        TRY(amend(&like, &band->arena, "auto_pad", NULL));
    }
    TRY(amend(&like, &band->arena, "sizes", given[like.input_count].desc.dims));
    band->favorite =
        arena_text(&band->arena, label("%s:%s", whole->info.backend, whole->info.kernel).text);
    TRY(problem_like(&band->problem, &like, given, whole->runtime->registry.host, &band->arena));
    return plan_solve(band);
}

opd_status opd_plan_band(const opd_plan *whole, int64_t first, int64_t count, opd_plan **band)
{
    if (band)
        *band = NULL;
    if (!whole || !band || !whole->info.rows)
        return invalid("opd_plan_band: whole or band is NULL, or the plan has no rows to cut");
    const int64_t height = whole->ports[whole->problem.input_count].desc.dims[2],
                  together = whole->info.rows->outputs;
    if (first < 0 || count < 1 || count > height - first || first % together || count % together)
        return invalid("opd_plan_band: %" PRId64 " rows from %" PRId64 " on are no band of %" PRId64
                       ", which go %" PRId64 " at a time",
                       count, first, height, together);
    opd_plan *made = plan_new(whole->runtime, whole->origin ? whole->origin : whole);
    if (!made)
        return OPD_OUT_OF_MEMORY;
    struct binding given[tensor_count(&whole->problem)];
    opd_status status = pose(made, whole, first, count, given);
    if (status == OPD_INVALID_ARGUMENT ||
        (status == OPD_OK &&
         (!only_instance(made) || strcmp(made->info.kernel, whole->info.kernel) != 0 ||
          strcmp(made->info.backend, whole->info.backend) != 0)))
        status = fail(OPD_DECLINED, "%s:%s does not take that band as it lies", whole->info.backend,
                      whole->info.kernel);
    if (status == OPD_OK)
        *band = made;
    else
        opd_plan_destroy(made);
    return status;
}
