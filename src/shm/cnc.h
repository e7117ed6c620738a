/* cnc.dat: the file through which a driver, its clients and monitors find each other.
 *
 * Invariant: the version is stored last, so whoever sees it sees a complete file.
 */
#pragma once

#include "base/file.h"
#include "shm/broadcast.h"
#include "shm/counters.h"
#include "shm/error_log.h"
#include "shm/ring.h"

#define LGN_CNC_FILE "cnc.dat"
enum { LGN_CNC_VERSION = 0x000200, LGN_CNC_HEADER_LENGTH = 128 };

struct lgn_cnc_header {
    _Atomic int32_t version;
    int32_t ring_length, broadcast_length; /* With their trailers. */
    int32_t counter_meta_length, counter_values_length, error_log_length;
    int64_t client_liveness_ns, start_epoch_ms, pid;
    int32_t page_size; /* 0 from drivers before 1.48, meaning 4096. */
};
static_assert(offsetof(struct lgn_cnc_header, client_liveness_ns) == 24, "cnc.dat layout");
static_assert(offsetof(struct lgn_cnc_header, page_size) == 48, "cnc.dat layout");

struct lgn_cnc {
    struct lgn_mapping mapping;
    struct lgn_cnc_header *header;
    struct lgn_ring commands;
    struct lgn_broadcast responses;
    struct lgn_counters counters;
    struct lgn_error_log errors;
    /* A Longeron driver holds a kernel lock on the file, so its death shows at once. */
    bool is_longeron;
    int lock_fd;
    /* A stock driver's heartbeat as last seen, and when it last moved. 0 before the first look. */
    int64_t seen_heartbeat_ms, heartbeat_moved_ns;
};

struct lgn_cnc_spec {
    int64_t ring_length, broadcast_length, counter_values_length, error_log_length, page_size;
    int64_t client_liveness_ns, start_epoch_ms;
};

/* `given`, or $AERON_DIR, or stock Aeron's default, /dev/shm/aeron-<user>, made in `buffer`. */
const char *lgn_dir_or_default(const char *given, char buffer[PATH_MAX]);

int64_t lgn_cnc_file_length(const struct lgn_cnc_spec *spec);

/* Creates the file with a fresh heartbeat. Clients ignore it until lgn_cnc_publish(), by when the
 * doorbell must exist. */
int lgn_cnc_create(struct lgn_cnc *cnc, const char *dir, const struct lgn_cnc_spec *spec);
void lgn_cnc_publish(const struct lgn_cnc *cnc);

/* Fails with -ENOENT if there is no file, -EAGAIN if it is not ready or -EPROTO if it is foreign.
 */
int lgn_cnc_open(struct lgn_cnc *cnc, const char *dir, int mapping_flags);
void lgn_cnc_close(struct lgn_cnc *cnc);

/* Returns 0 if a driver is serving this file, and otherwise -ECONNREFUSED with the reason. A
 * Longeron driver is judged by its kernel lock, and a stock one by whether its heartbeat moves, so
 * no step of the wall clock matters. The first call may wait for one beat. */
int lgn_cnc_check_driver(struct lgn_cnc *cnc, const char *dir, int64_t timeout_ns);
