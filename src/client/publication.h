/* A program's handle on a publication's log buffer. */
#pragma once

#include "client/client.h"
#include "shm/log_buffer.h"

struct lgn_publication {
    /* pub-lmt, until the publication ends; then a limit that admits nothing. */
    const _Atomic int64_t *_Atomic limit;
    struct lgn_log_buffer log;
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;
    size_t max_payload;

    /* An exclusive publication's own copy of the tail. At the term's end, rotation is still due. */
    struct {
        uint8_t *term;
        _Atomic int64_t *tail;
        int64_t term_position;
        int32_t term_id, offset;
    } cursor;

    _Atomic int64_t reported_limit; /* The limit at which the driver was last rung. */
    int64_t block_bytes;            /* Through lgn_append_block(). */
    struct lgn_publication_info info;
    struct lgn_client *client;
    int32_t limit_id, status_id;
    char channel[];
};

static inline int64_t lgn_publication_limit(const struct lgn_publication *publication)
{
    return lgn_acquire(atomic_load_explicit(&publication->limit, memory_order_relaxed));
}

/* Points an exclusive publication's cursor at the log's active term. */
void lgn_publication_find_tail(struct lgn_publication *publication);

/* Fails with -EPIPE if the client has failed, or the driver has ended the stream as damaged. */
int lgn_publication_status(const struct lgn_publication *publication);

/* Tells the driver that a writer is waiting at the limit. */
void lgn_publication_report_stall(struct lgn_publication *publication);

/* These need the client's mutex. */
void lgn_publication_on_error(struct lgn_client *client, const struct lgn_response *response);
void lgn_publication_end(struct lgn_publication *publication);
void lgn_publication_free(struct lgn_publication *publication);
