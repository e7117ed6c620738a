/**
 * Reads recordings as data: whole streams, merged in order of arrival, a batch at a time.
 *
 * Link with liblongeron-reader, which holds the client too, or with liblongeron-server. Results and
 * options work as in longeron.h.
 *
 *     lgn_source_open_directory(&source, "aeron-archive");
 *     lgn_reader_open(&reader, source, LGN_READER_OPTIONS(.stream_ids = ids, .stream_count = 2));
 *     while ((count = lgn_reader_next(reader, &messages, timeout_ns)) >= 0)
 *         use(messages, count);
 *
 * Threads. A source and its readers belong to one thread at a time. Open a source for each thread.
 */
#ifndef LONGERON_READER_H
#define LONGERON_READER_H

#include "archive.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lgn_source;
struct lgn_reader;

/* ---- Sources ---- */

/**
 * Opens an archive's files, Longeron's or stock's. It changes nothing, and needs no server or
 * driver, though a server may be at work there.
 *
 * `directory` may be a cold tier's URL, s3://BUCKET/PREFIX or file://PATH. The source is then the
 * archive as the bucket has it at this call, so it cannot be followed. The AWS_* variables say how
 * to reach a bucket, also for a directory whose segments are there.
 *
 * @return 0, -ENOENT if the directory holds no archive, or -EBADMSG if its catalog is damaged.
 */
LGN_API int lgn_source_open_directory(struct lgn_source **source, const char *directory);

/** Reads through a session, which must outlive the source. See LGN_ARCHIVE_REPLICATED_ONLY. */
LGN_API int lgn_source_open_archive(struct lgn_source **source, struct lgn_archive *archive);

/** Close its readers first. NULL is fine. */
LGN_API void lgn_source_close(struct lgn_source *source);

/** `end_position` is the stop position, or how far an active recording has got. */
typedef void lgn_source_recording_handler(void *context, const struct lgn_recording_info *info,
                                          int64_t end_position);

/** Lists the recordings of a stream, or for 0 of all, by rising id. Returns how many. */
LGN_API int64_t lgn_source_list(struct lgn_source *source, int32_t stream_id,
                                lgn_source_recording_handler *handler, void *context);

/** As lgn_archive_list_gaps(). */
LGN_API int lgn_source_list_gaps(struct lgn_source *source, const struct lgn_gap_options *options,
                                 lgn_gap_handler *handler, void *context);

/** Says in words what is missing and why, as the commands do. The text is cut to fit. */
LGN_API void lgn_gap_describe(const struct lgn_gap *gap, char *text, size_t capacity);

/* ---- Readers ---- */

enum lgn_reader_flags {
    /** Go on as recordings grow and new ones begin, rather than end where they stand now. */
    LGN_READER_FOLLOW = 1,
    /** At a known gap or at damage, tell `on_missing` and go on. */
    LGN_READER_SKIP_GAPS = 2,
    /** Give one recording after another, which needs no times. */
    LGN_READER_IN_TURN = 4,
    /** Begin `last` messages before the range's present end. */
    LGN_READER_LAST = 8,
};

struct lgn_reader_options {
    size_t size;
    const int32_t *stream_ids; /**< Default: every stream. */
    size_t stream_count;
    const int64_t *recording_ids; /**< Only these. Default: all of the streams'. */
    size_t recording_count;
    const char *channel; /**< Only recordings of this channel, or whose channel has this text. */
    /** Since the Unix epoch. Both ends are in the range. Default: no bound. A follower has no end.
     */
    int64_t since_epoch_ns, until_epoch_ns;
    int64_t last;   /**< With LGN_READER_LAST. */
    double speed;   /**< 1 keeps the pace of arrival, 10 is faster. Default: flat out. */
    uint64_t flags; /**< enum lgn_reader_flags. */
    /**
     * Called by lgn_reader_next(), between batches, for each gap that the reader goes past: a
     * possible one, a late join before its first message, or with LGN_READER_SKIP_GAPS any.
     */
    lgn_gap_handler *on_missing;
    void *context;
    /** From lgn_reader_snapshot(), of a reader that chose the same. It is copied. */
    struct lgn_bytes snapshot;
};
#define LGN_READER_OPTIONS(...) LGN_OPTIONS(lgn_reader_options, __VA_ARGS__)

