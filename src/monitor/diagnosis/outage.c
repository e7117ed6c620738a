/* Finds what keeps a server from taking a client or recording. */
#include <inttypes.h>

#include "monitor/diagnosis/checks.h"
#include "monitor/processes.h"
#include "monitor/standing.h"

/* About what a client takes to connect, publish and have that recorded. */
enum { COUNTERS_NEEDED = 16, DESCRIPTORS_NEEDED = 4 };

static const char RESUME[] = "If its process is stopped, let it continue. Otherwise restart it.";

static const struct {
    enum lgn_health_flag flag;
    const char *kind, *problem, *remedy;
} troubles[] = {
    {LGN_HEALTH_STUCK_RECORDER, "stuck-archive", "has a recorder that does not run",
     "Check its disk. If that answers, restart the server."},
    {LGN_HEALTH_STUCK_REPLAYER, "stuck-archive", "has a replayer that does not run",
     "Check its disk. If that answers, restart the server."},
    {LGN_HEALTH_STUCK_DISK, "stuck-disk", "has writes that do not finish",
     "Check its disk and the kernel's log, and that the server has memory and descriptors left."},
    {LGN_HEALTH_DIRECTORY, "archive-dir",
     "cannot record: its directory or catalog is read-only, or has been taken away",
     "`longeron errors` says which. Put that right; after a loss, restart the server."},
    {LGN_HEALTH_FAILED_RECORDING, "failed-recording", "has a recording that has failed",
     "`longeron errors` gives the cause. Remove it, then stop recording the stream and start "
     "again."},
    {LGN_HEALTH_STANDING_FILE, "standing-file",
     "found the file of a standing recording damaged, and is not making that recording",
     "Its log names the file, which is text. Ask again with `longeron record`, delete the file, "
     "and restart the server."},
    {LGN_HEALTH_RESCUE_WAITS, "rescue",
     "has published messages that are only in shared memory, since it cannot write them yet",
     "Its log gives the cause. Free or mend its disk, and do not reboot: it goes on by itself."},
    {LGN_HEALTH_NO_SESSIONS, "limit", "is at its limit of control sessions",
     "Close some, or raise --max-control-sessions."},
    {LGN_HEALTH_NO_RECORDINGS, "limit", "is at its limit of recordings",
     "Stop some, or raise aeron.archive.max.concurrent.recordings."},
    {LGN_HEALTH_NO_CREDENTIALS, "credentials",
     "cannot read its credentials file, so it rejects every login",
     "Restore the file, and let the server's user read it."},
};

void lgn_diagnose_damage(struct lgn_diagnosis *diagnosis, enum lgn_health_flag flag)
{
    if (lgn_diagnosis_health(diagnosis) & flag && !lgn_diagnosis_has(diagnosis, "damage"))
        lgn_diagnosis_add(diagnosis, "damage",
                          "`longeron verify` shows where. Restore it from a copy and restart the "
                          "server, or purge it.",
                          "The archive has found damage in a recording.");
}

static bool has_archive(const struct lgn_snapshot *snapshot)
{
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (counter->is.type_id == LGN_TYPE_ARCHIVE_CONTROL_SESSIONS)
            return true;
    return false;
}

static void check_standing(struct lgn_diagnosis *diagnosis,
                           const struct lgn_seen_standing *standing)
{
    if (standing->state == LGN_STANDING_RETRYING)
        lgn_diagnosis_add(diagnosis, "not-listening",
                          "Put that right, and the archive subscribes by itself.",
                          "Stream %d on %s cannot be recorded yet: %s.", standing->stream_id,
                          standing->channel, standing->problem);
    else if (standing->state > LGN_STANDING_RETRYING)
        lgn_diagnosis_add(diagnosis, "paused-recording",
                          standing->state == LGN_STANDING_DISK_FULL
                              ? "Make room, with `longeron purge` if need be, and it goes on by "
                                "itself. --min-free has the archive make room."
                              : "Check the disk. It goes on by itself once writes succeed.",
                          "The recording of stream %d on %s is paused: %s.", standing->stream_id,
                          standing->channel, standing->problem);
}

