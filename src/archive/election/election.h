/* Elects the primary of a pair through etcd. docs/etcd.md has the keys.
 *
 * etcd holds a lease, and a record of the archive: its id, its epoch, and its holders, which are
 * the members that have all that was ever confirmed as replicated. Only a holder may take the
 * lease, and each taking raises the epoch.
 *
 * Invariant: the record names no standby but `confirms_with`, so whatever the primary confirms with
 * that one, every holder has.
 * Thread: the conductor, which none of these calls keeps waiting. etcd is called from another.
 */
#pragma once

#include "archive/config.h"
#include "archive/election/candidacy.h"

struct lgn_election;

/* Checks the settings and loads libcurl, but calls nobody until the first candidacy. `wake` is
 * called, on any thread, after each change of state. */
int lgn_election_open(struct lgn_election **election, const struct lgn_archive_config *config,
                      void (*wake)(void *context), void *context);

/* It is copied, and acted on at once. Poll before relying on the state again: what etcd allowed
 * the last candidacy, it may not allow this one. */
void lgn_election_set_candidacy(struct lgn_election *election,
                                const struct lgn_candidacy *candidacy);

/* Copies the state and returns true if it has changed since the last call. Otherwise it is one
 * load.
 */
bool lgn_election_poll(struct lgn_election *election, struct lgn_election_state *state);

/* Revokes any lease, waiting at most a second for that. NULL is fine. */
void lgn_election_close(struct lgn_election *election);
