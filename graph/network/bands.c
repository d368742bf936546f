/* A large map leaves the cache before the next layer reads it. So a chain of steps on such maps
 * runs in rounds, each of which takes every step a few rows further:
 *
 *     rows      0        8        16       24
 *     conv      1111111111222222223333333344      A step runs ahead by the rows that later ones
 *     pool      11111111122222222333333334444     read, so that nothing is computed twice.
 *     conv      11111111222222223333333344444
 *
 * A tensor that only the chain uses keeps just the rows that are in use. Those that the next round
 * needs again are moved to the start of its memory. */
#include "network.h"

enum { MOST_STEPS = 12, MOST_USES = 64, MOST_CUTTINGS = 16, LEAST_ROUNDS = 3 };

/* What a round's rows may take for each thread. Less is no faster on a Zen 5, with 1 MB of L2. */
enum { ROUND_BYTES = 2 << 20 };

struct span {
    int64_t begin, end;
};

/* A step's operand that is cut into bands. */
struct use {
    int step, operand;
    bool writes;
    struct tenant *tenant;
};

/* A buffer that has such uses. */
struct tenant {
    struct buffer *whole;
    struct buffer *rows; /* NULL unless it keeps only the rows in use. */
    struct row_layout layout;
    int64_t capacity;
    struct span held;
};

struct chain {
    opd_network *network;
    struct step *steps;
    int count, use_count, tenant_count;
    const opd_rows *rows[MOST_STEPS];
    struct use uses[MOST_USES]; /* In the order of their steps. */
    struct tenant tenants[MOST_USES];

    int64_t rounds, coarsest,
        pace; /* A round takes `pace` rows of a map that is `coarsest` high. */
    int64_t done[MOST_STEPS],
        wanted[MOST_STEPS]; /* Rows of each output, before and after a round. */
    struct cutting {
        int64_t rows, above, below; /* The last two are padding. */
        const opd_plan *plan;
    } cuttings[MOST_STEPS][MOST_CUTTINGS];
};

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t rounded_up(int64_t value, int64_t step)
{
    return (value + step - 1) / step * step;
}

static int64_t height_of(const struct step *step)
{
    return step->rows[step->input_count].height;
}

/* ---- Finding a chain ---- */

static bool is_cut(const struct step *step, int operand)
{
    return operand >= step->input_count ||
           opd_plan_describe(step->info.plan)->rows->inputs >> operand & 1;
}

/* Whether two steps that meet in a buffer can take turns in it, row by row. */
static bool agree(const struct step *a, int i, const struct step *b, int j)
{
    const struct row_layout x = a->rows[i], y = b->rows[j];
    return (i < a->input_count && j < b->input_count) ||
           (is_cut(a, i) && is_cut(b, j) && x.is_nested && y.is_nested && x.pitch == y.pitch &&
            x.height == y.height);
}

/* It must share a tensor with the steps so far. */
static bool may_join(const struct chain *c, const struct step *step)
{
    const int operands = step->input_count + step->output_count;
    if (!step->rows || step->info.group_size || step->appends || c->count == MOST_STEPS ||
        c->use_count + operands > MOST_USES)
        return false;
    bool is_linked = !c->count;
    for (const struct step *earlier = c->steps; earlier < step; earlier++)
        for (int i = 0; i < earlier->input_count + earlier->output_count; i++)
            for (int j = 0; j < operands; j++) {
                const struct buffer *buffer = step->operands[j].buffer;
                if (!buffer || buffer != earlier->operands[i].buffer)
                    continue;
                if (!agree(earlier, i, step, j))
                    return false;
                is_linked |= buffer->kind == IN_ARENA;
            }
    return is_linked;
}

static void join(struct chain *c, const struct step *step)
{
    for (int i = 0; i < step->input_count + step->output_count; i++) {
        struct buffer *buffer = (struct buffer *)step->operands[i].buffer;
        if (!buffer || !is_cut(step, i))
            continue;
        struct tenant *tenant = c->tenants;
        while (tenant < c->tenants + c->tenant_count && tenant->whole != buffer)
            tenant++;
        if (tenant == c->tenants + c->tenant_count)
            c->tenants[c->tenant_count++] = (struct tenant){buffer, .layout = step->rows[i]};
        c->uses[c->use_count++] = (struct use){c->count, i, i >= step->input_count, tenant};
    }
    c->rows[c->count++] = opd_plan_describe(step->info.plan)->rows;
}

