/* The archive's settings. Fields are plain, so that a table can fill them by offset.
 *
 * Strings are borrowed, and must outlive the archive. NULL and "" both mean unset. The comment
 * beside a field gives its property after "aeron.archive.", or in full where Aeron has none.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* longeron.record.NAME=CHANNEL STREAM [remote] */
struct lgn_declared_recording {
    const char *name, *text;
};

struct lgn_archive_config {
    const char *aeron_dir;     /* The driver's directory. Unset: the client's default. */
    int64_t driver_timeout_ns; /* aeron.driver.timeout */
    bool has_own_driver;       /* It runs in this process, and starts and stops with the archive. */
    int64_t first_start_ns;    /* That driver's lgn_driver_first_start(), or 0. */
    int64_t archive_id;        /* id. -1: drawn from the driver at each start. */

    /* Files. */
    const char *dir;             /* dir */
    bool delete_dir_on_start;    /* dir.delete.on.start */
    const char *mark_file_dir;   /* mark.file.dir. Unset: `dir`. */
    int64_t error_buffer_length; /* error.buffer.length */
    int64_t segment_length;      /* segment.file.length */
    int64_t file_io_max_length;  /* file.io.max.length */
    int64_t low_space_threshold; /* low.storage.space.threshold */
    const char *checksum;        /* record.checksum: CRC-32C, CRC-32, none or a class name. */
    const char *sync;            /* longeron.sync: interval, always, never. Unset: by level. */
    int64_t sync_interval_ns;    /* longeron.sync.interval */
    int64_t file_sync_level;     /* file.sync.level: 0 selects interval, 1 and 2 always. */

    /* Standing recordings. */
    const struct lgn_declared_recording *declared;
    size_t declared_count;
    const char *when_disk_full; /* longeron.when.disk.full: hold, or drop. */

    /* Retention, as text with units that Aeron's settings lack. All unset: nothing is deleted. */
    const char *retain_bytes;   /* longeron.retain.bytes */
    const char *retain_age;     /* longeron.retain.age */
    const char *min_free;       /* longeron.min.free */
    const char *retain_streams; /* longeron.retain.streams */
    const char *hold;           /* longeron.hold. Unset: as the directory has it. */
    /* How far past those limits it keeps what a standby lacks. */
    const char *standby_extra_bytes; /* longeron.standby.extra.bytes */
    const char *standby_extra_age;   /* longeron.standby.extra.age */

    /* Compression and the cold tier. Ages are text, as above. */
    const char *compress_after;   /* longeron.compress.after. Unset: with a tier 0, else never. */
    const char *tier;             /* longeron.tier: a URL. Unset: as the directory has it. */
    const char *tier_after;       /* longeron.tier.after. Unset: local copies stay. */
    int64_t tier_delete_delay_ns; /* longeron.tier.delete.delay */
    bool tier_take_over;          /* longeron.tier.take.over */
    bool tier_uses_metadata;      /* longeron.tier.metadata.credentials */

    /* Control. */
    bool control_enabled;              /* control.channel.enabled */
    bool control_sparse;               /* control.term.buffer.sparse */
    const char *control_channel;       /* control.channel. Unset: no requests over UDP. */
    int64_t control_stream_id;         /* control.stream.id */
    const char *local_control_channel; /* local.control.channel */
    int64_t local_control_stream_id;   /* local.control.stream.id */
    int64_t control_term_length;       /* control.term.buffer.length */
    int64_t control_mtu;               /* control.mtu.length */
    int64_t connect_timeout_ns;        /* connect.timeout */
    int64_t ping_interval_ns;          /* session.liveness.check.interval */
    const char *authenticator;         /* authenticator.supplier: a class name. */
    const char *authoriser;            /* authorisation.service.supplier: a class name. */
    const char *credentials_file;      /* longeron.credentials.file */

    /* Recording events. */
    bool events_enabled;        /* recording.events.enabled */
    const char *events_channel; /* recording.events.channel */
    int64_t events_stream_id;   /* recording.events.stream.id */

    /* Replay and replication. */
    int64_t replay_linger_ns;             /* replay.linger.timeout. -1: the driver's own linger. */
    const char *replication_channel;      /* replication.channel. Unset: what faces the source. */
    const char *control_response_channel; /* control.response.channel. Unset: the same. */
    int64_t control_response_stream_id;   /* control.response.stream.id */
    int64_t message_timeout_ns;           /* message.timeout */

    /* A pair. */
    const char *standby_of; /* longeron.standby.of: HOST:PORT, or a control channel. */
    const char *advertise;  /* longeron.advertise: HOST:PORT. Unset: the control channel's. */
    const char *login_file; /* longeron.login.file: user:secret, for the other server. */

    /* Its election. */
    const char *etcd;      /* longeron.etcd: URLs, with commas between. Unset: none. */
    int64_t etcd_lease_ns; /* longeron.etcd.lease */
    const char *etcd_ca, *etcd_cert, *etcd_key; /* longeron.etcd.ca, .cert, .key: PEM files. */
    const char *etcd_login_file;                /* longeron.etcd.login.file: user:secret. */

    /* Limits. */
    int64_t max_recordings;   /* max.concurrent.recordings; -1 goes by the descriptors. */
    int64_t max_replays;      /* max.concurrent.replays */
    int64_t max_sessions;     /* longeron.max.control.sessions */
    int64_t max_queued_bytes; /* longeron.max.queued.responses: unsent bytes of one session. */

    /* Monitoring. */
    int64_t conductor_cycle_threshold_ns; /* conductor.cycle.threshold */
    int64_t recorder_cycle_threshold_ns;  /* recorder.cycle.threshold */
    int64_t replayer_cycle_threshold_ns;  /* replayer.cycle.threshold */

    /* threading.mode. DEDICATED says that the recorder and replayer have their threads to
     * themselves, so they may wait for the page cache. With any other mode they never do. */
    const char *threading_mode;
};

/* The one source of defaults. */
void lgn_archive_config_init(struct lgn_archive_config *config);

static inline bool lgn_is_set(const char *setting)
{
    return setting && setting[0] != '\0';
}

static inline bool lgn_archive_drops_when_paused(const struct lgn_archive_config *config)
{
    return config->when_disk_full && strcmp(config->when_disk_full, "drop") == 0;
}

/* Where the archive listens over UDP, or NULL if it does not. */
static inline const char *lgn_archive_udp_channel(const struct lgn_archive_config *config)
{
    return config->control_enabled && lgn_is_set(config->control_channel) ? config->control_channel
                                                                          : NULL;
}

static inline const char *lgn_archive_threading_mode(const struct lgn_archive_config *config)
{
    return lgn_is_set(config->threading_mode) ? config->threading_mode : "DEDICATED";
}
