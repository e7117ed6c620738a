/* Keeps a request from overtaking what its client has already seen finish.
 *
 * Stops are answered at once and carried out afterwards, and a client's closing of a publication or
 * a subscription reaches the archive through the driver, by another way than its next request.
 *
 * Invariant: a request waits for the recordings it concerns that were ending when it came, and is
 * refused as busy only after the driver has caught up with its client.
 * Thread: the conductor.
 */
#pragma once

#include "archive/control/call.h"

/* Runs the handler when its time has come. Until then it returns LGN_CALL_LATER, and the request
 * must stay first on its image. */
int lgn_settling_run(struct lgn_call *call, lgn_call_handler *handler);

/* Whether the image's first request has been seen before, and waits. */
bool lgn_settling_holds(const struct lgn_archive_server *server, int64_t image_id);

/* The image's first request, if it has waited, waits no more. */
void lgn_settling_forget(struct lgn_archive_server *server, int64_t image_id);

void lgn_settling_close(struct lgn_archive_server *server);
