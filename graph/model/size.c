#include "size.h"

#include <string.h>

/* A step is a size_operation or one of these. A symbol or a constant has no step. */
enum { CALL = MOST + 1, EQUAL, UNEQUAL, LESS, NOT_LESS, GIVEN };

struct size_step {
    int kind;
    int to, a, b; /* Slots. A guard writes none, and a call writes from `to` on. */
    size_function *function;
    const void *user;
};

struct formula {
    struct sizes *sizes;
    int kind, slot;
    struct size a, b;
    int64_t lowest; /* It is never below this. */
    bool has_twin;  /* A guard has shown it to be `twin`, a constant or an earlier formula. */
    struct size twin;
};

struct sizes {
    struct scope *scope;
    struct lru made; /* Formulas, constants and guards, so that none is made twice. */
    struct key now;  /* An int64_t for each slot. */
    struct key steps;
    int symbol_count;
};

struct sizes *sizes_new(struct scope *scope)
{
    struct sizes *sizes = NEW(scope, struct sizes, 1);
    sizes->scope = sizes->now.scope = sizes->steps.scope = scope;
    return sizes;
}

const int64_t *sizes_now(const struct sizes *sizes)
{
    return (const int64_t *)sizes->now.bytes;
}

static int slot_count(const struct sizes *sizes)
{
    return (int)(sizes->now.count / sizeof(int64_t));
}

static struct size new_slot(struct sizes *sizes, int kind, int64_t now)
{
    const struct formula formula = {sizes, kind, slot_count(sizes), .lowest = INT64_MIN};
    KEY_ADD(&sizes->now, now);
    return (struct size){now, KEEP(sizes->scope, formula)};
}

struct size size_symbol(struct sizes *sizes, int64_t now, int64_t lowest)
{
    const struct size symbol = new_slot(sizes, GIVEN, now);
    symbol.formula->lowest = lowest;
    sizes->symbol_count++;
    return symbol;
}

static struct size resolved(struct size size)
{
    while (size.formula && size.formula->has_twin)
        size = size.formula->twin;
    return size;
}

/* The place for what was made from these three, which holds NULL at first. */
static struct formula **made_from(struct sizes *sizes, int kind, int64_t a, int64_t b)
{
    const int64_t words[] = {kind, a, b};
    const struct lru_key key = lru_key((const struct piece[]){{words, sizeof words}}, 1);
    struct formula **place = lru_find(&sizes->made, &key);
    if (!place) {
        place = NEW(sizes->scope, struct formula *, 1);
        lru_add(&sizes->made, scope_array(sizes->scope, key.entry_bytes, 1), &key, place, 0);
    }
    return place;
}

int size_slot(struct sizes *sizes, struct size size)
{
    size = resolved(size);
    if (size.formula)
        return size.formula->slot;
    struct formula **constant = made_from(sizes, GIVEN, size.now, 0);
    if (!*constant)
        *constant = new_slot(sizes, GIVEN, size.now).formula;
    return (*constant)->slot;
}

/* ---- Arithmetic ---- */

static int64_t computed(int kind, int64_t a, int64_t b)
{
    switch (kind) {
    case PLUS:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case MINUS:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case TIMES:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case OVER:
        return b == -1 ? computed(MINUS, 0, a) : b ? a / b : 0;
    case LEAST:
        return a < b ? a : b;
    case MOST:
        return a > b ? a : b;
    default:
        return kind == EQUAL || kind == UNEQUAL ? (a == b) == (kind == EQUAL)
                                                : (a < b) == (kind == LESS);
    }
}

/* The formula or guard, which is added to the program if it is new. One of `a` and `b` is open. */
static struct size step_for(int kind, struct size a, struct size b)
{
    struct sizes *sizes = (a.formula ? a : b).formula->sizes;
    const struct size_step step = {kind, .a = size_slot(sizes, a), .b = size_slot(sizes, b)};
    struct formula **made = made_from(sizes, kind, step.a, step.b);
    const int64_t now = computed(kind, a.now, b.now);
    if (!*made) {
        struct size_step *added =
            memcpy(key_extend(&sizes->steps, sizeof step), &step, sizeof step);
        *made = kind < CALL ? new_slot(sizes, kind, now).formula : (a.formula ? a : b).formula;
        if (kind < CALL) {
            added->to = (*made)->slot;
            (*made)->a = a;
            (*made)->b = b;
        }
    }
    return resolved((struct size){now, *made});
}

