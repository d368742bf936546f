/* What `run` does with the tensors that it has computed. Entries with no slot are skipped. */
#ifndef CLI_RESULTS_H
#define CLI_RESULTS_H

#include "../json.h"
#include "../op/loaded_op.h"

/* Before the work, since that is a better time to find a file that cannot be written. */
void results_open(struct loaded_tensor *outputs, int count);
void results_save(const struct loaded_tensor *outputs, int count);
/* A summary of each that was not saved, or with `json`, a member that describes them all. */
void results_print(const struct loaded_tensor *outputs, int count, struct json *json);

void json_shape(struct json *json, const char *key, const opd_desc *desc);

#endif
