/* A client's request to record what a standing recording records already. It gets no recordings of
 * its own: it is sent the signals of the standing one's. To stop, it has those stopped, and the
 * standing recording goes on in new ones.
 *
 * Invariant: a pause does not show, so a client that waits for a position goes on waiting.
 * Thread: the conductor.
 */
#pragma once

#include "archive/standing/image.h"

struct lgn_attachment {
    struct lgn_standing_definition definition;
    struct lgn_requester requester;
    int64_t subscription_id;
    bool auto_stop;
};

/* Takes over the definition, whatever the result. `images` are struct lgn_standing_image. */
int lgn_attachment_add(struct lgn_list *attachments, const struct lgn_list *images,
                       const struct lgn_attachment *attachment);

/* Has the recordings that it has been told of stopped, and frees it. */
void lgn_attachment_stop(struct lgn_list *attachments, const struct lgn_list *images,
                         struct lgn_attachment *attachment);

bool lgn_attachments_want(const struct lgn_list *attachments,
                          const struct lgn_standing_image *image);

void lgn_attachments_free(struct lgn_list *attachments);

/* Sends the signals that an image's last step calls for. */
void lgn_attachments_tell(struct lgn_list *attachments, struct lgn_standing_image *image);
