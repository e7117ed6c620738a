/* What the counters in cnc.dat mean: type ids, the system counters and the layouts of keys. */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

enum lgn_counter_type {
    LGN_TYPE_SYSTEM = 0,
    LGN_TYPE_PUB_LIMIT = 1,
    LGN_TYPE_SND_POSITION = 2,
    LGN_TYPE_RCV_HWM = 3,
    LGN_TYPE_SUB_POSITION = 4,
    LGN_TYPE_RCV_POSITION = 5,
    LGN_TYPE_SND_CHANNEL = 6,
    LGN_TYPE_RCV_CHANNEL = 7,
    LGN_TYPE_SND_LIMIT = 9,
    LGN_TYPE_CONGESTION = 10,
    LGN_TYPE_CLIENT_HEARTBEAT = 11,
    LGN_TYPE_PUB_POSITION = 12,
    LGN_TYPE_SND_BACK_PRESSURE = 13,
    LGN_TYPE_SOCKET_ADDRESS = 14,
    LGN_TYPE_RESOLVER_NEIGHBOURS = 15,
    LGN_TYPE_RESOLVER_NAMES = 16,
    LGN_TYPE_FLOW_RECEIVERS = 17,
    LGN_TYPE_DESTINATIONS = 18,
    LGN_TYPE_SND_NAKS = 19,
    LGN_TYPE_RCV_NAKS = 20,
    LGN_TYPE_BOOTSTRAP_NEIGHBOUR = 21,

    LGN_TYPE_REC_POSITION = 100,
    LGN_TYPE_ARCHIVE_ERRORS = 101,
    LGN_TYPE_ARCHIVE_CONTROL_SESSIONS = 102,
    LGN_TYPE_ARCHIVE_MAX_CYCLE = 103,
    LGN_TYPE_ARCHIVE_SLOW_CYCLES = 104,
    LGN_TYPE_RECORDER_MAX_WRITE = 105,
    LGN_TYPE_RECORDER_BYTES = 106,
    LGN_TYPE_RECORDER_TIME = 107,
    LGN_TYPE_REPLAYER_MAX_READ = 108,
    LGN_TYPE_REPLAYER_BYTES = 109,
    LGN_TYPE_REPLAYER_TIME = 110,
    LGN_TYPE_ARCHIVE_RECORDINGS = 111,
    LGN_TYPE_ARCHIVE_REPLAYS = 112,
    LGN_TYPE_CONTROL_SESSION = 113,

    /* Longeron's own begin at "LG" << 16, far from Aeron's and from applications'. */
    LGN_TYPE_REC_DURABLE = 0x4C470001,  /* Keyed like rec-pos. */
    LGN_TYPE_SUBSCRIPTION = 0x4C470002, /* One for each subscription, with a stream key. */
    /* What retention has deleted. Their keys begin with the archive id. */
    LGN_TYPE_RETENTION_FILES = 0x4C470003,
    LGN_TYPE_RETENTION_BYTES = 0x4C470004,
    /* Keyed likewise: the minimum hold, or -1 if it is unknown. Its words follow the first ": ". */
    LGN_TYPE_HOLD_SECONDS = 0x4C470070,
    /* An archive's gaps, keyed likewise. The last counts those of LGN_RECENT_GAP_MINUTES. */
    LGN_TYPE_KNOWN_GAPS = 0x4C470080,
    LGN_TYPE_POSSIBLE_GAPS = 0x4C470081,
    LGN_TYPE_RECENT_GAPS = 0x4C470082,
    /* An archive's place in a pair, keyed likewise. The first is 0 until it has one, and then its
     * enum lgn_archive_role_kind, plus LGN_ROLE_KINDS times its enum lgn_role_flags. */
    LGN_TYPE_ROLE = 0x4C470090,
    LGN_TYPE_EPOCH = 0x4C470091,
    LGN_TYPE_LAG_BYTES = 0x4C470092,
    LGN_TYPE_LAG_NS = 0x4C470093,
    /* These two labels change, and have their text after the first ": ". */
    LGN_TYPE_PEER = 0x4C470094,            /* When it was last heard, or 0; and its address. */
    LGN_TYPE_PAIR_PROBLEM = 0x4C470095,    /* Its enum lgn_pair_problem; and its words. */
    LGN_TYPE_STANDBY_WAIT = 0x4C470096,    /* Of enum lgn_standby_wait_flag. */
    LGN_TYPE_OVERTAKEN_BYTES = 0x4C470097, /* What retention deleted before the standby had it. */
    LGN_TYPE_TIER = 0x4C4700A0,            /* Plus each enum lgn_tier_counter. */
    LGN_TYPE_ARCHIVE_HEALTH = 0x4C470005,  /* Its value is of enum lgn_health_flag. */
    /* With a stream key, only while a stream has any of enum lgn_stream_fault. */
    LGN_TYPE_STREAM_FAULTS = 0x4C470006,
    /* Keyed like snd-pos: what the slowest of a publication's resuming recorders has consumed. */
    LGN_TYPE_SND_RECORDED = 0x4C470010,
    /* One for each standing recording. Its value is when it last had data, in epoch milliseconds,
     * times LGN_STANDING_STATES, plus its enum lgn_standing_state. */
    LGN_TYPE_STANDING = 0x4C470020,
    /* By adding it, an archive that is stopping has our driver hold the publishers that it records.
     */
    LGN_TYPE_ARCHIVE_STOPPING = 0x4C470030,
};

