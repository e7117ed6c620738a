/* Has the store look after its directory, and tells when that keeps the archive from recording.
 *
 * Thread: the conductor. Any may ask for the health.
 */
#pragma once

#include <stdatomic.h>

#include "archive/archive.h"

struct lgn_disk_watch {
    _Atomic int trouble;
    int64_t report_due_ns;
};

/* Call it about once a second. */
void lgn_disk_watch_look(struct lgn_archive_server *server);
