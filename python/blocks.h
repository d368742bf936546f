/* The memory of outputs. Fresh pages cost a fault each, which for a decoder's cache takes longer
 * than copying it. So the block of an array that Python has dropped waits for a later run. */
#pragma once

#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <stdbool.h>

/* A Python object, of which each session has one. */
struct recycler;

struct block {
    void *data; /* Aligned to 64 bytes. NULL if there is no memory. */
    size_t room;
};

/* Adds the type Recycler to the module. */
bool add_block_types(PyObject *module);
extern PyObject *recycler_type;

/* These three need no GIL. */
struct block take_block(struct recycler *recycler, size_t bytes);
void give_block_back(struct recycler *recycler, struct block block);
/* A run has ended, whose outputs took that many bytes. About as much may now lie idle. */
void note_demand(struct recycler *recycler, size_t bytes);

/* An object with the buffer protocol, which owns the block from now on, even if it is NULL. */
PyObject *wrap_block(struct recycler *recycler, struct block block);
