/* Sees publications from their first handle to their end. */
#pragma once

#include "driver/stream/publication.h"

extern const struct lgn_stream_ops lgn_pub_ops;

void lgn_pub_enter(struct lgn_pub *pub, enum lgn_pub_state state);

/* Replies to the command, and then gives a new publication its subscribers. */
void lgn_pub_add_handle(struct lgn_pub *pub, const struct lgn_command *command, bool is_stock);

void lgn_pub_remove_handle(struct lgn_pub *pub, bool is_stock, bool revoke);

/* Takes an IPC publication from its subscribers for a while, and tells its publishers why. */
void lgn_pub_reject(struct lgn_pub *pub, struct lgn_span reason);

/* Frees a publication that never became active, or that the sender has let go. */
void lgn_pub_discard(struct lgn_pub *pub);

/* Lets a publication that is over go early, since a new one wants its session id. Returns whether
 * the id is free. It may remove the publication from the driver's list. */
bool lgn_pub_make_way(struct lgn_pub *pub);

/* Lets a publication go if only a recorder keeps it, and returns whether it did. */
bool lgn_pub_give_way(struct lgn_pub *pub, const char *cause);

/* The same for the oldest such, if a shortage has been noted. Returns whether memory is about to be
 * freed. */
bool lgn_pubs_free_memory(struct lgn_streams *streams);

/* `elapsed_ns` leaves out any time for which the driver was paused. */
void lgn_pubs_tick(struct lgn_streams *streams, int64_t elapsed_ns);
