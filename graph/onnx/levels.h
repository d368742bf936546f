/* When each tensor is known. A node that needs the values of some data, to decide a shape or a
 * path, is one level after the node that computes it. A level's nodes are planned together. */
#pragma once

#include "../model/program.h"
#include "importer.h"

enum knowledge {
    CONSTANT, /* It follows from the file. */
    STATIC,   /* It follows from shapes and fixed values, so planning can work it out. */
    DATA
};

struct timing {
    enum knowledge knowledge;
    int level;
    /* For a symbol: its values are there when its level is planned. For a node: it is an If or a
     * Loop that runs as a stage, after its level's network. */
    bool stands_apart;
};

struct levels {
    struct timing *symbols, *nodes; /* By number. */
};

struct levels levels_new(const struct source *root, struct scope *scope);
/* For a graph that is a program of its own. Returns its last level. */
int find_levels(const struct levels *levels, const struct source *source);
/* Whether the model has several levels, or a loop: see opd_model_info.is_dynamic. */
bool is_dynamic(const struct source *root, struct scope *scope);