enum lgn_stream_fault {
    LGN_FAULT_NO_WAY_BACK = 1 << 0,  /* An image hears its sender, which does not hear it. */
    LGN_FAULT_REPAIRS_LOST = 1 << 1, /* Small frames pass both ways, but a gap stays open. */
    LGN_FAULT_SOCKET_FULL = 1 << 2,  /* A recent loss came with drops at the receive buffer. */
    LGN_FAULT_NO_MEMORY = 1 << 3,    /* Its log cannot grow. */
};

enum { LGN_RECENT_GAP_MINUTES = 10 };

enum { LGN_ROLE_KINDS = 256 };

enum lgn_pair_problem {
    LGN_PROBLEM_NONE,
    LGN_PROBLEM_MEMBERSHIP, /* It cannot save its epoch or its part. */
    LGN_PROBLEM_ETCD,       /* It cannot reach etcd, or may not take a free lease. */
    LGN_PROBLEM_TWO_PRIMARIES,
    LGN_PROBLEM_FOLLOWING, /* A standby cannot reach its primary, or cannot copy a recording. */
};

enum lgn_standby_wait_flag {
    LGN_RETENTION_WAITS = 1 << 0,
    LGN_RETENTION_HAS_OVERTAKEN = 1 << 1, /* Within LGN_RECENT_GAP_MINUTES. */
};

/* Only an archive that compresses has these. Labels have their text after the first ": ". */
enum lgn_tier_counter {
    LGN_TIER_FLAGS, /* Of enum lgn_tier_flag; and the tier's URL, if it has one. */
    /* Segments. Each counts in the first of these three forms that it has. */
    LGN_TIER_PLAIN,
    LGN_TIER_COMPRESSED,
    LGN_TIER_REMOTE,
    LGN_TIER_DAMAGED,
    LGN_TIER_BACKLOG,
    LGN_TIER_STILL_SECONDS, /* Since the backlog was empty, or one of it was sent. */
    /* Since the start. The first two are what has been compressed, before and after. */
    LGN_TIER_BYTES_IN,
    LGN_TIER_BYTES_OUT,
    LGN_TIER_UPLOADED_BYTES,
    LGN_TIER_DELETED_OBJECTS,
    /* An errno value, or 0; and its words. */
    LGN_TIER_COMPRESSION_ERROR,
    LGN_TIER_UPLOAD_ERROR,
    LGN_TIER_DELETION_ERROR,
    LGN_TIER_COUNTERS,
};

enum lgn_tier_flag {
    LGN_TIER_IS_SHOWN = 1 << 0,
    LGN_TIER_IS_UNANSWERED = 1 << 1, /* A request has made no progress for LGN_STUCK_SECONDS. */
    LGN_TIER_HAS_LIMITS = 1 << 2,    /* Retention's, which never pass what is uploaded. */
};

/* A thread or a write that makes no progress for this long is stuck. */
enum { LGN_STUCK_SECONDS = 5 };

/* A healthy archive shows only the first. */
enum lgn_health_flag {
    LGN_HEALTH_OPEN = 1 << 0,
    LGN_HEALTH_STUCK_RECORDER = 1 << 1,
    LGN_HEALTH_STUCK_REPLAYER = 1 << 2,
    LGN_HEALTH_STUCK_DISK = 1 << 3,
    LGN_HEALTH_DISK_FULL = 1 << 4,
    LGN_HEALTH_DIRECTORY = 1 << 5,
    LGN_HEALTH_FAILED_RECORDING = 1 << 6,
    LGN_HEALTH_DAMAGE = 1 << 7,
    LGN_HEALTH_NEW_DAMAGE = 1 << 8, /* Found in the last minute. */
    LGN_HEALTH_NO_DESCRIPTORS = 1 << 9,
    LGN_HEALTH_NO_SESSIONS = 1 << 10,
    LGN_HEALTH_NO_RECORDINGS = 1 << 11,
    LGN_HEALTH_NO_CREDENTIALS = 1 << 12,
    LGN_HEALTH_STANDING_FILE = 1 << 13, /* One was damaged at the start. */
    LGN_HEALTH_RESCUE_WAITS = 1 << 19,
};

