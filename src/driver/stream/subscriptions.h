/* Opens and closes subscriptions and their destinations.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "driver/stream/subscription_link.h"

/* May return LGN_NOT_YET. It has no images until lgn_sub_link(), which follows the reply. */
int lgn_sub_open(struct lgn_streams *streams, const struct lgn_channel *channel,
                 const struct lgn_command *command, struct lgn_sub **sub);
void lgn_sub_link(struct lgn_sub *sub);
void lgn_sub_close(struct lgn_sub *sub, enum lgn_unlink_reason reason);

/* Offers again the images that subscriptions could not be given. */
void lgn_subs_tick(struct lgn_streams *streams);

struct lgn_sub *lgn_sub_find(const struct lgn_streams *streams, int64_t id);

/* Each confirms the command itself, because images come or go after that. Adding may return
 * LGN_NOT_YET. */
int lgn_sub_add_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                            const struct lgn_command *command);
int lgn_sub_remove_destination(struct lgn_sub *sub, const struct lgn_channel *channel,
                               const struct lgn_command *command);
