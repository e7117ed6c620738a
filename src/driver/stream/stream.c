#include "driver/stream/stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"

static struct lgn_stream *stream_of(struct lgn_file_task *task)
{
    return LGN_CONTAINER_OF(task, struct lgn_stream, task);
}

static int create_file(struct lgn_file_task *task)
{
    struct lgn_stream *stream = stream_of(task);
    const int rc =
        lgn_reservation_create_log(&stream->reservation, &stream->log, stream->path, &stream->spec);
    if (rc < 0)
        return rc;
    lgn_system_add(&stream->conductor->agent, LGN_SYS_BYTES_MAPPED,
                   (int64_t)stream->log.mapping.length);
    const struct lgn_driver_config *config = stream->conductor->config;
    const int64_t room = lgn_free_space(config->dir);
    if (room >= 0)
        stream->streams->space->free_space = room;
    if (room >= 0 && room < config->low_space_warning)
        lgn_log(LGN_LOG_WARNING, "driver: only %" PRId64 " bytes are free in %s", room,
                config->dir);
    return 0;
}

int lgn_stream_create_log(struct lgn_stream *stream, const char *channel,
                          void (*done)(struct lgn_file_task *task))
{
    struct lgn_conductor_context *conductor = stream->conductor;
    const bool is_image = stream->spec.type == LGN_LOG_TYPE_IMAGE;
    char path[PATH_MAX];
    if (!lgn_format(path, sizeof path, "%s/%s/%" PRId64 LGN_LOG_SUFFIX, conductor->config->dir,
                    is_image ? LGN_IMAGES_FOLDER : LGN_PUBLICATIONS_FOLDER,
                    stream->spec.correlation_id))
        return lgn_fail(-ENAMETOOLONG, "the path %s is too long; use a shorter --dir",
                        conductor->config->dir);
    stream->path = strdup(path);
    stream->channel = strdup(channel);
    if (!stream->path || !stream->channel)
        return lgn_fail_no_memory();
    stream->spec.page_size = (int32_t)conductor->config->page_size;
    stream->furthest = stream->cleaned = stream->spec.start_position;
    stream->dropped_position = INT64_MAX;
    lgn_file_task_start(&stream->task, conductor, create_file, done);
    return 0;
}

void lgn_stream_describe(const struct lgn_stream *stream, const struct lgn_endpoint *endpoint)
{
    struct lgn_log_meta *meta = stream->log.meta;
    if (endpoint) { /* A size that the kernel capped shows as asked for, so that monitors notice. */
        meta->socket_sndbuf = (int32_t)lgn_max(endpoint->granted_sndbuf, endpoint->params.sndbuf);
        meta->socket_rcvbuf = (int32_t)lgn_max(endpoint->granted_rcvbuf, endpoint->params.rcvbuf);
    }
    meta->os_default_sndbuf = stream->streams->os_default_sndbuf;
    meta->os_max_sndbuf = stream->streams->os_max_sndbuf;
    meta->os_default_rcvbuf = stream->streams->os_default_rcvbuf;
    meta->os_max_rcvbuf = stream->streams->os_max_rcvbuf;
    meta->untethered_window_limit_ns = stream->tether.window_limit_ns;
    meta->untethered_resting_ns = stream->tether.resting_ns;
    lgn_put_i64(meta->untethered_linger_ns, stream->tether.linger_ns);
}

void lgn_stream_log(const struct lgn_stream *stream, const char *format, ...)
{
    if (!lgn_log_is_on(LGN_LOG_DEBUG))
        return;
    char event[256];
    LGN_FORMAT_ARGUMENTS(event, format);
    lgn_log(LGN_LOG_DEBUG, "driver: %s %" PRId64 " %s (stream %d, session %d, %s)",
            stream->spec.type == LGN_LOG_TYPE_IMAGE ? "image" : "publication",
            stream->spec.correlation_id, event, stream->spec.stream_id, stream->spec.session_id,
            stream->channel);
}

