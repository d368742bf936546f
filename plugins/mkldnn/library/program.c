#include "program.h"

#include <stdio.h>
#include <string.h>

static size_t aligned(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, 64);
}

static size_t bytes_of(const struct stage *stage, int argument)
{
    return aligned(dnnl_memory_desc_get_size(layout_of(stage->desc, argument)));
}

void *program_begin(opd_setup *setup, size_t bytes)
{
    struct program *program = setup->data = setup->host->plan_allocate(setup, bytes);
    if (program)
        program->setup = setup;
    return program;
}

struct address program_reserve(struct program *program, size_t bytes)
{
    const struct address address = AT(SCRATCH, program->setup->scratch_bytes);
    program->setup->scratch_bytes += aligned(bytes);
    return address;
}

static bool make_stage(struct program *program, dnnl_primitive_desc_t desc, struct stage *stage)
{
    if (!desc && program->status == OPD_OK)
        program->status = program->setup->host->fail(
            OPD_DECLINED, "oneDNN has no implementation for a part of it");
    if (program->status == OPD_OK)
        program->status = make_primitive(program->setup, desc, &stage->primitive);
    if (program->status == OPD_OK)
        dnnl_primitive_get_primitive_desc(stage->primitive, &stage->desc);
    dnnl_primitive_desc_destroy(desc);
    return program->status == OPD_OK;
}

struct stage *program_add(struct program *program, dnnl_primitive_desc_t desc,
                          const struct argument *arguments)
{
    struct stage *stage = &program->stages[program->stage_count++];
    if (!make_stage(program, desc, stage))
        return stage;
    stage->first = program->argument_count;
    for (; arguments->id; arguments++)
        if (arguments->address.base != NOWHERE)
            program->arguments[program->argument_count++] = *arguments;
    const size_t scratchpad = bytes_of(stage, DNNL_ARG_SCRATCHPAD);
    if (scratchpad)
        program->arguments[program->argument_count++] =
            (struct argument){DNNL_ARG_SCRATCHPAD, .address = program_reserve(program, scratchpad)};
    stage->count = program->argument_count - stage->first;
    return stage;
}

void program_add_copy(struct program *program, struct shape from_shape, struct address from,
                      struct shape to_shape, struct address to)
{
    const struct request copy = {REORDER, .src = from_shape, .dst = to_shape};
    program_add(program, describe(program->setup, &copy),
                ARGUMENTS({DNNL_ARG_FROM, .address = from}, {DNNL_ARG_TO, .address = to}))
        ->is_copy = true;
}

opd_status program_finish(struct program *program, const struct stage *main)
{
    opd_setup *setup = program->setup;
    if (program->status != OPD_OK)
        program_destroy(setup);
    else if (main && !setup->detail[0])
        snprintf(setup->detail, sizeof setup->detail, "%s", implementation_of(main->desc));
    return program->status;
}

void program_destroy(const opd_setup *setup)
{
    const struct program *program = setup->data;
    for (int i = 0; i < program->stage_count; i++)
        dnnl_primitive_destroy(program->stages[i].primitive);
    dnnl_primitive_destroy(program->packing.primitive);
}

/* A packer has no scratch, so the reorder's follows its output. */
size_t program_add_packing(struct program *program, struct shape from, layout to)
{
    const struct request request = {REORDER, .src = from, .dst = {.known = to}};
    if (!make_stage(program, describe(program->setup, &request), &program->packing))
        return 0;
    return bytes_of(&program->packing, DNNL_ARG_TO) +
           bytes_of(&program->packing, DNNL_ARG_SCRATCHPAD);
}

opd_status program_pack(const opd_call *call, const void *from, void *to)
{
    const struct stage *stage = &((const struct program *)call->data)->packing;
    dnnl_exec_arg_t arguments[] = {
        {DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, NULL}, {DNNL_ARG_SCRATCHPAD, NULL}};
    void *memory[] = {(void *)from, to, (char *)to + bytes_of(stage, DNNL_ARG_TO)};
    struct execution execution = {stage->primitive,
                                  .count = bytes_of(stage, DNNL_ARG_SCRATCHPAD) ? 3 : 2,
                                  .arguments = arguments};
    dnnl_status_t made =
        dnnl_stream_create(&execution.stream, engine_of(call->setup), dnnl_stream_default_flags);
    for (int i = 0; i < 3 && i < execution.count && made == dnnl_success; i++)
        made = dnnl_memory_create(&arguments[i].memory, layout_of(stage->desc, arguments[i].arg),
                                  engine_of(call->setup), memory[i]);
    const opd_status status = made ? checked(call->setup, made, "pack the filter")
                                   : execute_primitive(call->setup, &execution);
    for (int i = 0; i < execution.count; i++)
        dnnl_memory_destroy(arguments[i].memory);
    dnnl_stream_destroy(execution.stream);
    return status;
}

struct state {
    dnnl_stream_t stream;
    dnnl_exec_arg_t arguments[MOST_ARGUMENTS];
};

opd_status program_create_state(const opd_setup *setup, void **result)
{
    const struct program *program = setup->data;
    struct state *state = *result = setup->host->allocate(setup->backend, sizeof *state);
    if (!state)
        return OPD_OUT_OF_MEMORY;
    memset(state, 0, sizeof *state);
    dnnl_status_t status =
        dnnl_stream_create(&state->stream, engine_of(setup), dnnl_stream_default_flags);
    for (const struct stage *stage = program->stages;
         stage < program->stages + program->stage_count; stage++)
        for (int i = stage->first; i < stage->first + stage->count && status == dnnl_success; i++) {
            const int id = state->arguments[i].arg = program->arguments[i].id;
            status = dnnl_memory_create(&state->arguments[i].memory, layout_of(stage->desc, id),
                                        engine_of(setup), DNNL_MEMORY_NONE);
        }
    if (status != dnnl_success)
        program_destroy_state(setup, state);
    return checked(setup, status, "make its memory objects");
}

void program_destroy_state(const opd_setup *setup, void *state)
{
    struct state *ours = state;
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        dnnl_memory_destroy(ours->arguments[i].memory);
    dnnl_stream_destroy(ours->stream);
    setup->host->release(setup->backend, state);
}

static void *locate(const opd_call *call, const struct address *address, void *const *movable)
{
    switch (address->base) {
    case INPUT:
        return (void *)call->inputs[address->index];
    case OUTPUT:
        return call->outputs[address->index];
    case SCRATCH:
        return (char *)call->scratch + address->index;
    default:
        return movable ? movable[address->index] : NULL;
    }
}

opd_status program_run_stage(const opd_call *call, int number, void *const *movable)
{
    const struct program *program = call->data;
    const struct state *state = call->state;
    const struct stage *stage = &program->stages[number];
    const struct argument *arguments = program->arguments + stage->first;
    const dnnl_exec_arg_t *objects = state->arguments + stage->first;
    if (stage->is_copy && locate(call, &arguments[0].address, movable) ==
                              locate(call, &arguments[1].address, movable))
        return OPD_OK;
    for (int i = 0; i < stage->count; i++)
        dnnl_memory_set_data_handle(objects[i].memory,
                                    locate(call, &arguments[i].address, movable));
    return execute_primitive(
        call->setup, &(struct execution){stage->primitive, state->stream, stage->count, objects});
}

opd_status program_run(const opd_call *call, int first, void *const *movable)
{
    for (int s = first; s < ((const struct program *)call->data)->stage_count; s++)
        TRY(program_run_stage(call, s, movable));
    return OPD_OK;
}

opd_status program_execute(const opd_call *call)
{
    return program_run(call, 0, NULL);
}
