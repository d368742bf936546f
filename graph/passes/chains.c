/* Fused operators. A schema lists the chain that it stands for, which is matched from its last link
 * backward. Nothing outside the chain may read what lies within it. */
#include "../../util/label.h"
#include "../model/trial.h"
#include "passes.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LINKS = 16, MOST_WORDS = 16, WORD_BYTES = 64 };

struct words {
    int count;
    char at[MOST_WORDS][WORD_BYTES];
};

static struct words words_of(const char *text)
{
    static const char spaces[] = " \t\n";
    struct words words = {0};
    while (words.count < MOST_WORDS && *(text += strspn(text, spaces))) {
        const size_t length = strcspn(text, spaces);
        memcpy(words.at[words.count++], text, length < WORD_BYTES ? length : WORD_BYTES - 1);
        text += length;
    }
    return words;
}

/* A match in progress. To try one reading, it is copied whole, and copied back if that fails. */
struct match {
    struct graph *g;
    const opd_op_info *fused;
    bool skips_edges; /* It leaves out the optional links that read only the chain's inputs. */
    struct value *inputs[OPD_MAX_SLOTS];
    uint64_t settled; /* A bit for each of `inputs` that has been matched, even as empty. */
    struct node attrs;
    struct {
        const struct value *value;
        int uses;
    } results[MOST_LINKS];
    const struct node *nodes[MOST_LINKS];
};

static int slot_named(const opd_op_info *op, const char *name)
{
    for (int i = 0; op->inputs[i]; i++)
        if (strcmp(op->inputs[i]->name, name) == 0)
            return i;
    return -1;
}

/* The importer makes a conv2d of every convolution, and the core then chooses the kernels of
 * depthwise_conv2d if each channel is a group. This is the node under the name that chooses. */
static struct node as_chosen(const struct node *node)
{
    struct node seen = *node;
    const struct attr *groups = node_is(node, "conv2d", NULL) ? node_attr(node, "groups") : NULL;
    if (groups && groups->ints[0] > 1 && is_equal(groups->ints[0], node->inputs[0]->shape.dims[1]))
        seen.op = "depthwise_conv2d";
    return seen;
}

/* A link means its plugin's own operator of that name, or else the standard one. */
static bool has_op(const struct graph *g, const struct node *node, const opd_op_info *fused,
                   int link)
{
    const char *name = fused->chain[link]->op, *colon = strchr(name, ':');
    if (!node || node->kind != COMPUTE || !strstr(name, node->op))
        return false;
    const opd_context *context = g->scope->context;
    const opd_op_info *meant =
        colon ? find_op(context, label("%.*s", (int)(colon - name), name).text, colon + 1)
              : find_op(context, fused->backend, name);
    const struct node seen = as_chosen(node);
    return meant == op_of(context, node) || meant == op_of(context, &seen);
}

/* ---- Attributes ---- */

static bool has_number(const struct attr *attr, int index, double number)
{
    if (!attr->sizes)
        return number == (attr->ints ? (double)attr->ints[index] : attr->floats[index]);
    if (attr->bits_of == OPD_F64)
        return is_equal(attr->sizes[index], bits_of_double(number));
    if (attr->bits_of)
        return number == (float)number &&
               is_equal(attr->sizes[index], bits_of_float((float)number));
    return fabs(number) < 0x1p62 && number == trunc(number) &&
           is_equal(attr->sizes[index], (int64_t)number);
}

/* Whether an attribute has the value that a link or a preset gives as `text`. Numbers are compared
 * by value, and one number in `text` matches a list whose values all equal it. */
static bool has_value(const struct attr *attr, const char *text)
{
    if (!text || attr->text)
        return text && strcmp(attr->text, text) == 0;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* For the decimal point. */
    bool same = attr->count || !*text;
    char *at = (char *)text;
    for (int i = 0; same && i < attr->count; i++) {
        char *end = NULL;
        const double number = strtod_l(at, &end, plain);
        same = end != at && has_number(attr, i, number) && (i + 1 < attr->count || !*end);
        at = *end == ',' ? end + 1 : at == text ? at : end;
    }
    freelocale(plain);
    return same;
}

static const char *preset_of(const opd_op_info *op, const char *name)
{
    return declared_attr(op, name) ? declared_attr(op, name)->preset : NULL;
}

