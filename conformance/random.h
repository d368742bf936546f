/* One stream of seeded numbers, for one thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void random_seed(long seed);
int64_t between(int64_t low, int64_t high); /* Both included. */
double uniform(double low, double high);
bool one_in(int64_t n);

/* NOLINTNEXTLINE(bugprone-sizeof-expression): arrays of pointers are meant too. */
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define PICK(array) ((array)[between(0, COUNT(array) - 1)])
