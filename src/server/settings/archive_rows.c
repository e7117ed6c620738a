/* The archive's settings. */
#include "server/settings/rows.h"

static const struct lgn_choice sync_modes[] = {
    {"interval", ""}, {"always", ""}, {"never", ""}, {0}};
static const struct lgn_choice checksums[] = {
    {"CRC-32C", "crc32c io.aeron.archive.checksum.Crc32c org.agrona.checksum.Crc32c"},
    {"CRC-32", "crc32 io.aeron.archive.checksum.Crc32 org.agrona.checksum.Crc32"},
    {"none", ""},
    {0},
};

static const struct lgn_setting storage[] = {
    ROW("sync", "longeron.sync", TEXT, archive.sync, "When recorded data is forced to disk.",
        .choices = sync_modes, .automatic = "interval, or as sync-level says", .common = true),
    ROW("sync-interval", "longeron.sync.interval", DURATION, archive.sync_interval_ns,
        "How long a write waits for others to share its sync."),
    ROW("sync-level", "aeron.archive.file.sync.level", NUMBER, archive.file_sync_level,
        "Aeron's name for sync: 0 is interval, 1 and 2 are always."),
    ROW("checksum", "aeron.archive.record.checksum", TEXT, archive.checksum,
        "What is stored with each frame.", .choices = checksums, .common = true),
    ROW("segment-length", "aeron.archive.segment.file.length", SIZE, archive.segment_length,
        "Bytes per segment file: a power of two from 64k to 1g.", .common = true),
    ROW("file-io-max-length", "aeron.archive.file.io.max.length", SIZE, archive.file_io_max_length,
        "The largest single read or write."),
    ROW("io-uring", "longeron.io.uring", BOOL, io_uring,
        "Has no effect: the archive always uses disk threads."),
    ROW("low-space-threshold", "aeron.archive.low.storage.space.threshold", SIZE,
        archive.low_space_threshold, "Refuse new recordings with less than this free."),
    ROW("delete-archive-on-start", "aeron.archive.dir.delete.on.start", BOOL,
        archive.delete_dir_on_start, "Erase every recording at start-up."),
    ROW("mark-file-dir", "aeron.archive.mark.file.dir", TEXT, archive.mark_file_dir,
        "Where the mark file goes.", .placeholder = "DIR", .automatic = "the archive's directory"),
    ROW("archive-error-buffer-length", "aeron.archive.error.buffer.length", SIZE,
        archive.error_buffer_length, "Room for distinct errors in the mark file."),
    ROW("max-recordings", "aeron.archive.max.concurrent.recordings", NUMBER, archive.max_recordings,
        "The most recordings at once.", .automatic = "4096 to 16384, by ulimit -n"),
    ROW("max-replays", "aeron.archive.max.concurrent.replays", NUMBER, archive.max_replays,
        "The most replays at once."),
    ROW("replay-linger", "aeron.archive.replay.linger.timeout", DURATION, archive.replay_linger_ns,
        "How long a finished replay still answers NAKs.", .automatic = "the driver's linger"),
};

static const struct lgn_choice when_disk_full[] = {{"hold", ""}, {"drop", ""}, {0}};

static const struct lgn_setting standing[] = {
    ROW("record", "longeron.record.NAME", LIST, archive.declared,
        "Record a stream for good. Repeat the flag, or give each property its own NAME.",
        .placeholder = "\"CHANNEL STREAM [remote]\"", .common = true),
    ROW("when-disk-full", "longeron.when.disk.full", TEXT, archive.when_disk_full,
        "What a standing recording does while its disk is full or failing: hold its publisher "
        "back, or drop messages and record the gap.",
        .choices = when_disk_full),
};

