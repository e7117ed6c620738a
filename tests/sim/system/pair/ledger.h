/* The promises of a pair: which disk owes which message. The checks read images of the disks, so
 * each must run in a host's process. */
#pragma once

#include "sim/system/image.h"
#include "sim/system/pair/pair.h"

/* ---- What clients have been told ---- */

/* It stays on that disk, in a recording or set aside. */
void sim_owe_durable(const struct sim_site *site, const struct sim_message *message);

/* The server has called this message of recording `id` replicated, and so all before it. */
void sim_owe_replicated(const struct sim_site *site, int64_t id, const struct sim_message *message);

/* The source's confirmed messages, for sim_owe_backup() once a backup of it has succeeded. */
struct lgn_list sim_confirmed_at(const struct sim_site *site);
void sim_owe_backup(const struct lgn_list *confirmed);

/* ---- What takes a promise back ---- */

/* That server is asked to delete what the recording has between these positions. */
void sim_release_range(const struct sim_site *site, const struct sim_recording *recording,
                       int64_t from, int64_t to);

/* The site has an empty disk, or else a copy of the disk of `like`. */
void sim_note_new_disk(const struct sim_site *site, const struct sim_site *like);

/* A run has one such fault at most. */
void sim_note_damage(const struct sim_site *site, const struct sim_message *message);
bool sim_is_damage_done(void);

/* ---- Checks ---- */

/* Whether it must lie in a recording on that disk. */
bool sim_is_owed(const struct sim_site *site, const struct sim_message *message);

/* After a power cut, the disk would have all that it owes. A primary's has all that was confirmed.
 */
void sim_check_disk(const struct sim_site *site, bool is_primary);
