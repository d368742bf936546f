/* A classifier's likeliest classes. */
#ifndef CLI_MODEL_CLASSES_H
#define CLI_MODEL_CLASSES_H

#include "../args.h"
#include "../json.h"
#include "../tensors/tensor.h"

struct classes {
    int64_t count, top;
    char **labels; /* NULL without a labels file. */
};

/* Dies if the labels do not fit `scores`, which has a row for each item of its batch. */
struct classes classes_read(const struct args *args, const opd_desc *scores);
/* Prints them, or unless `json` is NULL, adds them to that object. */
void classes_print(const struct classes *classes, const struct tensor *scores, json_t *json);
void classes_free(struct classes *classes);

#endif
