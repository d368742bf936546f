/* What `run` does with the tensors that it has computed. Entries with no slot are skipped. */
#pragma once

#include "../json.h"
#include "../op/loaded_op.h"

/* Before the work, since that is a better time to find a file that cannot be written. */
void results_open(struct loaded_tensor *outputs, int count);
void results_save(const struct loaded_tensor *outputs, int count);
/* A summary of each that was not saved. */
void results_print(const struct loaded_tensor *outputs, int count);
/* An array that describes them all. */
json_t *json_results(const struct loaded_tensor *outputs, int count);
json_t *json_shape(const opd_desc *desc);