/* Returns whether it is worth cutting. */
static bool set_pace(struct chain *c)
{
    const int64_t threads = opd_context_describe(c->network->scope.context)->threads;
    int64_t bytes = 0;
    for (const struct tenant *t = c->tenants; t < c->tenants + c->tenant_count; t++)
        bytes += t->whole->kind == IN_ARENA ? (int64_t)t->whole->bytes : 0;
    c->coarsest = INT64_MAX;
    for (int i = 0; i < c->count; i++)
        c->coarsest = lesser(c->coarsest, height_of(&c->steps[i]));
    c->pace = greater(1, c->coarsest / greater(1, bytes / ROUND_BYTES / threads));
    for (int i = 0; i < c->count; i++)
        c->pace = greater(c->pace, c->rows[i]->step / (height_of(&c->steps[i]) / c->coarsest));
    c->rounds = rounded_up(c->coarsest, c->pace) / c->pace;
    return c->count > 1 && c->rounds >= LEAST_ROUNDS;
}

/* ---- Its rounds ---- */

/* The rows that a use has for those of its step's output, padding included. */
static struct span rows_for(const struct chain *c, const struct use *use, struct span outputs)
{
    const opd_rows *rows = c->rows[use->step];
    return use->operand ? outputs
                        : (struct span){opd_first_row_read(rows, outputs.begin),
                                        opd_end_of_rows_read(rows, outputs.end)};
}

/* Those that it touches in this round, or from now on if its step is idle. */
static struct span touched(const struct chain *c, const struct use *use)
{
    const struct span rows =
        rows_for(c, use, (struct span){c->done[use->step], c->wanted[use->step]});
    const int64_t height = c->steps[use->step].rows[use->operand].height;
    return (struct span){lesser(greater(rows.begin, 0), height),
                         greater(lesser(rows.end, height), 0)};
}

static bool is_idle(const struct chain *c, int step)
{
    return c->wanted[step] == c->done[step];
}

/* How far a step must have come, for its use to be over with the rows before `end`. */
static int64_t rows_to_clear(const struct chain *c, const struct use *use, int64_t end)
{
    const opd_rows *rows = c->rows[use->step];
    return use->operand
               ? end
               : rounded_up(end + rows->paddings[0], rows->stride) / rows->stride * rows->outputs;
}

/* Later steps decide how far the earlier ones go: past what they read, and past what they
 * overwrite. */
static void plan_round(struct chain *c, int64_t round)
{
    for (int i = c->count - 1; i >= 0; i--) {
        const int64_t height = height_of(&c->steps[i]);
        int64_t wanted = round + 1 < c->rounds
                             ? greater(c->wanted[i], (round + 1) * c->pace * (height / c->coarsest))
                             : height;
        c->done[i] = c->wanted[i];
        for (const struct use *use = c->uses; use < c->uses + c->use_count; use++)
            for (const struct use *later = use; use->step == i && later < c->uses + c->use_count;
                 later++)
                if (later->step > i && later->tenant == use->tenant &&
                    (use->writes || later->writes) && !is_idle(c, later->step))
                    wanted = greater(wanted, rows_to_clear(c, use, touched(c, later).end));
        const int64_t step = rounded_up(c->rows[i]->step, c->rows[i]->outputs);
        c->wanted[i] = lesser(height, rounded_up(wanted, step));
    }
}

/* The rows of a tenant that this round touches, or that a later one will find there. */
static struct span in_use(const struct chain *c, const struct tenant *tenant)
{
    struct span rows = {tenant->held.end, tenant->held.end};
    for (const struct use *use = c->uses; use < c->uses + c->use_count; use++) {
        if (use->tenant != tenant || c->done[use->step] == height_of(&c->steps[use->step]))
            continue;
        rows.begin = lesser(rows.begin, touched(c, use).begin);
        rows.end = is_idle(c, use->step) ? rows.end : greater(rows.end, touched(c, use).end);
    }
    return rows;
}

static void restart(struct chain *c)
{
    for (int i = 0; i < c->count; i++)
        c->wanted[i] = 0;
    for (int i = 0; i < c->tenant_count; i++)
        c->tenants[i].held = (struct span){0};
}

/* Gives memory to the tenants that keep only some rows. Returns the bytes. */
static size_t house_tenants(struct chain *c)
{
    const int first = (int)(c->steps - c->network->steps);
    struct tenant *const end = c->tenants + c->tenant_count;
    for (int64_t round = 0; round < c->rounds; round++) {
        plan_round(c, round);
        for (struct tenant *t = c->tenants; t < end; t++) {
            t->held = in_use(c, t);
            t->capacity = greater(t->capacity, t->held.end - t->held.begin);
        }
    }
    restart(c);
    size_t bytes = 0;
    for (struct tenant *t = c->tenants; t < end; t++)
        if (t->whole->kind == IN_ARENA && t->layout.is_nested && t->whole->first >= first &&
            t->whole->last < first + c->count) {
            t->rows = KEEP(&c->network->scope, ((struct buffer){IN_BANDS, .at = bytes}));
            bytes += (size_t)rounded_up(t->capacity * t->layout.pitch, ALIGNMENT);
        }
    return bytes;
}