static bool same_attr(const struct attr *a, const struct attr *b)
{
    if (a->text || b->text)
        return a->text && b->text && strcmp(a->text, b->text) == 0;
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        if (a->sizes && b->sizes)
            same = a->bits_of == b->bits_of && is_equal(a->sizes[i], b->sizes[i]);
        else if (b->sizes)
            return same_attr(b, a);
        else
            same = has_number(a, i, b->ints ? (double)b->ints[i] : b->floats[i]);
    return same;
}

static bool take_attr(struct match *m, const char *own, struct attr attr)
{
    const struct attr *earlier = node_attr(&m->attrs, own);
    if (earlier)
        return same_attr(earlier, &attr);
    attr.name = scope_text(m->g->scope, own);
    attr.next = m->attrs.attrs;
    m->attrs.attrs = KEEP(m->g->scope, attr);
    return true;
}

static bool match_attrs(struct match *m, const opd_link *link, const struct node *node)
{
    const opd_op_info *op = op_of(m->g->scope->context, node);
    struct words listed = words_of(link->attrs);
    for (const struct attr *attr = node->attrs; attr; attr = attr->next)
        if (attr->texts || attr->tensor)
            return false;
    for (int i = 0; i < listed.count; i++) {
        char *value = listed.at[i];
        const char *name = strsep(&value, "=");
        const struct attr *given = node_attr(node, name);
        const struct attr attr =
            given ? *given : (struct attr){.text = preset_of(op, name), .count = 1};
        const bool is_set = given || attr.text;
        if (!value || !(*value == '@' ? !is_set || take_attr(m, value + 1, attr)
                                      : is_set && has_value(&attr, value)))
            return false;
    }
    for (const struct attr *attr = node->attrs; attr; attr = attr->next) {
        bool is_known = has_value(attr, preset_of(op, attr->name)) ||
                        (strcmp(attr->name, "groups") == 0 &&
                         strstr(link->op, "depthwise_conv2d") && !node->foreign);
        for (int i = 0; i < listed.count; i++)
            is_known |= strcmp(listed.at[i], attr->name) == 0;
        if (!is_known)
            return false;
    }
    return true;
}

/* ---- Links ---- */

static bool match_link(struct match *m, int number, struct value *value);

/* Matches `value` to `name`, which link `number` lists among its inputs. */
static bool match_name(struct match *m, int number, const char *name, struct value *value)
{
    const int slot = slot_named(m->fused, name);
    if (value && value->quantization.count)
        return false;
    if (slot >= 0) {
        const bool fits = m->settled >> slot & 1
                              ? m->inputs[slot] == value
                              : value || m->fused->inputs[slot]->flags & OPD_SLOT_OPTIONAL;
        m->settled |= UINT64_C(1) << slot;
        m->inputs[slot] = value;
        return fits;
    }
    while (--number >= 0)
        if (strcmp(m->fused->chain[number]->result, name) == 0)
            return value && match_link(m, number, value);
    return !value && strcmp(name, "-") == 0;
}

static bool match_node(struct match *m, int number, const struct node *node, bool swaps)
{
    const opd_link *link = m->fused->chain[number];
    const struct words names = words_of(link->inputs);
    bool matches = match_attrs(m, link, node);
    for (int i = 0; matches && (i < names.count || i < node->input_count); i++)
        matches =
            match_name(m, number, i < names.count ? names.at[i] : "-",
                       i < node->input_count ? node->inputs[swaps && i < 2 ? 1 - i : i] : NULL);
    m->nodes[number] = node;
    return matches;
}

static bool match_without(struct match *m, int number, struct value *value)
{
    const struct words names = words_of(m->fused->chain[number]->inputs);
    bool matches = names.count > 1;
    for (int i = 1; matches && i < names.count; i++)
        matches = match_name(m, number, names.at[i], NULL);
    return matches && match_name(m, number, names.at[0], value);
}

static bool match_link(struct match *m, int number, struct value *value)
{
    m->results[number].uses++;
    if (m->results[number].value)
        return m->results[number].value == value;
    m->results[number].value = value;
    const struct words names = words_of(m->fused->chain[number]->inputs);
    const struct node *node = value->producer;
    const struct match before = *m;
    if (m->skips_edges && slot_named(m->fused, names.at[0]) >= 0 && match_without(m, number, value))
        return true;
    *m = before;
    const bool commutes = node_is(node, "binary", "add") || node_is(node, "binary", "mul");
    for (int swaps = 0; swaps <= commutes; swaps++, *m = before)
        if (has_op(m->g, node, m->fused, number) && node->output_count == 1 &&
            match_node(m, number, node, swaps))
            return true;
    return match_without(m, number, value);
}