static const struct lgn_setting retention[] = {
    ROW("retain-bytes", "longeron.retain.bytes", TEXT, archive.retain_bytes,
        "Delete the oldest segments while the recordings hold more than this, such as 500g.",
        .placeholder = "SIZE", .automatic = "no limit", .common = true),
    ROW("retain-age", "longeron.retain.age", TEXT, archive.retain_age,
        "Delete segments older than this, such as 12h or 30d.", .placeholder = "AGE",
        .automatic = "no limit", .common = true),
    ROW("min-free", "longeron.min.free", TEXT, archive.min_free,
        "Delete the oldest segments while the disk has less than this free.", .placeholder = "SIZE",
        .automatic = "no limit", .common = true),
    ROW("retain-streams", "longeron.retain.streams", TEXT, archive.retain_streams,
        "Limits for single streams, such as 1001:bytes=20g:age=2h,1002:keep.",
        .placeholder = "LIST"),
    ROW("hold", "longeron.hold", TEXT, archive.hold,
        "Delete nothing younger than this, such as 7y. It is stored, and cannot be taken back.",
        .placeholder = "AGE", .automatic = "as stored"),
    ROW("standby-extra-bytes", "longeron.standby.extra.bytes", TEXT, archive.standby_extra_bytes,
        "Exceed a limit on bytes by up to this, to keep what the standby lacks. 0 never waits.",
        .placeholder = "SIZE"),
    ROW("standby-extra-age", "longeron.standby.extra.age", TEXT, archive.standby_extra_age,
        "Likewise for a limit on age. Neither waits once the disk is nearly full.",
        .placeholder = "AGE"),
};

static const struct lgn_setting tier[] = {
    ROW("compress-after", "longeron.compress.after", TEXT, archive.compress_after,
        "Compress finished segments once they are this old, such as 1h. Stock Aeron cannot read "
        "them.",
        .placeholder = "AGE", .automatic = "never; 0 with a tier"),
    ROW("tier", "longeron.tier", TEXT, archive.tier,
        "Upload compressed segments to s3://BUCKET/PREFIX or file://PATH. It is stored.",
        .placeholder = "URL", .automatic = "as stored"),
    ROW("tier-after", "longeron.tier.after", TEXT, archive.tier_after,
        "Delete the local copy of an uploaded segment once it is this old, such as 7d.",
        .placeholder = "AGE", .automatic = "never"),
    ROW("tier-delete-delay", "longeron.tier.delete.delay", DURATION, archive.tier_delete_delay_ns,
        "How long an object outlasts its deletion from the archive, for those still reading it."),
    ROW("tier-take-over", "longeron.tier.take.over", BOOL, archive.tier_take_over,
        "Take the bucket from another copy of this archive, after a restore or a move."),
    ROW("tier-metadata-credentials", "longeron.tier.metadata.credentials", BOOL,
        archive.tier_uses_metadata,
        "With no other credentials, ask the instance's or the container's metadata address."),
};

static const struct lgn_setting control[] = {
    ROW("control-channel", "aeron.archive.control.channel", TEXT, archive.control_channel,
        "Listen for requests over UDP too, such as on aeron:udp?endpoint=HOST:8010.",
        .placeholder = "CHANNEL", .common = true),
    ROW("control-enabled", "aeron.archive.control.channel.enabled", BOOL, archive.control_enabled,
        "Listen there, if it is set. The local control channel is always on."),
    ROW("control-stream", "aeron.archive.control.stream.id", NUMBER, archive.control_stream_id,
        "Its stream id."),
    ROW("local-control-channel", "aeron.archive.local.control.channel", TEXT,
        archive.local_control_channel, "Where it listens over IPC.", .placeholder = "CHANNEL"),
    ROW("local-control-stream", "aeron.archive.local.control.stream.id", NUMBER,
        archive.local_control_stream_id, "Its stream id."),
    ROW("archive-id", "aeron.archive.id", NUMBER, archive.archive_id,
        "Tells apart archives that share a driver.", .automatic = "new at each start"),
    ROW("credentials-file", "longeron.credentials.file", TEXT, archive.credentials_file,
        "Admit only the users in this file. See longeron add-user.", .placeholder = "FILE",
        .common = true),
    ROW("authenticator", "aeron.archive.authenticator.supplier", TEXT, archive.authenticator,
        "Aeron's default or sample authenticator. Any other class stops the start.",
        .placeholder = "CLASS"),
    ROW("authoriser", "aeron.archive.authorisation.service.supplier", TEXT, archive.authoriser,
        "ALLOW_ALL or DENY_ALL. Any other class stops the start.", .placeholder = "CLASS"),
    ROW("max-control-sessions", "longeron.max.control.sessions", NUMBER, archive.max_sessions,
        "The most clients at once."),
    ROW("max-queued-responses", "longeron.max.queued.responses", SIZE, archive.max_queued_bytes,
        "The most unsent bytes of one session."),
    ROW("control-term-length", "aeron.archive.control.term.buffer.length", SIZE,
        archive.control_term_length, "Bytes per term of a control stream."),
    ROW("control-sparse", "aeron.archive.control.term.buffer.sparse", BOOL, archive.control_sparse,
        "Reserve a control stream's memory only as it moves."),
    ROW("control-mtu", "aeron.archive.control.mtu.length", SIZE, archive.control_mtu,
        "The largest datagram of a control stream."),
    ROW("connect-timeout", "aeron.archive.connect.timeout", DURATION, archive.connect_timeout_ns,
        "How long a session or a replay waits for its client."),
    ROW("ping-interval", "aeron.archive.session.liveness.check.interval", DURATION,
        archive.ping_interval_ns, "How often each session is pinged."),
    ROW("events", "aeron.archive.recording.events.enabled", BOOL, archive.events_enabled,
        "Publish the start, progress and stop of recordings."),
    ROW("events-channel", "aeron.archive.recording.events.channel", TEXT, archive.events_channel,
        "Their channel.", .placeholder = "CHANNEL"),
    ROW("events-stream", "aeron.archive.recording.events.stream.id", NUMBER,
        archive.events_stream_id, "Their stream id."),
};

