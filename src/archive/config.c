#include "archive/config.h"

#include "base/bits.h"
#include "base/clock.h"

void lgn_archive_config_init(struct lgn_archive_config *config)
{
    *config = (struct lgn_archive_config){
        .driver_timeout_ns = 10 * LGN_SECOND,
        .archive_id = -1,

        .dir = "aeron-archive",
        .error_buffer_length = LGN_MIB,
        .segment_length = 128 * LGN_MIB,
        .file_io_max_length = LGN_MIB,
        .low_space_threshold = 128 * LGN_MIB,
        .checksum = "CRC-32C",
        .when_disk_full = "hold",
        .sync_interval_ns = 100 * LGN_MS,

        .standby_extra_bytes = "16g",
        .standby_extra_age = "24h",

        .control_enabled = true,
        .control_stream_id = 10,
        .local_control_channel = "aeron:ipc?term-length=64k",
        .local_control_stream_id = 10,
        .control_term_length = 64 * LGN_KIB,
        .control_sparse = false, /* A full /dev/shm must refuse a session, not kill the process. */
        .control_mtu = 1408,
        .connect_timeout_ns = 5 * LGN_SECOND,
        .ping_interval_ns = LGN_SECOND,

        .events_stream_id = 30,

        .replay_linger_ns = -1,
        .control_response_stream_id = 20,
        .message_timeout_ns = 10 * LGN_SECOND,

        .tier_delete_delay_ns = 600 * LGN_SECOND,
        .etcd_lease_ns = 5 * LGN_SECOND,

        .max_recordings = -1,
        .max_replays = 4096,
        .max_sessions = 1024,
        .max_queued_bytes = 4 * LGN_MIB,

        .conductor_cycle_threshold_ns = LGN_MS,
        .recorder_cycle_threshold_ns = LGN_MS,
        .replayer_cycle_threshold_ns = LGN_MS,
        .threading_mode = "DEDICATED",
    };
}