/* Takes a constant term off `size`, and returns it. What stays is 0, or has no such term. */
static int64_t take_offset(struct size *size)
{
    const struct formula *formula = size->formula;
    if (formula && (formula->kind != PLUS || formula->b.formula))
        return 0;
    const int64_t offset = formula ? formula->b.now : size->now;
    *size = formula ? resolved(formula->a) : size_constant(0);
    return computed(PLUS, offset, formula ? take_offset(size) : 0);
}

static bool comes_after(struct size a, struct size b)
{
    return b.formula && (!a.formula || a.formula->slot > b.formula->slot);
}

/* a + b or a - b, where neither has a constant term. */
static struct size combined(enum size_operation operation, struct size a, struct size b)
{
    if (!b.formula)
        return a;
    if (operation == PLUS)
        return !a.formula ? b : comes_after(a, b) ? step_for(PLUS, b, a) : step_for(PLUS, a, b);
    if (a.formula == b.formula)
        return size_constant(0);
    if (a.formula && a.formula->kind == PLUS && size_is_surely(a.formula->a, b))
        return resolved(a.formula->b);
    if (a.formula && a.formula->kind == PLUS && size_is_surely(a.formula->b, b))
        return resolved(a.formula->a);
    return step_for(MINUS, a, b);
}

/* Constant terms move to the outside of a sum, so that (n + 1) - n is surely 1. */
static struct size sum(enum size_operation operation, struct size a, struct size b)
{
    const int64_t first = take_offset(&a), second = take_offset(&b);
    struct size rest = combined(operation, a, b);
    const int64_t offset = computed(PLUS, computed(operation, first, second), take_offset(&rest));
    if (!rest.formula)
        return size_constant(offset);
    return offset ? step_for(PLUS, rest, size_constant(offset)) : rest;
}

struct size size_apply(enum size_operation operation, struct size a, struct size b)
{
    a = resolved(a);
    b = resolved(b);
    if (!a.formula && !b.formula)
        return size_constant(computed(operation, a.now, b.now));
    if (operation == PLUS || operation == MINUS)
        return sum(operation, a, b);
    if (operation != OVER && comes_after(a, b))
        return size_apply(operation, b, a);
    if (operation == LEAST || operation == MOST) {
        const bool is_above = !b.formula && a.formula->lowest >= b.now;
        return a.formula == b.formula || is_above ? (operation == MOST ? a : b)
                                                  : step_for(operation, a, b);
    }
    if (!b.formula && (b.now == 1 || b.now == 0))
        return b.now ? a : b;
    return step_for(operation, a, b);
}

void factors_add(struct factors *factors, struct size size)
{
    enum { MOST_FOR_AN_AXIS = 4 };
    const int first = factors->count;
    factors->at[factors->count++] = resolved(size);
    for (int i = first; i < factors->count && factors->count < first + MOST_FOR_AN_AXIS;) {
        const struct formula *formula = factors->at[i].formula;
        /* Factors within 31 bits cannot have wrapped. */
        if (!formula || formula->kind != TIMES || is_less(least(formula->a, formula->b), 0) ||
            is_less(INT32_MAX, most(formula->a, formula->b))) {
            i++;
            continue;
        }
        factors->at[i] = resolved(formula->a);
        factors->at[factors->count++] = resolved(formula->b);
    }
}

void factors_cancel(struct factors *a, struct factors *b)
{
    for (int i = 0; i < a->count; i++)
        for (int j = 0; j < b->count && !is_fixed(a->at[i]); j++)
            if (size_is_surely(a->at[i], b->at[j]))
                a->at[i] = b->at[j] = size_constant(1);
}

struct size factors_product(const struct factors *factors)
{
    struct size product = size_constant(1);
    for (int i = 0; i < factors->count; i++)
        product = times(product, factors->at[i]);
    return product;
}

/* ---- Questions ---- */

bool is_fixed(struct size size)
{
    return !resolved(size).formula;
}