void lgn_stream_note_shortage(const struct lgn_stream *stream)
{
    if (stream->reservation.is_over_limit)
        return;
    const int64_t bytes = stream->log.mapping.bytes ? stream->spec.page_size
                                                    : lgn_log_file_length(stream->spec.term_length,
                                                                          stream->spec.page_size);
    int64_t *lacked = &stream->streams->lacked_bytes;
    *lacked = *lacked == 0 ? bytes : lgn_min(*lacked, bytes);
}

void lgn_stream_show_faults(struct lgn_stream *stream, int faults)
{
    struct lgn_driver_counter *counter = &stream->fault_counter;
    if (faults == (counter->value ? lgn_acquire(counter->value) : 0))
        return;
    lgn_stream_log(stream, "%s%s%s%s%s", faults ? "has faults:" : "has no faults",
                   faults & LGN_FAULT_NO_WAY_BACK ? " no-way-back" : "",
                   faults & LGN_FAULT_REPAIRS_LOST ? " large-datagrams-lost" : "",
                   faults & LGN_FAULT_SOCKET_FULL ? " socket-drops" : "",
                   faults & LGN_FAULT_NO_MEMORY ? " memory-full" : "");
    const struct lgn_counter_owner owner = lgn_stream_counter_owner(stream, -1);
    const struct lgn_counter_row row = {counter, LGN_TYPE_STREAM_FAULTS, "faults", faults};
    if (faults == 0)
        lgn_driver_counter_free(counter);
    else if (counter->value)
        lgn_release(counter->value, faults);
    else
        (void)lgn_stream_counters_add(&owner, &row, 1); /* It works without. */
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
    return lgn_max(stream->conductor->config->timer_interval_ns, 4 * stream->conductor->tick_ns);
}

void lgn_stream_keep_file(struct lgn_stream *stream, int64_t announced_ns)
{
    stream->keep_until_ns =
        lgn_max(stream->keep_until_ns,
                lgn_add_saturating(announced_ns, stream->conductor->config->timer_interval_ns));
}

bool lgn_stream_may_be_deleted(const struct lgn_stream *stream)
{
    return lgn_stream_now(stream) >= stream->keep_until_ns;
}

static int delete_file(struct lgn_file_task *task)
{
    struct lgn_stream *stream = stream_of(task);
    if (unlink(stream->path) != 0 && errno != ENOENT)
        lgn_system_add(&stream->conductor->agent, LGN_SYS_FREE_FAILURES, 1);
    const int64_t length = (int64_t)stream->log.mapping.length;
    lgn_log_buffer_close(&stream->log);
    lgn_system_add(&stream->conductor->agent, LGN_SYS_BYTES_MAPPED, -length);
    return 0;
}

static void destroy(struct lgn_file_task *task)
{
    struct lgn_stream *stream = stream_of(task);
    stream->streams->giving_way -= stream->gives_way;
    lgn_reservation_free(&stream->reservation);
    free(stream->path);
    free(stream->channel);
    lgn_list_free(&stream->readers);
    free(stream);
}

void lgn_stream_delete(struct lgn_stream *stream)
{
    LGN_ASSERT_THREAD(LGN_DRIVER_CONDUCTOR_THREAD);
    LGN_ASSERT(stream->readers.count == 0);
    lgn_scheduler_remove(&stream->conductor->agent.scheduler, &stream->scheduled);
    lgn_driver_counter_free(&stream->fault_counter);
    if (!stream->log.mapping.bytes) {
        destroy(&stream->task);
        return;
    }
    lgn_stream_log(stream, "has gone");
    lgn_file_task_start(&stream->task, stream->conductor, delete_file, destroy);
}

void lgn_stream_ring(const struct lgn_stream *stream)
{
    struct lgn_doorbell *doorbell = stream->conductor->agent.doorbell;
    lgn_doorbell_ring(doorbell, lgn_log_topic(doorbell, stream->spec.correlation_id));
}
