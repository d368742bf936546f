/* What the guards know of a layer's weights.
 *
 * A plain sum errs in proportion to S, the summed magnitudes of its own terms. Winograd's
 * algorithms err in proportion to |x| |w|, the 2-norms of everything that they mix. A guard lets
 * one run only where it can show that S is large enough beside that, without computing S. For any
 * t,
 *
 *     S  =  sum |x| |w|  >=  t sum |x| min(1, |w| / t)  >=  t (|x|_1 - deficit |x|_2)
 *
 * by Cauchy and Schwarz, where the deficit is the 2-norm of max(0, 1 - |w| / t): about the root of
 * how many weights are below t. That takes two norms of the input and one number for the weights.
 * Learned weights have a small deficit, and an input passes if it is spread over more terms than
 * that. Banded or pruned weights have a large one.
 *
 * An input channel whose weights are all small counts for as much less, in S and in the error. So
 * the norms are of x times its channel's size, and of w over it. */
#pragma once

#include "../product/panels.h"

/* The size of a channel whose weights are smaller still. It is stored negated, so that its inputs
 * add to the bound on the error and never to the bound on S. */
#define LEAST_SIZE 0x1p-60F
/* No guard vouches for an input's or a column's norm above these, so no transform overflows. */
#define MOST_INPUT_NORM 0x1p50F
#define MOST_COLUMN_NORM 0x1p40F

/* A format that scales its columns takes none with a smaller norm, but for 0. */
#define LEAST_SCALED_NORM 0x1p-100F

/* In reduced precision a sum may err by 2e-2 S, of which rounding it to bf16 may take a fifth. */
#define REDUCED_SHARE 1.6e-2

/* The S, over |x| |w|, at which that is four times the deviation of an error. The bound on S is met
 * only by inputs that lie just on a column's smallest weights, and is otherwise 10 times too low.
 */
static inline double ratio_for(double deviation)
{
    return 4 * deviation / REDUCED_SHARE;
}

/* The constants of a guard's test, chosen for normally distributed weights. A result passes if
 * |x|_1 - deficit |x|_2 >= reach * (the norm of the inputs that are mixed). */
struct margin {
    float level; /* t, over the root mean square of its column. */
    float reach;
};

/* The margin for sums of `terms` products that are accurate wherever S >= `ratio` |w| |mixed|. The
 * mixed inputs' norm is usually `spread` times that of a result's own. */
struct margin margin_for(double ratio, double spread, int64_t terms);

/* A view of the survey's arrays, which are packed after the weights that they describe. */
struct survey {
    const struct layer *layer;
    const struct panels *panels;
    const float *weights; /* A panel's weights start `panel->before * pitch` further on. */
    int64_t pitch;
    float least_weight; /* A channel of a column must be this large, unless the column is 0. */
    bool shuns_drift;   /* Long sums of one sign or of equal products are to be plain. */
    int phases;         /* Sets of taps that never meet in one result. */
    const uint8_t *phase_of_tap; /* NULL if there is only one phase. */

    float *sizes; /* By input channel: a power of two up to 1. */
    float *norms; /* By column, with the panels end to end. */
    /* By panel and phase, the largest of any column. Infinite if only plain sums will do. */
    float *deficits;
    float *peaks;  /* By panel: how many times the margin's reach its most peaked column needs. */
    float *worst;  /* The largest of all the panels' deficits, by phase, and then of their peaks. */
    float *shares; /* By panel and input channel: its part in the channel's size. */
};

int64_t survey_floats(const struct layer *layer, const struct panels *panels, int phases);
/* Points the last six members into `memory`. */
void survey_place(struct survey *survey, const float *memory);

/* These three run in order, the first and the last for each panel. The first finds the weights that
 * are not finite, and the columns of whole numbers, whose sums must be exact. The last returns
 * false if the panel needs plain sums. */
void survey_columns(const struct survey *survey, int64_t panel);
void survey_channels(const struct survey *survey);
bool survey_deficits(const struct survey *survey, int64_t panel, float level);
/* Writes the first group's sizes that many times, for a sum over several taps. */
void survey_repeat_sizes(const struct survey *survey, int64_t times, float *to);
/* Sets `worst` from what is known so far, and returns whether any panel needs plain sums. */
bool survey_conclude(const struct survey *survey);

struct survey_kernels {
    void (*columns)(const struct survey *survey, int64_t panel);
    void (*deficits)(const struct survey *survey, int64_t panel, float level);
};

ISA_DECLARE(struct survey_kernels, survey_kernels);