bool size_is_surely(struct size a, struct size b)
{
    a = resolved(a);
    b = resolved(b);
    return a.formula == b.formula && (a.formula || a.now == b.now);
}

/* `later` is open, and `earlier` is a constant or was made before it. */
static void join(struct size later, struct size earlier)
{
    struct formula *formula = later.formula;
    formula->has_twin = true;
    formula->twin = earlier;
    if (earlier.formula && earlier.formula->lowest < formula->lowest)
        earlier.formula->lowest = formula->lowest;
    /* From n + 3 = 5 it follows that n is 2. */
    const struct size term = formula->kind == PLUS ? resolved(formula->a) : size_constant(0);
    if (!earlier.formula && term.formula && !formula->b.formula)
        join(term, size_constant(term.now));
}

bool size_is_equal(struct size a, struct size b)
{
    a = resolved(a);
    b = resolved(b);
    if (a.formula == b.formula)
        return a.now == b.now;
    if (!a.formula || (b.formula && b.formula->slot > a.formula->slot))
        return size_is_equal(b, a);
    if (!b.formula && b.now < a.formula->lowest)
        return false;
    step_for(a.now == b.now ? EQUAL : UNEQUAL, a, b);
    if (a.now == b.now)
        join(a, b);
    else if (!b.formula && b.now == a.formula->lowest)
        a.formula->lowest++;
    return a.now == b.now;
}

bool size_is_less(struct size a, struct size b)
{
    a = resolved(a);
    b = resolved(b);
    if (a.formula == b.formula || (!b.formula && a.formula->lowest >= b.now) ||
        (!a.formula && (a.now < b.formula->lowest || a.now == INT64_MAX)))
        return a.now < b.now; /* The answer cannot be another. */
    step_for(a.now < b.now ? LESS : NOT_LESS, a, b);
    if (!b.formula && a.now >= b.now)
        a.formula->lowest = b.now;
    if (!a.formula && a.now < b.now)
        b.formula->lowest = a.now + 1;
    return a.now < b.now;
}

int64_t pinned(struct size size)
{
    size_is_equal(size, size_constant(size.now));
    return size.now;
}

struct size size_clamp(struct size size, struct size low, struct size high)
{
    return size_is_less(high, size) ? high : size_is_less(size, low) ? low : size;
}

/* ---- The program ---- */

void size_call(struct sizes *sizes, size_function *function, const void *user, int count,
               struct size *results)
{
    int64_t numbers[MOST_RESULTS];
    function(user, sizes_now(sizes), numbers);
    const struct size_step step = {CALL, slot_count(sizes), .function = function, .user = user};
    KEY_ADD(&sizes->steps, step);
    for (int i = 0; i < count; i++)
        results[i] = new_slot(sizes, CALL, numbers[i]);
}

struct size_program sizes_program(const struct sizes *sizes, struct scope *scope)
{
    return (struct size_program){sizes->symbol_count, slot_count(sizes),
                                 (int)(sizes->steps.count / sizeof(struct size_step)),
                                 scope_copy(scope, sizes->now.bytes, sizes->now.count),
                                 scope_copy(scope, sizes->steps.bytes, sizes->steps.count)};
}

struct calling {
    const struct size_step *step;
    int64_t *slots;
};

static void call(void *arg)
{
    const struct calling *c = arg;
    c->step->function(c->step->user, c->slots, c->slots + c->step->to);
}

bool size_program_run(const struct size_program *program, const int64_t *symbols, int64_t *slots)
{
    for (int i = 0; i < program->slot_count; i++)
        slots[i] = i < program->symbol_count ? symbols[i] : program->constants[i];
    for (int i = 0; i < program->step_count; i++) {
        const struct size_step *step = &program->steps[i];
        if (step->kind < CALL) {
            slots[step->to] = computed(step->kind, slots[step->a], slots[step->b]);
        } else if (step->kind == CALL) {
            const opd_status status = attempt(call, &(struct calling){step, slots});
            if (status == OPD_OUT_OF_MEMORY)
                give_up(status);
            if (status != OPD_OK)
                return false;
        } else if (!computed(step->kind, slots[step->a], slots[step->b])) {
            return false;
        }
    }
    return true;
}
