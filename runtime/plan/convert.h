/* Conversions between layouts and places, as `reorder` steps of a plan. */
#pragma once

#include "builder.h"

/* Settles `to` if it is UNPLACED. `name` is the slot's. */
opd_status convert_tensor(struct builder *builder, const struct tensor *from, struct tensor *to,
                          const char *name);
/* Makes `*tensor` stand for the same values as `wanted` describes them, converting if need be. */
opd_status convert_input(struct builder *builder, struct tensor *tensor, const opd_desc *wanted,
                         const char *name);
/* The same for a problem's input, which takes the wanted layout itself if its own is OPD_ANY. */
opd_status convert_slot(struct builder *builder, struct problem *problem, int slot,
                        const opd_desc *wanted, struct tensor *converted);
/* For constant weights that are converted only to be packed. `constant` keeps its memory, and the
 * caller runs `conversion` if it needs the result, and destroys it, even on failure. */
opd_status convert_later(struct builder *builder, struct tensor *constant, const opd_desc *wanted,
                         const char *name, opd_plan **conversion);
