/* Keeps an archive directory to one owner among hosts that share it, even if no lock reaches from
 * one to another and their clocks differ.
 *
 * Each contender makes a file in longeron/owners/, and owns the directory once it has seen no other
 * there. It touches the file at every beat. One that has seen another's file untouched for ten
 * beats removes it, and waits for four more.
 *
 * Invariant: an owner changes nothing unless it has seen its file within the last four beats.
 * Thread: the lease has one of its own. Any may check it.
 */
#pragma once

#include "base/bits.h"

#define LGN_OWNERS_DIRECTORY "longeron/owners"

struct lgn_lease;

/* The caller holds the kernel's lock on the directory, and keeps `directory` and `path` alive. */
struct lgn_lease_config {
    int directory;
    const char *path;
    uint64_t boot_id, device; /* Whoever has both the same sees that lock. */
    bool is_local;            /* The file system is one that only this kernel can have mounted. */
    int64_t beat_ns;
};

/* Fails with -EBUSY, and a message, if another is alive there. */
int lgn_lease_take(struct lgn_lease **lease, const struct lgn_lease_config *config);

/* Has the lease ask `is_ours` too, whenever it looks at its file. There can be one. */
void lgn_lease_add_witness(struct lgn_lease *lease, bool (*is_ours)(void *context), void *context);

/* NULL is fine. */
void lgn_lease_release(struct lgn_lease *lease);

/* Whether lgn_lease_check() would succeed without asking the disk. NULL always is. */
bool lgn_lease_is_fresh(const struct lgn_lease *lease);

/* Returns 0 if the directory may be changed, -ENOLCK if it is lost for good, or the disk's failure.
 * Sets no message. */
int lgn_lease_check(struct lgn_lease *lease);
