/* The valid name that is nearest to a mistyped one. */
#pragma once

#include "../util/label.h"

/* Offer every valid name, then ask for the hint. */
struct suggestion {
    const char *typed, *nearest;
    int distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);
/* "; the nearest is 'NAME'", or nothing if none was offered. */
struct label suggestion_hint(const struct suggestion *suggestion);
