/* All the standing recordings: those in the settings, those in the directory, and the requests that
 * add and remove them.
 *
 * Invariant: a request is answered only once the directory has its outcome, durably.
 * Thread: the conductor. Their files are written on a worker.
 */
#pragma once

#include "archive/standing/standing.h"

struct lgn_standings {
    struct lgn_archive_context *archive;
    struct lgn_recording_subscriptions *subscriptions;
    struct lgn_control_sessions *sessions;
    struct lgn_worker *worker;
    struct lgn_list list; /* Each begins with a struct lgn_standing. Oldest first. */
    int64_t next_serial;
    int64_t file_changes; /* Rises whenever the directory's may have changed. */
    bool has_damaged_file;
    struct lgn_task task;
};

/* For a server that may open them later: whether those in the settings are well formed. */
int lgn_standings_check(const struct lgn_archive_config *config);

/* Reads the settings and the directory, and begins to subscribe. It blocks. It may be called again
 * once all have ended. */
int lgn_standings_open(struct lgn_standings *standings, struct lgn_worker *worker);

/* Whether each has been subscribed, or refused, at least once. */
bool lgn_standings_are_in_place(const struct lgn_standings *standings);

/* Call it about once a second. Returns the flags that it adds to the archive's health. */
int64_t lgn_standings_look(struct lgn_standings *standings);

/* For shutting down, or stepping down. The list is empty once all have ended. */
void lgn_standings_stop(struct lgn_standings *standings);
void lgn_standings_close(struct lgn_standings *standings);

/* The one that has this key, or NULL. */
struct lgn_standing *lgn_standing_find(const struct lgn_standings *standings, const char *key);

/* Each returns as a request's handler does. The first takes over the definition. */
int lgn_standings_add(struct lgn_standings *standings, struct lgn_standing_definition *definition,
                      struct lgn_control_request *request);
int lgn_standings_remove(struct lgn_standings *standings, struct lgn_standing *standing,
                         struct lgn_control_request *request);
