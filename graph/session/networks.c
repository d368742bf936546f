#include "networks.h"

#include <string.h>

static void describe(struct key *key, const struct wish *wish)
{
    const struct part *part = wish->feed.part;
    const int kind[] = {wish->stage->network_number, wish->options->watcher != NULL};
    KEY_ADD(key, kind);
    for (int i = 0; i < part->inputs.count; i++) {
        const opd_desc *desc = wish->feed.descs[i];
        key_add_desc(key, desc);
        KEY_ADD(key, desc->layout);
        if (((const opd_port *)part->inputs.items[i])->fixes_shapes)
            copy_elements(
                key_extend(key, (size_t)opd_bytes_for(desc->dtype, opd_element_count(desc))), desc,
                wish->feed.values[i]);
    }
    for (int i = 0; wish->outputs && i < part->outputs.count; i++)
        if (wish->outputs[i]) {
            KEY_ADD(key, i);
            key_add_desc(key, wish->outputs[i]);
        }
}

/* Whether the search's blueprint serves its inputs. If so, the search has their sizes. */
static bool passes_guards(struct search *s)
{
    const struct size_program *program = &s->blueprint->sizes;
    s->sizes.count = 0;
    return size_program_run(program, (const int64_t *)s->symbols.bytes,
                            key_extend(&s->sizes, (size_t)program->slot_count * sizeof(int64_t)));
}

static bool has_outline(const struct blueprint *blueprint, const struct key *outline)
{
    return blueprint && blueprint->outline.count == outline->count &&
           (!outline->count ||
            memcmp(blueprint->outline.bytes, outline->bytes, outline->count) == 0);
}

/* No two variants of a stage pass the same inputs, so the order does not matter. */
static struct variant *find_variant(struct networks *n, struct search *s, struct variant *variants)
{
    for (struct variant *v = variants; v < variants + MOST_VARIANTS; v++) {
        pthread_mutex_lock(&n->cache.lock);
        while (v < variants + MOST_VARIANTS - 1 && !has_outline(v->blueprint, &s->outline))
            v++;
        if (has_outline(v->blueprint, &s->outline)) {
            (s->blueprint = v->blueprint)->references++;
            if ((s->previous = v->latest))
                s->previous->sharers++;
        }
        pthread_mutex_unlock(&n->cache.lock);
        if (s->blueprint && passes_guards(s))
            return v;
        search_end(s);
    }
    return NULL;
}

static void variant_release(const struct variant *variant)
{
    opd_network_destroy(variant->latest);
    blueprint_release(variant->blueprint);
}

/* The variant that has gone unused for longest, if the stage's take too many places or bytes. A few
 * stay whatever they take, or a large model's would push each other out. */
static struct variant *surplus(const struct networks *n, struct variant *variants)
{
    enum { ALWAYS_KEPT = 3 };
    struct variant *oldest = NULL;
    size_t bytes = 0;
    int count = 0;
    bool is_full = true;
    for (struct variant *v = variants; v < variants + MOST_VARIANTS; v++) {
        is_full &= v->blueprint != NULL;
        if (!v->blueprint || v->is_permanent)
            continue;
        count++;
        bytes += v->blueprint->bytes;
        oldest = !oldest || v->last_run < oldest->last_run ? v : oldest;
    }
    return is_full || (count > ALWAYS_KEPT && bytes > n->cache.limit) ? oldest : NULL;
}

static struct variant *add_variant(struct networks *n, struct blueprint *blueprint,
                                   struct variant *variants)
{
    struct variant dropped[MOST_VARIANTS], *place = variants;
    int count = 0;
    pthread_mutex_lock(&n->cache.lock);
    for (struct variant *v = NULL; (v = surplus(n, variants)); *v = (struct variant){0})
        dropped[count++] = *v;
    while (place < variants + MOST_VARIANTS - 1 && place->blueprint)
        place++;
    if (!place->blueprint) {
        *place = (struct variant){blueprint, NULL, n->cache.runs, n->favorites.is_choosing};
        blueprint->references++;
    }
    pthread_mutex_unlock(&n->cache.lock);
    while (count > 0)
        variant_release(&dropped[--count]);
    return place;
}

