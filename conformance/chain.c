#include "chain.h"

#include <string.h>

enum { WORD_BYTES = 64 };

/* The chain's own backend's, or else the standard one, or else any. */
static const opd_op_info *op_of_link(const opd_context *context, const opd_op_info *whole,
                                     const opd_link *link)
{
    const opd_op_info *op = op_defined_by(context, whole->backend, link->op);
    op = op && op != whole ? op : op_defined_by(context, "opdock", link->op);
    return op ? op : op_named(context, link->op);
}

static bool next_word(const char **text, char *word)
{
    int length = 0;
    const bool found = sscanf(*text, " %63s%n", word, &length) == 1;
    *text += length;
    return found;
}

/* The last value that the job sets, or else the preset, or NULL. */
static const char *find_attr(const opd_op_info *op, const struct job *job, const char *name)
{
    const char *value = job_value(job, name);
    for (const opd_attr *const *attr = op->attrs; *attr && !value; attr++)
        if (strcmp((*attr)->name, name) == 0)
            value = (*attr)->preset;
    return value;
}

static void set_attrs(const opd_op_info *op, const struct job *job, const opd_link *link,
                      struct job *own)
{
    char word[WORD_BYTES];
    for (const char *at = link->attrs; next_word(&at, word);) {
        const char *name = strstr(word, "=@"), *value = name ? find_attr(op, job, name + 2) : NULL;
        if (!name)
            job_attr(own, "%s", word);
        else if (value && *value)
            job_attr(own, "%.*s=%s", (int)(name - word), word, value);
    }
}

struct walk {
    opd_context *context;
    struct job *job;
    link_visitor *visit;
    void *visitor_arg;
    input_maker *make; /* NULL if the job has its inputs. */
    const void *maker_arg;
    const opd_op_info *op;
    struct tensor *results[MOST_LINKS];
    bool failed;
};

/* Where a tensor is going. A link's first input goes where its result does. */
struct use {
    const struct job *link;
    const char *slot;
};

static struct tensor *run_link(struct walk *w, int number, struct use use);

static struct tensor *find_input(struct walk *w, int number, const char *name, struct use use)
{
    for (const opd_slot *const *input = w->op->inputs; *input; input++) {
        if (strcmp((*input)->name, name) != 0)
            continue;
        if (w->make && !job_get(w->job, name))
            job_set(w->job, (*input)->name,
                    (*input)->flags & OPD_SLOT_WEIGHTS && one_in(2) ? CONSTANT : INPUT,
                    w->make(w->maker_arg, use.link, use.slot, *input));
        return job_get(w->job, name);
    }
    while (--number >= 0)
        if (strcmp(w->op->chain[number]->result, name) == 0)
            return w->results[number] ? w->results[number]
                                      : (w->results[number] = run_link(w, number, use));
    return NULL;
}

static struct tensor *run_link(struct walk *w, int number, struct use use)
{
    const opd_link *link = w->op->chain[number];
    const opd_op_info *op = op_of_link(w->context, w->op, link);
    struct job own = {.op = op ? job_name_of(op) : link->op};
    char name[WORD_BYTES];
    int named = 0, given = 0;
    set_attrs(w->op, w->job, link, &own);
    for (const char *at = link->inputs; op && op->inputs[named] && next_word(&at, name); named++) {
        const char *slot = op->inputs[named]->name;
        given +=
            job_set(&own, slot, INPUT,
                    find_input(w, number, name, named ? (struct use){&own, slot} : use)) != NULL;
    }
    w->failed |= !op;
    if (op && named > 1 && given == 1)
        return job_get(&own, op->inputs[0]->name);
    struct tensor *result = w->failed ? NULL : w->visit(w->visitor_arg, &own);
    w->failed = !result;
    return result;
}

static struct tensor *run_links(struct walk *w)
{
    int last = 0;
    w->op = job_info(w->context, w->job);
    while (w->op->chain[last + 1])
        last++;
    struct tensor *result = run_link(w, last, (struct use){&(struct job){.op = ""}, ""});
    return w->failed ? NULL : result;
}

static struct tensor *add_result(void *context, struct job *link)
{
    const char *slot = job_info(context, link)->outputs[0]->name;
    return job_add_output(context, link, slot, OPD_ROW_MAJOR) == OPD_OK ? job_get(link, slot)
                                                                        : NULL;
}

static struct tensor *compute_result(void *context, struct job *link)
{
    struct tensor *result = add_result(context, link);
    return result && job_expect(context, link, NULL) == OPD_OK ? result : NULL;
}

void chain_make_inputs(opd_context *context, struct job *job, input_maker *make, const void *arg)
{
    run_links(&(struct walk){context, job, add_result, context, make, .maker_arg = arg});
}

struct tensor *chain_visit(opd_context *context, const struct job *job, link_visitor *visit,
                           void *arg)
{
    struct job copy = *job;
    return run_links(&(struct walk){context, &copy, visit, .visitor_arg = arg});
}

bool job_is_chain(const opd_context *context, const struct job *job)
{
    const opd_op_info *op = job_info(context, job);
    return op && op->chain;
}

opd_status job_expect(opd_context *context, const struct job *job, const opd_kernel_info *judged)
{
    const opd_op_info *op = job_info(context, job);
    const opd_kernel_info *own = op->reference;
    if (own && !(op->chain && judged == own))
        return job_try(context, job, keep_text("%s:%s", own->backend, own->name));
    if (!op->chain)
        return job_try(context, job, "reference");
    const struct job wide = job_retyped(job, UINT64_MAX, OPD_F32);
    const struct tensor *result = chain_visit(context, &wide, compute_result, context);
    struct tensor *output = job_get(job, op->outputs[0]->name);
    if (!result || result->count != output->count)
        return opd_fail(OPD_DECLINED, "its chain does not run, or gives another shape");
    for (int64_t i = 0; i < output->count; i++)
        put_real(output, i, get_real(result, i));
    return OPD_OK;
}
