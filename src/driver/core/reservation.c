#include "driver/core/reservation.h"

#include <inttypes.h>
#include <unistd.h>

#define FIRST_LEAD (16 * LGN_KIB)
#define SHORTEST_LEAD (64 * LGN_KIB)
#define LONGEST_LEAD LGN_MIB
#define BUSY_NS (100 * LGN_MS) /* A stream that needs more this soon gets a longer lead. */
#define RETRY_NS (100 * LGN_MS)

/* A log is reserved whole while it takes at most this fraction of the free space. */
enum { WHOLE_SHARE = 64 };

/* Its cushion takes at most this fraction. */
enum { CUSHION_SHARE = 1024 };

void lgn_reservation_init(struct lgn_reservation *reservation, struct lgn_space *space,
                          int64_t logs, enum lgn_sparse sparse, int64_t burst, int64_t margin)
{
    const bool crowded = lgn_space_is_crowded(space, logs);
    *reservation = (struct lgn_reservation){
        .space = space,
        .sparse = crowded && sparse == LGN_SPARSE_AUTO ? LGN_SPARSE_YES : sparse,
        .cushion = crowded ? 0 : lgn_min(burst, space->free_space / CUSHION_SHARE),
        .margin = margin};
}

static int charge(struct lgn_reservation *reservation, int64_t bytes)
{
    struct lgn_space *space = reservation->space;
    if (!reservation->is_image)
        return 0;
    const int64_t limit = space->image_bytes_limit;
    reservation->is_over_limit =
        atomic_fetch_add(&space->image_bytes, bytes) + bytes > limit && bytes >= 0;
    if (!reservation->is_over_limit) {
        reservation->charged_bytes += bytes;
        return 0;
    }
    space->image_bytes -= bytes;
    return lgn_fail(-ENOSPC,
                    "its log would take the images past their limit of %" PRId64
                    " bytes; lower the sender's term-length, or raise longeron.max.image.bytes",
                    limit);
}

void lgn_reservation_free(struct lgn_reservation *reservation)
{
    (void)charge(reservation, -reservation->charged_bytes);
}

static int extend(struct lgn_reservation *reservation, int64_t position)
{
    const int64_t lap_end =
        reservation->start + LGN_PARTITIONS * (int64_t)reservation->log->terms.length;
    const int64_t wanted =
        position + reservation->cushion + reservation->lead + reservation->margin;
    const int64_t end = lgn_min(lgn_align_up(wanted, LGN_PAGE_SIZE_MIN), lap_end);
    const int64_t bytes = end - reservation->end;
    if (bytes <= 0)
        return 0;
    int rc = charge(reservation, bytes);
    if (rc < 0)
        return rc;
    rc = lgn_log_reserve(reservation->log, reservation->path, reservation->end, end);
    if (rc < 0)
        (void)charge(reservation, -bytes);
    else
        reservation->end = end == lap_end ? INT64_MAX : end;
    return rc;
}

bool lgn_reservation_grow(struct lgn_reservation *reservation, struct lgn_agent_context *agent,
                          int64_t position)
{
    LGN_ASSERT_THREAD(reservation->is_image ? LGN_RECEIVER_THREAD : LGN_DRIVER_CONDUCTOR_THREAD);
    const int64_t now_ns = agent->now.ns;
    if (now_ns < reservation->retry_ns)
        return false;
    reservation->lead = now_ns - reservation->grown_ns < BUSY_NS
                            ? lgn_min(4 * reservation->lead, LONGEST_LEAD)
                            : SHORTEST_LEAD;
    const bool was_short = reservation->is_short;
    reservation->is_short = extend(reservation, position) < 0;
    if (!reservation->is_short) {
        reservation->grown_ns = now_ns;
        return true;
    }
    reservation->retry_ns = now_ns + RETRY_NS;
    if (!was_short)
        lgn_agent_error(agent, "stream %d waits for memory: %s", reservation->log->stream_id,
                        lgn_errmsg());
    return false;
}

/* A log that could not be whole even by itself would be sure to stall, so it is refused. */
static bool is_sparse(const struct lgn_reservation *reservation, const struct lgn_log_spec *spec,
                      int64_t length)
{
    const struct lgn_space *space = reservation->space;
    if (spec->page_size > LGN_PAGE_SIZE_MIN || reservation->sparse == LGN_SPARSE_NO ||
        (reservation->is_image && length > space->image_bytes_limit))
        return false;
    if (reservation->sparse == LGN_SPARSE_YES)
        return true;
    const int64_t room = lgn_free_space(space->directory->path);
    return length <= room && length > room / WHOLE_SHARE;
}

int lgn_reservation_create_log(struct lgn_reservation *reservation, struct lgn_log_buffer *log,
                               const char *path, struct lgn_log_spec *spec)
{
    LGN_ASSERT_THREAD(LGN_WORKER_THREAD);
    const int64_t length = lgn_log_file_length(spec->term_length, spec->page_size);
    reservation->log = log;
    reservation->path = path;
    reservation->is_image = spec->type == LGN_LOG_TYPE_IMAGE;
    reservation->start = lgn_align_down(spec->start_position, LGN_PAGE_SIZE_MIN);
    reservation->lead = FIRST_LEAD;
    const bool sparse = is_sparse(reservation, spec, length);
    reservation->end = sparse ? reservation->start : INT64_MAX;
    spec->mapping_flags = sparse ? LGN_MAPPING_SPARSE : 0;

    int rc = charge(reservation, sparse ? LGN_LOG_META_LENGTH : length);
    if (rc == 0)
        rc = lgn_log_buffer_create(log, path, spec);
    if (rc < 0 || !sparse)
        return rc;
    rc = extend(reservation, spec->start_position);
    if (rc < 0) {
        lgn_log_buffer_close(log);
        unlink(path);
    }
    return rc;
}
