/* Between the command's own tensors and memory in any layout and place. These die rather than fail.
 */
#ifndef CLI_TENSORS_TRANSFER_H
#define CLI_TENSORS_TRANSFER_H

#include "tensor.h"

/* On the host, every byte is 0xff: a float that nothing writes is NaN. */
void *memory_create(opd_context *context, const opd_desc *desc);
void memory_destroy(opd_context *context, const opd_desc *desc, void *memory);

void memory_write(opd_context *context, const opd_desc *desc, void *memory, const void *row_major);
struct tensor memory_read(opd_context *context, const opd_desc *desc, const void *memory);

#endif
