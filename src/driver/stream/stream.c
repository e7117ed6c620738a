#include "driver/stream/stream.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "driver/core/directory.h"
#include "driver/stream/readers.h"

/* More than a sender's batch, yet done in some tens of microseconds. */
#define CLEAN_STEP (512 * LGN_KIB)

static struct lgn_stream *stream_of(struct lgn_chore *chore)
{
    return LGN_CONTAINER_OF(chore, struct lgn_stream, chore);
}

static void measure_space(struct lgn_driver *driver)
{
    const int64_t space = lgn_free_space(driver->dir);
    if (space >= 0)
        driver->free_space = space;
    if (space >= 0 && space < driver->config.low_space_warning)
        lgn_log(LGN_LOG_WARNING, "driver: only %" PRId64 " bytes are free in %s", space,
                driver->dir);
}

static int create_file(struct lgn_chore *chore)
{
    struct lgn_stream *stream = stream_of(chore);
    const int rc =
        lgn_reservation_create_log(&stream->reservation, &stream->log, stream->path, &stream->spec);
    if (rc < 0)
        return rc;
    lgn_tally(stream->driver, LGN_SYS_BYTES_MAPPED, (int64_t)stream->log.mapping.length);
    measure_space(stream->driver);
    return 0;
}

int lgn_stream_create_log(struct lgn_stream *stream, const char *channel,
                          void (*done)(struct lgn_chore *chore))
{
    struct lgn_driver *driver = stream->driver;
    const bool is_image = stream->spec.type == LGN_LOG_TYPE_IMAGE;
    char path[PATH_MAX];
    if (!lgn_format(path, sizeof path, "%s/%s/%" PRId64 LGN_LOG_SUFFIX, driver->dir,
                    is_image ? LGN_IMAGES_FOLDER : LGN_PUBLICATIONS_FOLDER,
                    stream->spec.correlation_id))
        return lgn_fail(-ENAMETOOLONG, "the path %s is too long; use a shorter --dir", driver->dir);
    stream->path = strdup(path);
    stream->channel = strdup(channel);
    if (!stream->path || !stream->channel)
        return lgn_fail_no_memory();
    stream->spec.page_size = (int32_t)driver->config.page_size;
    stream->furthest = stream->cleaned = stream->spec.start_position;
    stream->dropped_position = INT64_MAX;
    stream->reservation.driver = driver;
    lgn_chore_start(&stream->chore, driver, create_file, done);
    return 0;
}

void lgn_stream_describe(const struct lgn_stream *stream, const struct lgn_endpoint *endpoint)
{
    struct lgn_log_meta *meta = stream->log.meta;
    if (endpoint) { /* A size that the kernel capped shows as asked for, so that monitors notice. */
        meta->socket_sndbuf = (int32_t)lgn_max(endpoint->granted_sndbuf, endpoint->params.sndbuf);
        meta->socket_rcvbuf = (int32_t)lgn_max(endpoint->granted_rcvbuf, endpoint->params.rcvbuf);
    }
    meta->os_default_sndbuf = stream->driver->os_default_sndbuf;
    meta->os_max_sndbuf = stream->driver->os_max_sndbuf;
    meta->os_default_rcvbuf = stream->driver->os_default_rcvbuf;
    meta->os_max_rcvbuf = stream->driver->os_max_rcvbuf;
    meta->untethered_window_limit_ns = stream->tether.window_limit_ns;
    meta->untethered_resting_ns = stream->tether.resting_ns;
    lgn_put_i64(meta->untethered_linger_ns, stream->tether.linger_ns);
}

