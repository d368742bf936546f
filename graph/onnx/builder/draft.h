/* A model while it is built. What the caller gives is copied straight into the structs of source.h,
 * and a graph's names are checked when it is complete. */
#pragma once

#include "../../util/snapshot.h"
#include "../importer.h"

/* What a graph and its subgraphs share. */
struct draft {
    struct scope temp;  /* It goes with the builder. */
    struct scope *kept; /* The model's. */
    opd_model *model;   /* NULL if this is only a question about a node. */
    const char *name;
    struct snapshot *snapshot; /* NULL, or where large copies go. */
    int symbols, expanding;    /* The second counts the calls of `expand` that have not returned. */
    opd_status failure;
    char message[MESSAGE_SIZE];
};

struct opd_builder {
    struct draft *draft;
    opd_builder *owner; /* NULL unless it is a subgraph. */
    struct source *source;
    struct list inputs;    /* opd_onnx_value, with those that turn out to be weights. */
    struct symbol **table; /* By the hash of their names. */
    size_t room;           /* A power of two. */
    bool is_complete;
};

/* ---- weights.c ---- */

/* Copies one of the caller's structs, which may be of another version, into `ours`. */
void take_struct(void *ours, size_t size, const void *theirs, const char *type);
#define TAKE(type, ours, theirs) \
    type ours;                   \
    take_struct(&(ours), sizeof(type), (theirs), #type)

/* `name` is for messages. */
struct weights *take_weights(const struct draft *draft, const opd_onnx_tensor *given,
                             const char *name);

/* ---- link.c ---- */

/* The graph's one symbol of that name, and a new symbol that no name leads to. */
struct symbol *symbol_named(opd_builder *builder, const char *name);
struct symbol *new_symbol(opd_builder *builder, const char *name);
/* Returns the symbol, or refuses it if something defines it already. */
struct symbol *undefined(struct symbol *symbol);
/* Completes the graph, and fills in the rest of its source. Its bodies have been linked. */
void link_graph(opd_builder *builder);
/* Fills in `graphs`, and numbers all their symbols and nodes. */
void number_graphs(struct source *root, struct scope *scope);

/* ---- nodes.c ---- */

/* A copy of the node with no importer yet, which is not in the graph. */
struct source_node take_node(opd_builder *builder, const opd_onnx_node *given);
/* Gives a Loop the count and the condition as omitted inputs, if it has too few to list them. */
void pad_loop_inputs(opd_builder *builder, struct source_node *node);
void list_node(opd_builder *builder, const opd_onnx_node *given);

/* A node that the caller did not give, and so no plugin is offered. `like` is NULL, or has its name
 * and its attributes. */
void add_own_node(opd_builder *builder, const struct importer *importer,
                  struct symbol *const *inputs, size_t count, struct symbol *output,
                  const struct source_node *like);

/* ---- maps.c ---- */

/* Makes a Loop of a Scan or a SequenceMap, and of its body, which has not been linked. */
void become_loop(opd_builder *builder, struct source_node *node, opd_builder *body);

/* ---- sequences.c ---- */

/* Notes what a sequence is made of, if that is plain. Returns whether a node that reads such a
 * sequence has been replaced by one that reads those tensors, and so needs no stage. */
bool skips_sequence(opd_builder *builder, const struct source_node *node);
/* Sets `is_sequence` throughout the graph and its bodies, and refuses one that is out of place. */
void find_sequences(const struct source *source);

/* ---- phases.c ---- */

void mend_phases(const struct source *source);

/* ---- finish.c ---- */

void finish_model(opd_builder *builder);
