/* Checks what the machine grants: disk, shared memory, access and socket buffers. */
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "monitor/diagnosis/checks.h"
#include "shm/cnc.h"
#include "shm/doorbell.h"
#include "wire/uri.h"

/* Twice the space at which an archive refuses new recordings by default. */
#define DISK_RESERVE (256 * LGN_MIB)
/* More than the log of one IPC stream takes by default. */
#define MEMORY_RESERVE (256 * LGN_MIB)
enum { DISK_NOTICE_MINUTES = 10 };

/* A tenth of a large file system is still plenty. */
static bool is_nearly_full(struct lgn_space space)
{
    return space.free < space.total / 10 && space.free < 1024 * LGN_MIB;
}

static void check_memory(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    if (is_nearly_full(watch->memory) && !lgn_diagnosis_has(diagnosis, "memory-full"))
        lgn_diagnosis_add(diagnosis, "memory-full",
                          "New streams will be refused. Enlarge it (for a container, --shm-size), "
                          "remove what dead programs left there, or lower term-length.",
                          "The shared memory that holds %s is nearly full: %s of %s is free.",
                          watch->now.dir, lgn_bytes_text(watch->memory.free).text,
                          lgn_bytes_text(watch->memory.total).text);
}

static const char FREE_SOME[] =
    "Recordings stop or pause when it is full. Free some space, for instance "
    "with `longeron purge`, or enlarge the disk.";

/* What a client of this user's must be able to do. Stock's driver has no doorbell. */
static void check_access(struct lgn_diagnosis *diagnosis)
{
    static const struct {
        const char *name;
        int mode;
    } needs[] = {{LGN_CNC_FILE, R_OK | W_OK},
                 {"publications", X_OK},
                 {"images", X_OK},
                 {LGN_DOORBELL_FILE, R_OK | W_OK}};
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    for (size_t i = 0; i < LGN_COUNT_OF(needs) - !snapshot->is_longeron; i++) {
        char path[PATH_MAX];
        /* The driver makes each log there. */
        const int mode = needs[i].mode | (snapshot->pid == getpid() ? W_OK : 0);
        if (lgn_path_join(path, snapshot->dir, needs[i].name) == 0 && eaccess(path, mode) < 0) {
            lgn_diagnosis_add(diagnosis, "no-access",
                              "Run clients as the server's user, or in its group with the server "
                              "under umask 007. If it is missing, restart the server.",
                              "This user cannot use %s: %s.", path, strerror(errno));
            return;
        }
    }
}

void lgn_diagnose_exhaustion(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    check_access(diagnosis);
    if (watch->memory.free < MEMORY_RESERVE)
        check_memory(diagnosis);
    const bool is_known = watch->disk.total > 0;
    if (!(lgn_diagnosis_health(diagnosis) & LGN_HEALTH_DISK_FULL) &&
        !(is_known && watch->disk.free == 0))
        return;
    char space[96] = "";
    if (is_known)
        lgn_format(space, sizeof space, ": %s of %s is free", lgn_bytes_text(watch->disk.free).text,
                   lgn_bytes_text(watch->disk.total).text);
    lgn_diagnosis_add(diagnosis, "disk-full", FREE_SOME,
                      "The disk that holds %s is too full to start a recording%s.",
                      *watch->archive_dir ? watch->archive_dir : "the archive", space);
}

static void check_disk(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_watch *watch = diagnosis->watch;
    const struct lgn_space disk = watch->disk;
    const int64_t minutes =
        watch->recording_rate > 0 ? disk.free / watch->recording_rate / 60 : INT64_MAX;
    if (disk.total == 0 || lgn_diagnosis_has(diagnosis, "disk-full") ||
        (disk.free >= DISK_RESERVE && !is_nearly_full(disk) && minutes >= DISK_NOTICE_MINUTES))
        return;
    char outlook[96] = "";
    if (minutes < 24 * 60)
        lgn_format(outlook, sizeof outlook, ", which lasts under %" PRId64 " min at %s a second",
                   minutes + 1, lgn_bytes_text(watch->recording_rate).text);
    lgn_diagnosis_add(diagnosis, "disk-full", FREE_SOME,
                      "The disk that holds %s is filling up: %s of %s is free%s.",
                      watch->archive_dir, lgn_bytes_text(disk.free).text,
                      lgn_bytes_text(disk.total).text, outlook);
}

/* The largest buffer that any socket asks for in one direction. */
struct wish {
    int64_t bytes;
    const char *channel;
};

static void note_wish(struct wish *wish, int64_t bytes, const char *channel)
{
    if (bytes > wish->bytes)
        *wish = (struct wish){bytes, channel};
}

static void note_parameter(struct wish *wish, const char *channel, const char *key)
{
    struct lgn_uri uri;
    int64_t bytes;
    if (strstr(channel, key) && lgn_uri_parse(&uri, lgn_span_of(channel)) == 0 &&
        uri.media == LGN_MEDIA_UDP && lgn_uri_get_size(&uri, key, 0, INT64_MAX, &bytes) > 0)
        note_wish(wish, bytes, channel);
}

static void check_wish(struct lgn_diagnosis *diagnosis, struct wish wish, const char *direction,
                       const char *limit_name)
{
    const int64_t limit = lgn_kernel_buffer_setting(limit_name);
    if (limit == 0 || wish.bytes <= limit)
        return;
    char remedy[160];
    lgn_format(remedy, sizeof remedy,
               "Run `sysctl -w net.core.%s=%" PRId64 "` as root, and then open the channel again.",
               limit_name, wish.bytes);
    lgn_diagnosis_add(diagnosis, "socket-buffer", remedy,
                      "The kernel caps %s buffers at %s, but %s asks for %s.", direction,
                      lgn_bytes_text(limit).text, wish.channel, lgn_bytes_text(wish.bytes).text);
}

static void check_socket_buffers(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    struct wish receive = {0}, send = {0};
    const struct lgn_seen_stream *stream;
    LGN_LIST_EACH (stream, &snapshot->streams) {
        struct wish *wish = stream->is_image ? &receive : &send;
        note_wish(wish, stream->socket_buffer, stream->channel);
        note_parameter(wish, stream->channel, stream->is_image ? "so-rcvbuf" : "so-sndbuf");
    }
    const struct lgn_seen_subscription *subscription;
    LGN_LIST_EACH (subscription, &snapshot->idle_subscriptions)
        note_parameter(&receive, subscription->channel, "so-rcvbuf");
    check_wish(diagnosis, receive, "receive", "rmem_max");
    check_wish(diagnosis, send, "send", "wmem_max");
}

void lgn_diagnose_host(struct lgn_diagnosis *diagnosis)
{
    check_memory(diagnosis);
    check_disk(diagnosis);
    if (diagnosis->watch->now.is_running)
        check_socket_buffers(diagnosis);
}
