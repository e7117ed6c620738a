/* A session's messages that its publication has had no room for.
 *
 * Invariant: messages leave in the order in which they came, each once. Zero is an empty outbox.
 */
#pragma once

#include "wire/archive_message.h"

struct lgn_outbox {
    uint8_t *bytes; /* Each message follows its length, an int32_t. */
    size_t head, tail, capacity;
};

static inline size_t lgn_outbox_length(const struct lgn_outbox *outbox)
{
    return outbox->tail - outbox->head;
}

int lgn_outbox_add(struct lgn_outbox *outbox, const struct lgn_archive_message *message);

/* Returns how many messages went, or fails as lgn_offer() does for anything but back pressure. */
int lgn_outbox_flush(struct lgn_outbox *outbox, struct lgn_publication *publication);

void lgn_outbox_free(struct lgn_outbox *outbox);