static const struct lgn_setting replication[] = {
    ROW("replication-channel", "aeron.archive.replication.channel", TEXT,
        archive.replication_channel, "Where copies from other archives are received.",
        .placeholder = "CHANNEL", .automatic = "what faces the source, any port"),
    ROW("response-channel", "aeron.archive.control.response.channel", TEXT,
        archive.control_response_channel, "Where those archives' responses are received.",
        .placeholder = "CHANNEL", .automatic = "what faces the source, any port"),
    ROW("response-stream", "aeron.archive.control.response.stream.id", NUMBER,
        archive.control_response_stream_id, "Its stream id."),
    ROW("message-timeout", "aeron.archive.message.timeout", DURATION, archive.message_timeout_ns,
        "How long each step of a replication may take."),
};

static const struct lgn_setting pair[] = {
    ROW("standby-of", "longeron.standby.of", TEXT, archive.standby_of,
        "Follow the whole archive that listens there.", .placeholder = "HOST:PORT", .common = true),
    ROW("advertise", "longeron.advertise", TEXT, archive.advertise,
        "Where others reach this archive's control channel.", .placeholder = "HOST:PORT",
        .automatic = "its endpoint, or the host's name for 0.0.0.0"),
    ROW("login-file", "longeron.login.file", TEXT, archive.login_file,
        "Holds the user:secret with which to log in to the other server.", .placeholder = "FILE"),
};

static const struct lgn_setting election[] = {
    ROW("etcd", "longeron.etcd", TEXT, archive.etcd,
        "Have etcd elect the primary. Commas separate its members' URLs.", .placeholder = "URL"),
    ROW("etcd-lease", "longeron.etcd.lease", DURATION, archive.etcd_lease_ns,
        "How long a primary may be silent before its standby takes over."),
    ROW("etcd-ca", "longeron.etcd.ca", TEXT, archive.etcd_ca,
        "The authority that signed etcd's certificate, in PEM.", .placeholder = "FILE",
        .automatic = "the system's"),
    ROW("etcd-cert", "longeron.etcd.cert", TEXT, archive.etcd_cert,
        "The certificate to show to etcd, in PEM.", .placeholder = "FILE"),
    ROW("etcd-key", "longeron.etcd.key", TEXT, archive.etcd_key,
        "That certificate's key, with no pass phrase.", .placeholder = "FILE",
        .automatic = "in the certificate's file"),
    ROW("etcd-login-file", "longeron.etcd.login.file", TEXT, archive.etcd_login_file,
        "Holds the user:secret with which to log in to etcd.", .placeholder = "FILE"),
};

const struct lgn_setting_group lgn_archive_setting_groups[] = {
    GROUP("Recording", storage),
    GROUP("Standing recordings", standing),
    GROUP("Retention", retention),
    GROUP("Compression and the tier", tier),
    GROUP("Archive control", control),
    GROUP("Replication", replication),
    GROUP("Standby", pair),
    GROUP("Automatic failover", election),
    {0},
};