/* These are allocated first, so each is also its counter's id. */
enum lgn_system_counter {
    LGN_SYS_BYTES_SENT,
    LGN_SYS_BYTES_RECEIVED,
    LGN_SYS_RECEIVER_QUEUE_FULL,
    LGN_SYS_SENDER_QUEUE_FULL,
    LGN_SYS_CONDUCTOR_QUEUE_FULL,
    LGN_SYS_NAKS_SENT,
    LGN_SYS_NAKS_RECEIVED,
    LGN_SYS_STATUS_SENT,
    LGN_SYS_STATUS_RECEIVED,
    LGN_SYS_HEARTBEATS_SENT,
    LGN_SYS_HEARTBEATS_RECEIVED,
    LGN_SYS_RETRANSMITS,
    LGN_SYS_UNDER_RUNS,
    LGN_SYS_OVER_RUNS,
    LGN_SYS_INVALID_PACKETS,
    LGN_SYS_ERRORS,
    LGN_SYS_SHORT_SENDS,
    LGN_SYS_FREE_FAILURES,
    LGN_SYS_SENDER_LIMITS,
    LGN_SYS_UNBLOCKED_PUBLICATIONS,
    LGN_SYS_UNBLOCKED_COMMANDS,
    LGN_SYS_TTL_ASYMMETRY,
    LGN_SYS_IDLE_STRATEGY,
    LGN_SYS_GAP_FILLS,
    LGN_SYS_CLIENT_TIMEOUTS,
    LGN_SYS_RESOLUTION_CHANGES,
    LGN_SYS_CONDUCTOR_MAX_CYCLE,
    LGN_SYS_CONDUCTOR_SLOW_CYCLES,
    LGN_SYS_SENDER_MAX_CYCLE,
    LGN_SYS_SENDER_SLOW_CYCLES,
    LGN_SYS_RECEIVER_MAX_CYCLE,
    LGN_SYS_RECEIVER_SLOW_CYCLES,
    LGN_SYS_RESOLVER_MAX_TIME,
    LGN_SYS_RESOLVER_SLOW_LOOKUPS,
    LGN_SYS_SOFTWARE_VERSION,
    LGN_SYS_BYTES_MAPPED,
    LGN_SYS_RETRANSMITTED_BYTES,
    LGN_SYS_RETRANSMIT_OVERFLOWS,
    LGN_SYS_ERROR_FRAMES_RECEIVED,
    LGN_SYS_ERROR_FRAMES_SENT,
    LGN_SYS_PUBLICATIONS_REVOKED,
    LGN_SYS_IMAGES_REVOKED,
    LGN_SYS_IMAGES_REJECTED,
    LGN_SYS_CONTROL_PROTOCOL,
    LGN_SYS_STATUS_REJECTED,
    LGN_SYS_WORKER_QUEUE_FULL,
    LGN_SYS_COUNT,
};
static_assert(LGN_SYS_ERRORS == 15 && LGN_SYS_CONTROL_PROTOCOL == 43, "system counter ids");

/* From this value of LGN_SYS_CONTROL_PROTOCOL on, a driver answers LGN_NEXT_SESSION_ID. */
#define LGN_CONTROL_PROTOCOL_1_0 65536

enum lgn_channel_status {
    LGN_CHANNEL_ERRORED = -1,
    LGN_CHANNEL_INITIALISING,
    LGN_CHANNEL_ACTIVE,
    LGN_CHANNEL_CLOSING,
};

struct lgn_stream_key { /* pub-lmt, snd-pos, sub-pos and the other counters of one stream. */
    int64_t registration_id;
    int32_t session_id, stream_id;
    int32_t channel_length;
    char channel[92];
};
static_assert(sizeof(struct lgn_stream_key) == 112, "stream counter key layout");

enum { LGN_STANDING_STATES = 8 };

struct lgn_standing_key {
    int64_t archive_id;
    int32_t stream_id;
    int32_t channel_offset, channel_length; /* In the label. A blank and any problem follow it. */
    int32_t unused;
};

/* Stock reads only the id. The rest tells an archive from its predecessor in the same directory. */
struct lgn_archive_counters_key {
    int64_t archive_id;
    uint64_t device, inode;
};

struct lgn_channel_key { /* Channel status and destination counts. */
    int32_t channel_length;
    char channel[108];
};

struct lgn_socket_key { /* LGN_TYPE_SOCKET_ADDRESS. */
    int32_t status_id;
    int32_t address_length;
    char address[104];
};
