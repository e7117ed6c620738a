/* A change, from submission to `done`. */
#pragma once

#include "store/catalog/step.h"
#include "store/change.h"

struct lgn_change_request {
    struct lgn_change change;
    struct lgn_change_request *next;
    struct lgn_catalog_slot *strings; /* Owns those of `change.entry`. */
    int64_t id;                       /* As submitted: the batch gives a new recording its own. */
    struct lgn_pending_stop pending_stop; /* For a STOP. */

    /* Planned: at most two steps, and what the catalog then holds. A NULL slot drops the entry. */
    struct lgn_step *steps[2];
    struct lgn_catalog_slot *slots[2];
    int step_count;
    int64_t result;

    bool is_decided; /* The steps are in the intent, so they happen even if this attempt fails. */
    struct lgn_outcome outcome;
    struct lgn_outcome partial; /* A failure that does not stop the steps. */
};

/* Frees its steps and their slots. */
void lgn_change_request_unplan(struct lgn_change_request *request);
void lgn_change_request_free(struct lgn_change_request *request);
