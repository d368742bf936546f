/* Each weight's gradient has a term for every output pixel, which may be too many for oneDNN's one
 * running sum. So it gets the outputs in pieces of one shape: a few images, or a part of one. We
 * add the pieces' gradients in doubles. */
#pragma once

#include "../library/program.h"

/* One piece as a layer of its own. An axis that is cut has no padding: the piece's input is then a
 * copy with zeros in its place, as there are past the end of the last piece. */
opd_conv_params piece_params(const opd_conv_params *whole);

enum { PIECE_INPUT, PIECE_GRADS }; /* The program's movable addresses. */

struct pieces {
    opd_conv_params params;
    int64_t count;
    bool overhangs;           /* Zero gradients, past the end of an axis, meet real inputs. */
    struct address copies[2]; /* As the movable addresses. */
    struct address totals;
};

/* During `prepare`. It reserves scratch. */
struct pieces pieces_plan(struct program *program);
/* Runs the program on each piece, and leaves the total in the output. */
opd_status pieces_run(const opd_call *call, const struct pieces *pieces);