/**
 * Chooses what to read. Messages come in order of arrival, each recording's in its own order, and
 * those with one time in order of recording id. One that was recorded twice comes once.
 *
 * @return 0, or:
 *   -ENOENT   A stream or an id that was named has no recording, and the reader does not follow.
 *   -EINVAL   The options contradict each other.
 *   -ERANGE   What the snapshot has yet to give has been truncated, or purged. With
 *             LGN_READER_SKIP_GAPS this call tells `on_missing` of a purge instead. Also: the
 *             snapshot is ahead of a failover.
 *   -EAGAIN   The snapshot is ahead of a standby, or of what is replicated. Open it again later.
 *   -ENOTSUP  It needs times that a recording lacks: for a range, a pace, or to merge the streams
 *             named. Where fewer than two are named, recordings without times are read in turn.
 */
LGN_API int lgn_reader_open(struct lgn_reader **reader, struct lgn_source *source,
                            const struct lgn_reader_options *options);

/** NULL is fine. */
LGN_API void lgn_reader_close(struct lgn_reader *reader);

/**
 * Gives the next batch of whole messages, verified. They and their bytes are valid until the next
 * call on the reader. It waits up to the timeout for more to be recorded, to be due or to be sent,
 * and may also block on the disk or for an answer.
 *
 * @return How many; 0 if there is none yet; or, for good, and after all that came before:
 *   -ENODATA    Everything asked for has been given. This is the normal end.
 *   -ENOLINK    What comes next is a known gap, which lgn_reader_gap() gives.
 *   -EBADMSG    What comes next is damaged. lgn_errmsg() names the recording and the position.
 *   -ERANGE     What comes next was purged or truncated during the read.
 *   -EMFILE     Over 16,384 recordings overlap, or a server has had no replay to spare for 10 s.
 *   -ENOTSUP    A follower has met a new recording that lacks the times it needs.
 *   Or as lgn_replay_poll().
 */
LGN_API int lgn_reader_next(struct lgn_reader *reader, const struct lgn_recorded_message **messages,
                            int64_t timeout_ns);

/** After -ENOLINK, that gap, until the reader is closed. Otherwise NULL. */
LGN_API const struct lgn_gap *lgn_reader_gap(const struct lgn_reader *reader);

/**
 * Describes where the chosen recordings stand, for the `snapshot` option of a later reader, of any
 * source of the same archive. That one gives the same messages from their start, however much has
 * been recorded since. If both follow, it goes on after the last batch that this one gave, as after
 * a restart of the server, and may tell of a gap again. It works after a failure too.
 *
 * The bytes are valid until the next call on the reader, and only for this release of the library.
 *
 * @return 0, or -ENOTSUP if the reader follows from its last messages.
 */
LGN_API int lgn_reader_snapshot(struct lgn_reader *reader, struct lgn_bytes *snapshot);

/** At most how many bytes of the recordings are still to come, as they stand. For progress. */
LGN_API int64_t lgn_reader_remaining(const struct lgn_reader *reader);

/**
 * Reads the ends of a range as the commands' --since and --until do: "2026-01-31T09:30Z", "09:30"
 * in local time, or "2h ago", to the nanosecond. Either may be NULL, which gives 0. A bare time of
 * day in `until` is on the day of `since`.
 *
 * @return 0 or -EINVAL.
 */
LGN_API int lgn_parse_range(const char *since, const char *until, int64_t *since_epoch_ns,
                            int64_t *until_epoch_ns);

#ifdef __cplusplus
}
#endif

#endif
