/* SLOT_scale and SLOT_zero_point: attributes on the command line, and part of a descriptor in C. */
#ifndef CLI_OP_QUANTIZATION_H
#define CLI_OP_QUANTIZATION_H

#include "../args.h"

/* The length of the SLOT in such a name, or 0 if it is not one. */
size_t quantization_slot_length(const char *attr);

/* Gives `desc` the slot's values, if it has any. A list goes along the axis of its channels. */
void quantization_read(opd_desc *desc, const char *slot, uint32_t flags, const struct pairs *attrs);
void quantization_free(opd_desc *desc);

#endif