void lgn_stream_log(const struct lgn_stream *stream, const char *format, ...)
{
    if (!lgn_log_is_on(LGN_LOG_DEBUG))
        return;
    char event[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(event, sizeof event, format, arguments);
    va_end(arguments);
    lgn_log(LGN_LOG_DEBUG, "driver: %s %" PRId64 " %s (stream %d, session %d, %s)",
            stream->spec.type == LGN_LOG_TYPE_IMAGE ? "image" : "publication",
            stream->spec.correlation_id, event, stream->spec.stream_id, stream->spec.session_id,
            stream->channel);
}

void lgn_stream_show_faults(struct lgn_stream *stream, int faults)
{
    struct lgn_gauge *gauge = &stream->fault_gauge;
    if (faults == (gauge->value ? lgn_acquire(gauge->value) : 0))
        return;
    lgn_stream_log(stream, "%s%s%s%s%s", faults ? "has faults:" : "has no faults",
                   faults & LGN_FAULT_NO_WAY_BACK ? " no-way-back" : "",
                   faults & LGN_FAULT_REPAIRS_LOST ? " large-datagrams-lost" : "",
                   faults & LGN_FAULT_SOCKET_FULL ? " socket-drops" : "",
                   faults & LGN_FAULT_NO_MEMORY ? " memory-full" : "");
    const struct lgn_gauge_owner owner = {stream->spec.correlation_id, -1, stream->spec.session_id,
                                          stream->spec.stream_id, stream->channel};
    const struct lgn_gauge_row row = {gauge, LGN_TYPE_STREAM_FAULTS, "faults", faults};
    if (faults == 0)
        lgn_gauge_free(stream->driver, gauge);
    else if (gauge->value)
        lgn_release(gauge->value, faults);
    else
        (void)lgn_gauges_add_stream(stream->driver, &owner, &row, 1); /* It works without. */
}

/* A stock client that wakes polls from its counter before it hears that the image has gone, and
 * would take whatever lies there for a frame. Its counter may have been freed, but not yet used
 * again. */
static void park_readers_below(struct lgn_stream *stream, int64_t end)
{
    const struct lgn_counter_allocator *allocator = &stream->driver->allocator;
    stream->dropped_position = INT64_MAX;
    for (int32_t id = 0; id < allocator->used; id++) {
        struct lgn_counter_value *counter = &allocator->counters.values[id];
        if (lgn_acquire(&counter->reference_id) != stream->spec.correlation_id ||
            allocator->counters.meta[id].type_id != LGN_TYPE_SUB_POSITION)
            continue;
        const int64_t position = lgn_acquire(&counter->value);
        if (position < end)
            lgn_release(&counter->value, lgn_log_parked_position(&stream->log, position));
        else if (!lgn_readers_is_holding(stream, id))
            lgn_stream_note_dropped(stream, position);
    }
}

int lgn_stream_clean(struct lgn_stream *stream, int64_t position)
{
    if (stream->cleaned >= position || stream->driver->conductor.now.ns < stream->clean_after_ns)
        return 0;
    const int64_t step = lgn_min(CLEAN_STEP, stream->log.terms.length);
    const int64_t end = lgn_min(position, stream->cleaned + step);
    if (LGN_UNLIKELY(stream->dropped_position < end))
        park_readers_below(stream, end);
    lgn_log_clean(&stream->log, stream->cleaned, end);
    stream->cleaned = end;
    return 1;
}

void lgn_stream_restore(const struct lgn_stream *stream)
{
    _Atomic int64_t *cleaning = &stream->log.meta->cleaning_position;
    lgn_log_restore(&stream->log, &stream->spec);
    if (lgn_acquire(cleaning) != stream->cleaned)
        lgn_release(cleaning, stream->cleaned);
}

int64_t lgn_stream_fault_timeout_ns(const struct lgn_stream *stream)
{
    return lgn_max(stream->driver->config.timer_interval_ns, 4 * stream->driver->tick_ns);
}

void lgn_stream_keep_file(struct lgn_stream *stream, int64_t announced_ns)
{
    stream->keep_until_ns =
        lgn_max(stream->keep_until_ns,
                lgn_add_saturating(announced_ns, stream->driver->config.timer_interval_ns));
}

bool lgn_stream_may_be_deleted(const struct lgn_stream *stream)
{
    return stream->driver->conductor.now.ns >= stream->keep_until_ns;
}

static int delete_file(struct lgn_chore *chore)
{
    struct lgn_stream *stream = stream_of(chore);
    if (unlink(stream->path) != 0 && errno != ENOENT)
        lgn_tally(stream->driver, LGN_SYS_FREE_FAILURES, 1);
    const int64_t length = (int64_t)stream->log.mapping.length;
    lgn_log_buffer_close(&stream->log);
    lgn_tally(stream->driver, LGN_SYS_BYTES_MAPPED, -length);
    return 0;
}

static void destroy(struct lgn_chore *chore)
{
    struct lgn_stream *stream = stream_of(chore);
    lgn_reservation_free(&stream->reservation);
    free(stream->path);
    free(stream->channel);
    lgn_list_free(&stream->readers);
    stream->ops->destroy(stream);
}

void lgn_stream_delete(struct lgn_stream *stream)
{
    lgn_scheduler_remove(&stream->driver->conductor.scheduler, &stream->scheduled);
    lgn_gauge_free(stream->driver, &stream->fault_gauge);
    if (!stream->log.mapping.bytes) {
        destroy(&stream->chore);
        return;
    }
    lgn_stream_log(stream, "has gone");
    lgn_chore_start(&stream->chore, stream->driver, delete_file, destroy);
}

void lgn_stream_ring(const struct lgn_stream *stream)
{
    struct lgn_doorbell *doorbell = &stream->driver->doorbell;
    lgn_doorbell_ring(doorbell, lgn_log_topic(doorbell, stream->spec.correlation_id));
}
