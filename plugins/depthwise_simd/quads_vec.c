#include "quads.h"

#include "../common/vec.h"

SPECIALIZED void write_quad(const struct quad_run *r, const vec *w, int64_t at)
{
    const vec a = vec_load(r->from[0][0] + at), b = vec_load(r->from[0][1] + at);
    const vec c = vec_load(r->from[1][0] + at), d = vec_load(r->from[1][1] + at);
    vec_store(r->to[0][0] + at, vec_fma(w[8], a, vec_fma(w[6], b, vec_fma(w[2], c, w[0] * d))));
    vec_store(r->to[0][1] + at, vec_fma(w[7], b, w[1] * d));
    vec_store(r->to[1][0] + at, vec_fma(w[5], c, w[3] * d));
    vec_store(r->to[1][1] + at, w[4] * d);
}

static void run(const struct quad_run *given)
{
    struct quad_run r = *given;
    const int64_t last = r.channels - LANES;
    for (int64_t n = r.quads; n > 0; n--) {
        const vec *w = (const vec *)r.filter;
        for (int64_t at = 0; at < last; at += LANES, w += 9)
            write_quad(&r, w, at);
        write_quad(&r, w, last);
        UNROLL
        for (int i = 0; i < 4; i++) {
            r.from[i / 2][i % 2] += r.from_step[i / 2];
            r.to[i / 2][i % 2] += r.to_step[i / 2];
        }
    }
}

const struct quad_kernel ISA_SYMBOL(quad_kernel) = {LANES, run};
