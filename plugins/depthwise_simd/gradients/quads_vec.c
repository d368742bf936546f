#include "quads.h"

#include "../../common/simd/stored.h"

/* `keep` has a mask for each of `from`, or is NULL if none is absent. An absent one's weights
 * become zeros too, as they may be infinite. */
SPECIALIZED void write_quad(const struct quad_run *r, const vec *weights, const ivec *keep,
                            int64_t at)
{
    static const int source_of_tap[] = {3, 3, 2, 3, 3, 2, 1, 1, 0};
    vec w[9];
    UNROLL
    for (int k = 0; k < 9; k++)
        w[k] = keep ? (vec)((ivec)weights[k] & keep[source_of_tap[k]]) : weights[k];
    const vec a = stored_load(r->from[0][0], at, LANES, r->is_short),
              b = stored_load(r->from[0][1], at, LANES, r->is_short);
    const vec c = stored_load(r->from[1][0], at, LANES, r->is_short),
              d = stored_load(r->from[1][1], at, LANES, r->is_short);
    const vec quad[4] = {vec_fma(w[8], a, vec_fma(w[6], b, vec_fma(w[2], c, w[0] * d))),
                         vec_fma(w[7], b, w[1] * d), vec_fma(w[5], c, w[3] * d), w[4] * d};
    UNROLL
    for (int i = 0; i < 4; i++)
        stored_store(r->to[i / 2][i % 2], at, quad[i], LANES, r->is_short);
}

SPECIALIZED void write_quads_as(struct quad_run r, const ivec *keep, bool is_short)
{
    r.is_short = is_short;
    const int64_t last = r.channels - LANES;
    for (int64_t n = r.quads; n > 0; n--) {
        const vec *w = (const vec *)r.filter;
        for (int64_t at = 0; at < last; at += LANES, w += 9)
            write_quad(&r, w, keep, at);
        write_quad(&r, w, keep, last);
        UNROLL
        for (int i = 0; i < 4; i++) {
            r.from[i / 2][i % 2] = stored_at(r.from[i / 2][i % 2], r.from_step[i / 2], is_short);
            r.to[i / 2][i % 2] = stored_at(r.to[i / 2][i % 2], r.to_step[i / 2], is_short);
        }
    }
}

SPECIALIZED void write_quads(const struct quad_run *r, const ivec *keep)
{
    if (LANES == LINE_FLOATS && r->is_short)
        write_quads_as(*r, keep, true);
    else
        write_quads_as(*r, keep, false);
}

static void run(const struct quad_run *r)
{
    ivec keep[4];
    bool is_at_border = false;
    UNROLL
    for (int i = 0; i < 4; i++) {
        keep[i] = (ivec){0} - !r->absent[i / 2][i % 2];
        is_at_border |= r->absent[i / 2][i % 2];
    }
    if (is_at_border)
        write_quads(r, keep);
    else
        write_quads(r, NULL);
}

const struct quad_kernel ISA_SYMBOL(quad_kernel) = {LANES, run};