static void check_archive(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    const int64_t flags = lgn_diagnosis_health(diagnosis);
    if (*watch->archive_dir && !has_archive(&watch->now))
        lgn_diagnosis_add(diagnosis, "dead-archive",
                          "It has ended, or hung until the driver let it go. Start it again.",
                          "The archive in %s is not a client of the driver in %s.",
                          watch->archive_dir, watch->now.dir);
    else if (lgn_liveness_is_stuck(&watch->archive))
        lgn_diagnosis_add(diagnosis, "stuck-archive", RESUME,
                          "The archive has no heartbeat, so it answers no request.");
    else if (!(flags & LGN_HEALTH_OPEN))
        lgn_diagnosis_add(diagnosis, "starting",
                          "Wait for it. After a crash, it first checks the recordings that were "
                          "active.",
                          "The archive is still opening its directory, and answers no request.");

    for (size_t i = 0; i < LGN_COUNT_OF(troubles); i++)
        if (flags & troubles[i].flag)
            lgn_diagnosis_add(diagnosis, troubles[i].kind, troubles[i].remedy, "The archive %s.",
                              troubles[i].problem);
    lgn_diagnose_damage(diagnosis, LGN_HEALTH_NEW_DAMAGE);

    const struct lgn_seen_counter *counter;
    struct lgn_seen_standing standing;
    LGN_LIST_EACH (counter, &watch->now.counters)
        if (lgn_seen_standing_read(counter, &standing))
            check_standing(diagnosis, &standing);
}

static bool lacks_descriptors(const struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    bool lacks = lgn_diagnosis_health(diagnosis) & LGN_HEALTH_NO_DESCRIPTORS ||
                 lgn_process_spare_descriptors(snapshot->pid) < DESCRIPTORS_NEEDED;
    const struct lgn_seen_client *client;
    LGN_LIST_EACH (client, &snapshot->clients)
        if (lgn_seen_is_archive(client) && client->pid > 0 && client->pid != snapshot->pid)
            lacks |= lgn_process_spare_descriptors(client->pid) < DESCRIPTORS_NEEDED;
    return lacks;
}

static void check_driver(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    if (lgn_liveness_is_stuck(&diagnosis->watch->commands))
        lgn_diagnosis_add(diagnosis, "jammed-commands",
                          "A client has died or paused while writing one, which the driver gets "
                          "past after aeron.client.liveness.timeout. If it lasts, restart the "
                          "server.",
                          "The driver in %s is not taking the commands that wait for it.",
                          snapshot->dir);
    if (snapshot->counter_capacity - (int64_t)snapshot->counters.count < COUNTERS_NEEDED)
        lgn_diagnosis_add(diagnosis, "counters-full",
                          "New clients and streams will be refused. Close some, or raise "
                          "aeron.counters.buffer.length.",
                          "The driver in %s is using %zu of its %" PRId64 " counters.",
                          snapshot->dir, snapshot->counters.count, snapshot->counter_capacity);
    if (lacks_descriptors(diagnosis))
        lgn_diagnosis_add(diagnosis, "descriptors",
                          "Raise its limit on open files (ulimit -n, or LimitNOFILE for systemd).",
                          "The server has run out of file descriptors, or nearly.");
}

void lgn_diagnose_outages(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    const struct lgn_snapshot *snapshot = &watch->now;
    if (!snapshot->is_running) {
        lgn_diagnosis_add(diagnosis, "dead-server",
                          "Start it again with `longeron serve`, and then its clients. "
                          "`longeron errors` shows the last errors that it logged.",
                          "The driver in %s, process %" PRId64 ", has stopped or died.",
                          snapshot->dir, snapshot->pid);
    } else if (lgn_liveness_is_stuck(&watch->driver)) {
        lgn_diagnosis_add(diagnosis, "stuck-driver", RESUME,
                          "The driver in %s, process %" PRId64
                          ", has no heartbeat, so it takes no client.",
                          snapshot->dir, snapshot->pid);
    } else {
        check_driver(diagnosis);
        check_archive(diagnosis);
        lgn_diagnose_exhaustion(diagnosis);
    }
}