/* ---- Its calls ---- */

/* The plan for a step's rows in this round. NULL if its kernel declines. */
static const opd_plan *plan_for_round(struct chain *c, int number)
{
    const struct step *step = &c->steps[number];
    const struct span outputs = {c->done[number], c->wanted[number]};
    const struct span read = rows_for(c, &(struct use){.step = number}, outputs);
    const struct cutting wanted = {
        outputs.end - outputs.begin, greater(0, -read.begin),
        c->rows[number]->inputs & 1 ? greater(0, read.end - step->rows[0].height) : 0, NULL};
    for (struct cutting *cutting = c->cuttings[number];
         cutting < c->cuttings[number] + MOST_CUTTINGS; cutting++) {
        if (cutting->plan && (cutting->rows != wanted.rows || cutting->above != wanted.above ||
                              cutting->below != wanted.below))
            continue;
        if (cutting->plan)
            return cutting->plan;
        opd_plan *plan = NULL;
        const opd_status status = opd_plan_band(step->info.plan, outputs.begin, wanted.rows, &plan);
        if (status == OPD_DECLINED)
            return NULL;
        must(status);
        scope_own(&c->network->scope, plan, release_plan);
        c->network->other_bytes += opd_plan_describe(plan)->memory_bytes;
        *cutting = wanted;
        return cutting->plan = plan;
    }
    return NULL;
}

static struct band *add_band(const struct chain *c, struct band band, int operands)
{
    band.operands = NEW(&c->network->scope, struct operand, operands);
    c->steps->bands[c->steps->band_count] = band;
    return &c->steps->bands[c->steps->band_count++];
}

static void make_room(const struct chain *c, struct tenant *t)
{
    const struct span needed = in_use(c, t);
    if (needed.end - t->held.begin > t->capacity) {
        struct band *move = add_band(
            c, (struct band){.bytes = (size_t)((t->held.end - needed.begin) * t->layout.pitch)}, 2);
        move->operands[0] =
            (struct operand){t->rows, (needed.begin - t->held.begin) * t->layout.pitch};
        move->operands[1] = (struct operand){t->rows, 0};
        t->held.begin = needed.begin;
    }
    t->held.end = needed.end;
}

static bool add_call(struct chain *c, int number)
{
    const struct step *step = &c->steps[number];
    const int count = step->input_count + step->output_count;
    const struct band *band =
        add_band(c, (struct band){plan_for_round(c, number), .step = number}, count);
    for (int i = 0; i < count; i++)
        band->operands[i] = step->operands[i];
    for (const struct use *use = c->uses; use < c->uses + c->use_count; use++) {
        if (use->step != number)
            continue;
        struct operand *operand = &band->operands[use->operand];
        const struct tenant *t = use->tenant;
        operand->buffer = t->rows ? t->rows : t->whole;
        operand->offset += (touched(c, use).begin - (t->rows ? t->held.begin : 0)) *
                           step->rows[use->operand].pitch;
    }
    return band->plan != NULL;
}

/* Returns false, with the steps as they were, if a kernel declines a band. */
static bool cut(struct chain *c)
{
    const size_t bytes = house_tenants(c);
    c->steps->bands =
        NEW(&c->network->scope, struct band, c->rounds * (c->count + c->tenant_count));
    for (int64_t round = 0; round < c->rounds; round++) {
        plan_round(c, round);
        for (struct tenant *t = c->tenants; t < c->tenants + c->tenant_count; t++)
            if (t->rows)
                make_room(c, t);
        for (int i = 0; i < c->count; i++)
            if (!is_idle(c, i) && !add_call(c, i)) {
                c->steps->band_count = 0;
                return false;
            }
    }
    c->steps->group_size = c->count;
    for (int i = 0; i < c->count; i++) {
        c->steps[i].info.group_size = c->count;
        c->steps[i].info.bands = (int)c->rounds;
    }
    for (const struct tenant *t = c->tenants; t < c->tenants + c->tenant_count; t++)
        t->whole->is_banded = t->rows != NULL;
    c->network->band_bytes = bytes > c->network->band_bytes ? bytes : c->network->band_bytes;
    return true;
}

bool group_into_bands(opd_network *network, struct scope *temp)
{
    struct step *const end = network->steps + network->step_count;
    struct chain *c = NULL;
    bool any = false;
    for (struct step *first = network->steps; first < end; first++) {
        if (!first->rows)
            continue;
        if (!c) {
            c = NEW(temp, struct chain, 1);
            find_lives(network);
        }
        *c = (struct chain){network, .steps = first};
        while (first + c->count < end && may_join(c, first + c->count))
            join(c, first + c->count);
        if (c->count && set_pace(c) && cut(c)) {
            first += c->count - 1;
            any = true;
        }
    }
    return any;
}
