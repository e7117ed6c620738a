#include "archive/runtime/disk_watch.h"

#include "archive/server.h"
#include "store/upkeep.h"

/* Often enough for doctor, which goes by the last minute's errors. */
#define REPORT_INTERVAL_NS (10 * LGN_SECOND)

void lgn_disk_watch_look(struct lgn_archive_server *server)
{
    struct lgn_disk_watch *watch = &server->disk_watch;
    int rc = lgn_store_keep_up(server->store);
    if (rc == 0) {
        watch->report_due_ns = 0;
        const int64_t space = lgn_store_free_space(server->store);
        rc = space >= 0 && space <= server->config.low_space_threshold ? -ENOSPC : 0;
    } else if (server->now.ns >= watch->report_due_ns) {
        watch->report_due_ns = lgn_server_after(server, REPORT_INTERVAL_NS);
        lgn_server_report(server, "%s", lgn_errmsg());
    }
    atomic_store(&watch->trouble, rc);
}

int lgn_archive_server_health(const struct lgn_archive_server *server)
{
    const int rc = atomic_load(&server->disk_watch.trouble);
    if (rc == -ENOSPC)
        return lgn_fail(rc, "the archive's disk is too full to start a recording; free some space");
    if (rc < 0)
        return lgn_fail(rc, "the archive cannot record, since its directory or catalog has been "
                            "taken away; longeron errors says more");
    return 0;
}