/* ---- Replacing ---- */

static bool is_closed(const struct match *m, int links)
{
    bool closed = m->nodes[links - 1] != NULL;
    for (int i = 0; i < links - 1; i++)
        closed &= !m->nodes[i] || m->results[i].value->readers == m->results[i].uses;
    return closed;
}

static int rank_of(const opd_context *context, const char *backend)
{
    const opd_backend_info *const *backends = opd_context_describe(context)->backends;
    int rank = 0;
    while (backends[rank] && strcmp(backends[rank]->name, backend) != 0)
        rank++;
    return rank;
}

/* Whether a priority line of the ini file puts another backend than this first for the node. */
static bool is_promised(const opd_context *context, const struct node *node, const char *backend)
{
    const struct node seen = as_chosen(node);
    const opd_kernel_info *const *kernels = op_of(context, &seen)->kernels;
    bool promised = false;
    for (int i = 0; kernels[i] && strcmp(kernels[0]->backend, backend) != 0; i++)
        promised |= rank_of(context, kernels[0]->backend) > rank_of(context, kernels[i]->backend);
    return promised;
}

/* A fusion does not overrule the ini file: no link is promised to another backend, and one of them
 * would go to a backend that is enabled no earlier than the fusion's. */
static bool is_welcome(const struct match *m, const char *backend)
{
    const opd_context *context = m->g->scope->context;
    if (m->g->backends)
        return true;
    bool outranks = false;
    for (int i = MOST_LINKS - 1; i >= 0; i--) {
        if (m->nodes[i] && is_promised(context, m->nodes[i], backend))
            return false;
        const char *other = m->nodes[i] && !outranks ? backend_for(m->g, m->nodes[i], false) : NULL;
        outranks |= other && rank_of(context, backend) <= rank_of(context, other);
    }
    return outranks;
}

/* Only then is a fusion left out where its kernel is reluctant. With open sizes that would take
 * another import, and other packings, for the few sizes at which it loses. */
static bool is_fixed_but_for_batch(const struct shape *shape)
{
    bool is = true;
    for (int i = 1; i < shape->rank; i++)
        is &= is_fixed(shape->dims[i]);
    return is;
}

static bool replace(const struct match *m, struct node *last, int links)
{
    struct graph *g = m->g;
    struct node fused = *last;
    fused.op = own_name(m->fused);
    fused.foreign = m->fused;
    fused.attrs = m->attrs.attrs;
    fused.inputs = (struct value **)m->inputs;
    fused.input_count = count_pointers(m->fused->inputs);
    for (int i = 0; i < links; i++)
        fused.keeps_f32 |= m->nodes[i] && precision_of(g, m->nodes[i]) == OPD_F32;
    const char *backend = backend_for(g, &fused, is_fixed_but_for_batch(&last->outputs[0]->shape));
    if (!backend || !is_welcome(m, backend))
        return false;
    fused.inputs =
        scope_copy(g->scope, m->inputs, (size_t)fused.input_count * sizeof(struct value *));
    for (int i = links - 2; i >= 0; i--)
        if (m->nodes[i]) {
            prepend_sources(g, &fused, m->nodes[i]->sources);
            fused.remark = fused.remark ? fused.remark : m->nodes[i]->remark;
        }
    *last = fused;
    return true;
}

void fuse_chain(struct graph *g, struct node *node)
{
    if (node->outputs[0]->quantization.count)
        return;
    for (const opd_op_info *const *op = opd_context_describe(g->scope->context)->ops; *op; op++) {
        const int links = (*op)->chain ? count_pointers((*op)->chain) : 0;
        if (!links || !has_op(g, node, *op, links - 1))
            continue;
        const struct node *refused[MOST_LINKS] = {0};
        for (int skips_edges = 0; skips_edges < 2; skips_edges++) {
            struct match m = {g, *op, .skips_edges = skips_edges};
            if (!match_link(&m, links - 1, node->outputs[0]) || !is_closed(&m, links) ||
                memcmp(refused, m.nodes, sizeof refused) == 0)
                continue;
            if (replace(&m, node, links))
                return;
            memcpy(refused, m.nodes, sizeof refused);
        }
    }
}