/* Another thread may have given the variant's place to another import meanwhile. */
static void note_latest(struct networks *n, struct variant *variant, opd_network *network)
{
    opd_network *replaced = NULL;
    pthread_mutex_lock(&n->cache.lock);
    if (variant->blueprint == network->blueprint) {
        replaced = variant->latest;
        variant->latest = network;
        variant->last_run = n->cache.runs;
        network->sharers++;
    }
    pthread_mutex_unlock(&n->cache.lock);
    opd_network_destroy(replaced);
}

struct seeking {
    struct networks *networks;
    struct search *search;
    const struct wish *wish;
    struct variant *variant;
};

/* Another thread may have made the variant while this one waited for its turn. */
static void import_variant(void *arg)
{
    struct seeking *im = arg;
    struct networks *n = im->networks;
    struct search *s = im->search;
    struct variant *variants = n->variants[im->wish->stage->network_number];
    if ((im->variant = find_variant(n, s, variants)))
        return;
    s->blueprint = blueprint_new(n->model, &im->wish->feed, n->backends, true);
    im->variant = add_variant(n, s->blueprint, variants);
    s->import_bytes = n->favorites.is_choosing ? 0 : s->blueprint->bytes;
    s->sizes.count = 0;
    key_add(&s->sizes, s->blueprint->sizes.constants,
            (size_t)s->blueprint->sizes.slot_count * sizeof(int64_t));
}

static struct variant *make_network(struct networks *n, struct search *s, const struct wish *wish)
{
    read_feed(&wish->feed, &s->outline, &s->symbols);
    struct seeking im = {n, s, wish, find_variant(n, s, n->variants[wish->stage->network_number])};
    if (!im.variant) {
        pthread_mutex_lock(&n->import_lock);
        const opd_status status = attempt(import_variant, &im);
        pthread_mutex_unlock(&n->import_lock);
        must(status);
    }
    const bool is_explained = wish->options->watcher != NULL;
    s->found = network_new(&(struct network_request){
        s->blueprint, (const int64_t *)s->sizes.bytes, wish->feed.descs, wish->outputs, s->previous,
        &n->favorites, n->favorites.is_choosing, is_explained, wish->options});
    return im.variant;
}

opd_network *find_network(struct networks *networks, struct search *s, const struct wish *wish)
{
    struct key *const keys[] = {&s->key, &s->outline, &s->symbols, &s->sizes};
    for (size_t i = 0; i < COUNT(keys); i++) {
        keys[i]->scope = s->scope;
        keys[i]->count = 0;
    }
    describe(&s->key, wish);
    const struct lru_key key = LRU_KEY(&s->key);
    if ((s->found = cache_find(&networks->cache, &key)))
        return s->found;
    struct variant *variant = make_network(networks, s, wish);
    /* A rehearsal's network with open sizes stays out, as it would never get its hoisting. */
    const bool is_unhoisted = networks->favorites.is_choosing && s->symbols.count;
    if (!is_unhoisted &&
        (s->import_bytes || cache_admits(&networks->cache, &key, !wish->is_passing)))
        cache_add(&networks->cache, &key, s->found, s->import_bytes);
    note_latest(networks, variant, s->found);
    return s->found;
}

void search_end(struct search *search)
{
    opd_network_destroy(search->found);
    opd_network_destroy(search->previous);
    blueprint_release(search->blueprint);
    search->found = search->previous = NULL;
    search->blueprint = NULL;
    search->import_bytes = 0;
}

void networks_drop(struct networks *networks, bool blueprints_too)
{
    cache_clear(&networks->cache);
    for (int i = 0; i < networks->stage_count * MOST_VARIANTS; i++) {
        struct variant *variant = &networks->variants[i / MOST_VARIANTS][i % MOST_VARIANTS];
        pthread_mutex_lock(&networks->cache.lock);
        const struct variant dropped = {blueprints_too ? variant->blueprint : NULL,
                                        .latest = variant->latest};
        variant->latest = NULL;
        pthread_mutex_unlock(&networks->cache.lock);
        variant_release(&dropped);
    }
}
