/* What a server would find on a host's disk if it started now. The real store loads a copy of the
 * disk, so the run is left as it was, and no time passes. Only a host's process can take one. */
#pragma once

#include "sim/system/model.h"
#include "store/entry.h"
#include "store/membership.h"

enum sim_image_flags { SIM_AFTER_POWER_CUT = 1, SIM_WITH_TIMES = 2 };

struct sim_stored_message {
    struct sim_message *message;
    int64_t time_ns; /* With SIM_WITH_TIMES; 0 if it has none. */
};

struct sim_stored_recording {
    struct lgn_catalog_entry entry; /* Without strings. */
    uint32_t strings_digest;
    struct lgn_list messages; /* struct sim_stored_message */
    int64_t damaged_at;       /* The first such position, or -1. */
    int64_t not_copied_from;  /* In a bucket: where such a gap begins, or -1. */
};

struct sim_image {
    const struct sim_site *site;
    struct lgn_membership membership;
    struct lgn_list recordings; /* struct sim_stored_recording */
    int64_t next_id;
    int64_t *ids;       /* By message number: a recording that has it, or -1. */
    bool *is_set_aside; /* Likewise. */
    int64_t count;      /* Of those. */
};

void sim_image_take(struct sim_image *image, const struct sim_site *site, int flags);

/* What the URL of its tier gives, with times. */
void sim_image_take_bucket(struct sim_image *image, const struct sim_site *site);

void sim_image_free(struct sim_image *image);

/* NULL if it has no such recording. */
const struct sim_stored_recording *sim_image_find(const struct sim_image *image, int64_t id);

static inline bool sim_image_has(const struct sim_image *image, const struct sim_message *message)
{
    return message->number < image->count && image->ids[message->number] >= 0;
}

/* As a power cut would leave it; zeros if there is none. Any process may ask. */
struct lgn_membership sim_durable_membership(const struct sim_site *site);
