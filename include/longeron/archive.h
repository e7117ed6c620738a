/**
 * The archive client: record and replay with a Longeron or a stock Aeron Archive.
 *
 * Results, options and `_async` twins work as in longeron.h. An `_async` call copies its strings
 * and options. Cancelling a request does not take back what the archive has already been asked.
 *
 * Threads. An archive handle, with its requests, recordings and replays, belongs to one thread at a
 * time. It has no thread of its own: callbacks run inside calls on those handles, and must not make
 * such calls themselves.
 *
 * Failures. Besides those named with it, any request can give:
 *   -ETIMEDOUT   The archive did not answer in time.
 *   -ECONNRESET  The session has ended. That is final: close the handle and connect again.
 *   -ENOENT      There is no such recording.
 *   -EPERM       This user may not make the request.
 *   -EROFS       The request makes a change, and the archive is a standby. Use its primary.
 *   -EREMOTEIO   The archive refused or failed for another reason, which lgn_errmsg() quotes.
 */
#ifndef LONGERON_ARCHIVE_H
#define LONGERON_ARCHIVE_H

#include "longeron.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lgn_archive;
struct lgn_recording;
struct lgn_replay;
struct lgn_catch_up;

/* ---- Sessions ---- */

enum lgn_signal_type {
    LGN_SIGNAL_START,         /**< A recording began at `position`. */
    LGN_SIGNAL_STOP,          /**< A recording ended at `position`. */
    LGN_SIGNAL_EXTEND,        /**< A stopped recording went on from `position`. */
    LGN_SIGNAL_REPLICATE,     /**< A replication created its recording. */
    LGN_SIGNAL_MERGE,         /**< A replication switched to the live stream. */
    LGN_SIGNAL_SYNC,          /**< A replication copied all of a stopped recording. */
    LGN_SIGNAL_DELETE,        /**< The files that a request set out to delete are gone. */
    LGN_SIGNAL_REPLICATE_END, /**< A replication ended, for whatever reason. */
};

/** News of something that this session asked for. What does not apply is -1. */
struct lgn_signal {
    enum lgn_signal_type type;
    int64_t request_id; /**< The same for all news of one request. A replication's is its id. */
    int64_t recording_id, subscription_id, position;
};

struct lgn_bytes {
    const void *data;
    size_t length;
};

enum lgn_archive_flags {
    /** Of several addresses, a standby will do if no primary answers. For a program that reads. */
    LGN_ARCHIVE_ALLOW_STANDBY = 1,
    /**
     * See only what is replicated, which no failover takes back. In this session's listings,
     * positions, seeks and replays, and so for its readers, a recording reaches no further than
     * that, and is active until all of it is. Record through another session.
     */
    LGN_ARCHIVE_REPLICATED_ONLY = 2,
};

struct lgn_archive_options {
    size_t size;
    /**
     * "HOST:8010" or "aeron:udp?endpoint=HOST:8010" for a remote archive. Default: this driver's,
     * over IPC. For a pair, give both with a comma between them: the session is with the primary.
     */
    const char *control_channel;
    /**
     * Where the archive answers: an endpoint here, whose port may be 0, or a channel with
     * control-mode=response. Default: IPC, or any port of the address that faces the archive.
     * Finding that address looks up HOST, which can block. A pair takes one for both, or two.
     */
    const char *response_channel;
    int32_t control_stream_id;    /**< Default: 10. */
    int32_t response_stream_id;   /**< Default: 20. */
    int64_t timeout_ns;           /**< For connecting, and for each answer. Default: 10 s. */
    const char *name;             /**< Shown by the archive's monitoring. */
    struct lgn_bytes credentials; /**< "user:secret" for Longeron's credentials file. */
    void *context;                /**< Passed to the callbacks. */
    /** Answers a challenge. The bytes returned are copied before the next callback. */
    struct lgn_bytes (*on_challenge)(void *context, struct lgn_bytes challenge);
    void (*on_signal)(void *context, const struct lgn_signal *signal);
    /** Something failed after its request had succeeded. `code` is as a request would return. */
    void (*on_error)(void *context, int64_t request_id, int code, const char *text);
    uint64_t flags; /**< enum lgn_archive_flags. */
};
#define LGN_ARCHIVE_OPTIONS(...) LGN_OPTIONS(lgn_archive_options, __VA_ARGS__)

/**
 * Opens a control session.
 *
 * Several addresses are asked at once, and of two primaries the one with the higher epoch is taken.
 * One that is silent costs half a second. While only standbys answer, it waits for one to take
 * over.
 *
 * @return 0, or:
 *   -ECONNREFUSED  No archive listens on the control channel and stream.
 *   -ETIMEDOUT     One listens, but no answer came. Check that it can reach `response_channel`.
 *   -EACCES        It rejected the credentials.
 *   -EROFS         Of several addresses, only standbys answered within the timeout.
 *   -ENOTSUP       With LGN_ARCHIVE_REPLICATED_ONLY: it is stock, or has no standby.
 */
LGN_API int lgn_archive_connect(struct lgn_client *client,
                                const struct lgn_archive_options *options,
                                struct lgn_archive **archive);
LGN_API int lgn_archive_connect_async(struct lgn_client *client,
                                      const struct lgn_archive_options *options,
                                      struct lgn_archive **archive, struct lgn_request **request);

/**
 * Ends the session without blocking, and frees it with its recording and replay handles. Recordings
 * and replications go on. End its requests first, and call this before lgn_disconnect(). NULL is
 * fine.
 */
LGN_API void lgn_archive_close(struct lgn_archive *archive);

/**
 * Delivers waiting signals and errors, as every other call does in passing. An archive sends a
 * message a second. With about 500 unread, stock ends the session, and Longeron does at its next
 * signal or error. So a program that makes no other call should make this one every minute or so.
 *
 * @return The number of messages read, or -ECONNRESET.
 */
LGN_API int lgn_archive_poll(struct lgn_archive *archive);

/** Sleeps until a poll has something to do. Returns 0, -ETIMEDOUT or -ECONNRESET. */
LGN_API int lgn_archive_wait(struct lgn_archive *archive, int64_t timeout_ns);

/** The id in the archive's counters, or -1 for an archive older than Aeron 1.45. */
LGN_API int64_t lgn_archive_id(const struct lgn_archive *archive);

/** The control channel that the session is on: of several, the one that was chosen. */
LGN_API const char *lgn_archive_channel(const struct lgn_archive *archive);

/* ---- Recording one publication ---- */

enum lgn_record_flags {
    /** The archive subscribes over the network, rather than reading its own driver's log. */
    LGN_RECORD_REMOTE = 1,
    /** Stop listening when the first recording ends. lgn_archive_record() always does. */
    LGN_RECORD_AUTO_STOP = 2,
    /** Add to the stopped recording `recording_id`. The stream must begin where that one ends. */
    LGN_RECORD_EXTEND = 4,
    /** You vouch that a stock archive syncs each write (sync level 1 or 2), which it cannot say. */
    LGN_RECORD_SYNCED = 8,
};

struct lgn_record_options {
    size_t size;
    uint64_t flags;       /**< enum lgn_record_flags. */
    int64_t recording_id; /**< With LGN_RECORD_EXTEND. */
};
#define LGN_RECORD_OPTIONS(...) LGN_OPTIONS(lgn_record_options, __VA_ARGS__)

/**
 * Records a publication's session until it ends, and returns once the recording has started: all
 * that is offered from then on is kept. An archive on another driver records over the network, so
 * the publication must send to it.
 *
 * @return As lgn_archive_start_recording(), or:
 *   -ENOTCONN  The stream did not reach the archive in time. Check the channel.
 *   -EILSEQ    The publication does not continue the recording to extend.
 */
LGN_API int lgn_archive_record(struct lgn_archive *archive,
                               const struct lgn_publication *publication,
                               const struct lgn_record_options *options,
                               struct lgn_recording **recording);
LGN_API int lgn_archive_record_async(struct lgn_archive *archive,
                                     const struct lgn_publication *publication,
                                     const struct lgn_record_options *options,
                                     struct lgn_recording **recording,
                                     struct lgn_request **request);

LGN_API int64_t lgn_recording_id(const struct lgn_recording *recording);

enum lgn_promise {
    LGN_RECORDED = 1, /**< It survives a crash of the server. */
    LGN_DURABLE = 2,  /**< It survives a power cut. */
    LGN_REPLICATED =
        3, /**< The standby has it durably too, so it survives the loss of a machine. */
};

/**
 * Sleeps until the promise holds for everything from where the recording began up to `position`,
 * as returned by an offer. So record before the first offer: an earlier message may be left out.
 * It reads the archive's counters where it shares a driver with them, and otherwise asks. A timeout
 * of 0 only looks. LGN_REPLICATED is always asked for, so such a look finds an earlier one's
 * answer.
 *
 * @return 0, or:
 *   -ETIMEDOUT  Not yet. For LGN_REPLICATED, the standby may be away.
 *   -EPIPE      The recording stopped short of the position, or its sync failed. For
 *               LGN_REPLICATED, also: a failover has cut it back.
 *   -ENOLINK    LGN_REPLICATED: the archive has no standby.
 *   -ENODATA    LGN_REPLICATED: some of it was deleted before the standby had it. Every later wait
 *               for that promise fails too, so go on with a new publication.
 *   -EROFS      LGN_REPLICATED: the archive is no longer the primary, and did not get that far.
 *   -ENOSPC     It stopped short because the archive's disk is full.
 *   -ENOTSUP    The archive does not say what is durable: it never syncs, or it is stock (see
 *               LGN_RECORD_SYNCED). A stock archive never says what is replicated.
 *   -ERANGE     The message that ends there came before the recording began.
 *   -EINVAL     The position is negative, so the offer failed.
 */
LGN_API int lgn_recording_await(struct lgn_recording *recording, int64_t position,
                                enum lgn_promise promise, int64_t timeout_ns);
LGN_API int lgn_recording_await_async(struct lgn_recording *recording, int64_t position,
                                      enum lgn_promise promise, int64_t timeout_ns,
                                      struct lgn_request **request);

/**
 * Stops the recording where it has got to, so await the last position first, and returns once it
 * has stopped. It may have stopped already. `stop_position` may be NULL.
 */
LGN_API int lgn_recording_stop(struct lgn_recording *recording, int64_t *stop_position);
LGN_API int lgn_recording_stop_async(struct lgn_recording *recording, int64_t *stop_position,
                                     struct lgn_request **request);

/** Frees the handle, whose requests must have ended. The recording goes on. NULL is fine. */
LGN_API void lgn_recording_close(struct lgn_recording *recording);

/* ---- Recording a channel ---- */

/**
 * Has the archive subscribe, and make a recording of each image that appears, now or later. Each
 * is announced by a signal that carries `subscription_id`, which may be NULL here.
 *
 * @return 0, or:
 *   -EEXIST  The archive already records this channel and stream.
 *   -EBUSY   The recording to extend is active.
 *   -EMFILE  The archive is at its limit of recordings.
 *   -ENOSPC  Its disk is nearly full.
 */
LGN_API int lgn_archive_start_recording(struct lgn_archive *archive, const char *channel,
                                        int32_t stream_id, const struct lgn_record_options *options,
                                        int64_t *subscription_id);
LGN_API int lgn_archive_start_recording_async(struct lgn_archive *archive, const char *channel,
                                              int32_t stream_id,
                                              const struct lgn_record_options *options,
                                              int64_t *subscription_id,
                                              struct lgn_request **request);

/** Each removes a subscription and tells its recordings to stop. -ESRCH if there is none. */
LGN_API int lgn_archive_stop_channel(struct lgn_archive *archive, const char *channel,
                                     int32_t stream_id);
LGN_API int lgn_archive_stop_channel_async(struct lgn_archive *archive, const char *channel,
                                           int32_t stream_id, struct lgn_request **request);
LGN_API int lgn_archive_stop_subscription(struct lgn_archive *archive, int64_t subscription_id);
LGN_API int lgn_archive_stop_subscription_async(struct lgn_archive *archive,
                                                int64_t subscription_id,
                                                struct lgn_request **request);

/** Tells one recording to stop. Returns 1 if that also ended a subscription, and otherwise 0. */
LGN_API int lgn_archive_stop_recording(struct lgn_archive *archive, int64_t recording_id);
LGN_API int lgn_archive_stop_recording_async(struct lgn_archive *archive, int64_t recording_id,
                                             struct lgn_request **request);

/* ---- Standing recordings ----
 *
 * One lasts through restarts and crashes, rejoins its senders where it left off, and waits out a
 * full disk. It sends no signals. A request above for a stream that has one shares its recordings,
 * and to stop that request starts new ones. Each call here gives -ENOTSUP from a stock archive.
 */

/**
 * Makes one, and returns once that is on disk. It is no failure if it exists. The only flag is
 * LGN_RECORD_REMOTE, and `subscription_id` may be NULL.
 *
 * @return As lgn_archive_start_recording(). -EEXIST means that it exists, but differs in that flag.
 */
LGN_API int lgn_archive_start_standing(struct lgn_archive *archive, const char *channel,
                                       int32_t stream_id, const struct lgn_record_options *options,
                                       int64_t *subscription_id);
LGN_API int lgn_archive_start_standing_async(struct lgn_archive *archive, const char *channel,
                                             int32_t stream_id,
                                             const struct lgn_record_options *options,
                                             int64_t *subscription_id,
                                             struct lgn_request **request);

/** Ends one, and tells its recordings to stop. -ESRCH if there is none. One that the server's
 * settings declare cannot be ended. `shared`, which may be NULL, gets the number of its recordings
 * that go on, for the requests that share them. */
LGN_API int lgn_archive_stop_standing(struct lgn_archive *archive, const char *channel,
                                      int32_t stream_id, int64_t *shared);
LGN_API int lgn_archive_stop_standing_async(struct lgn_archive *archive, const char *channel,
                                            int32_t stream_id, int64_t *shared,
                                            struct lgn_request **request);

enum lgn_standing_state {
    LGN_STANDING_WAITING = 1, /**< For a publisher. */
    LGN_STANDING_RECORDING,
    LGN_STANDING_RETRYING,  /**< It cannot subscribe yet. */
    LGN_STANDING_DISK_FULL, /**< It is paused, and goes on when there is room. */
    LGN_STANDING_FAILING,   /**< Likewise, after any other failure to write. */
};

/** It and its strings are valid until the handler returns. */
struct lgn_standing_info {
    const char *channel;
    const char *setting;        /**< The one that declares it, or "". */
    const char *problem;        /**< Why it is retrying or paused, or "". */
    int64_t last_data_epoch_ms; /**< To within a second; -1 if it has had none. */
    int32_t stream_id, is_remote;
    int32_t recordings; /**< That are active. */
    enum lgn_standing_state state;
};
typedef void lgn_standing_handler(void *context, const struct lgn_standing_info *info);

/** Lists them, oldest first. Returns how many, or -EALREADY during another listing. */
LGN_API int lgn_archive_list_standing(struct lgn_archive *archive, lgn_standing_handler *handler,
                                      void *context);
LGN_API int lgn_archive_list_standing_async(struct lgn_archive *archive,
                                            lgn_standing_handler *handler, void *context,
                                            struct lgn_request **request);

/* ---- Listings and positions ---- */

/** A catalog entry. It and its strings are valid until the handler returns. */
struct lgn_recording_info {
    int64_t recording_id;
    int64_t start_position, stop_position; /**< The stop is -1 while it is active. */
    int64_t start_epoch_ms, stop_epoch_ms; /**< Likewise. */
    int32_t session_id, stream_id, initial_term_id, term_length, mtu, segment_length;
    const char *channel;          /**< As it was asked for. */
    const char *stripped_channel; /**< As the archive subscribed to it. */
    const char *source;
};
typedef void lgn_recording_handler(void *context, const struct lgn_recording_info *info);

struct lgn_list_options {
    size_t size;
    int64_t from;        /**< The least recording id, or how many subscriptions to skip. */
    int32_t count;       /**< The most to list. Default: all. */
    int32_t stream_id;   /**< Default: any. */
    const char *channel; /**< Text that the channel must contain. */
};
#define LGN_LIST_OPTIONS(...) LGN_OPTIONS(lgn_list_options, __VA_ARGS__)

/** Lists recordings by rising id. Returns how many, or -EALREADY during another listing. */
LGN_API int lgn_archive_list(struct lgn_archive *archive, const struct lgn_list_options *options,
                             lgn_recording_handler *handler, void *context);
LGN_API int lgn_archive_list_async(struct lgn_archive *archive,
                                   const struct lgn_list_options *options,
                                   lgn_recording_handler *handler, void *context,
                                   struct lgn_request **request);

/** Lists one recording. Returns 0. */
LGN_API int lgn_archive_describe(struct lgn_archive *archive, int64_t recording_id,
                                 lgn_recording_handler *handler, void *context);
LGN_API int lgn_archive_describe_async(struct lgn_archive *archive, int64_t recording_id,
                                       lgn_recording_handler *handler, void *context,
                                       struct lgn_request **request);

/** Finds the newest recording of a session, from `min_id` on, whose channel contains the text. */
LGN_API int lgn_archive_find(struct lgn_archive *archive, int64_t min_id, const char *channel,
                             int32_t stream_id, int32_t session_id, int64_t *recording_id);
LGN_API int lgn_archive_find_async(struct lgn_archive *archive, int64_t min_id, const char *channel,
                                   int32_t stream_id, int32_t session_id, int64_t *recording_id,
                                   struct lgn_request **request);

typedef void lgn_subscription_handler(void *context, int64_t subscription_id, const char *channel,
                                      int32_t stream_id);

/** Lists what the archive has subscribed to for recording. Returns as lgn_archive_list(). */
LGN_API int lgn_archive_list_subscriptions(struct lgn_archive *archive,
                                           const struct lgn_list_options *options,
                                           lgn_subscription_handler *handler, void *context);
LGN_API int lgn_archive_list_subscriptions_async(struct lgn_archive *archive,
                                                 const struct lgn_list_options *options,
                                                 lgn_subscription_handler *handler, void *context,
                                                 struct lgn_request **request);

enum lgn_position_kind {
    LGN_POSITION_START = 1,
    LGN_POSITION_STOP = 2,       /**< -1 while the recording is active. */
    LGN_POSITION_ACTIVE = 3,     /**< How far it has got, or -1 once it has stopped. */
    LGN_POSITION_RECORDED = 4,   /**< How far it has got, active or stopped. */
    LGN_POSITION_DURABLE = 5,    /**< Fails with -ENOTSUP as lgn_recording_await() does. */
    LGN_POSITION_REPLICATED = 6, /**< Its start, if none is. -ENOTSUP from a stock archive. */
};

LGN_API int lgn_archive_position(struct lgn_archive *archive, int64_t recording_id,
                                 enum lgn_position_kind kind, int64_t *position);
LGN_API int lgn_archive_position_async(struct lgn_archive *archive, int64_t recording_id,
                                       enum lgn_position_kind kind, int64_t *position,
                                       struct lgn_request **request);

/** Times are those at which messages reached the archive, in milliseconds since the Unix epoch. */
enum lgn_seek_kind {
    LGN_SEEK_SINCE = 1, /**< Nothing that arrived at or after the time `value` lies before it. */
    LGN_SEEK_UNTIL = 2, /**< Nothing that arrived at or before the time `value` lies beyond it. */
    LGN_SEEK_LAST = 3,  /**< The last `value` messages lie from it on. */
};

/** Finds a position. -ENOTSUP from a stock archive, and for times in a recording that one wrote. */
LGN_API int lgn_archive_seek(struct lgn_archive *archive, int64_t recording_id,
                             enum lgn_seek_kind kind, int64_t value, int64_t *position);
LGN_API int lgn_archive_seek_async(struct lgn_archive *archive, int64_t recording_id,
                                   enum lgn_seek_kind kind, int64_t value, int64_t *position,
                                   struct lgn_request **request);

/* ---- A pair: a primary and its standby. Each call here gives -ENOTSUP from a stock archive. ----
 */

enum lgn_archive_role_kind {
    LGN_ARCHIVE_PRIMARY = 1, /**< It takes changes. A server with no standby is one too. */
    LGN_ARCHIVE_STANDBY = 2, /**< It only lists and replays. */
};

enum lgn_role_flags {
    LGN_ROLE_IS_PAIRED = 1,    /**< It is a standby, or has had one that was not dropped. */
    LGN_ROLE_IS_CONNECTED = 2, /**< To the other server. */
    LGN_ROLE_IS_COMPLETE = 4,  /**< The standby has caught up with all history, at some time. */
    LGN_ROLE_USES_ETCD = 8,
    LGN_ROLE_HAS_LEASE = 16,     /**< From etcd. */
    LGN_ROLE_CAN_FAIL_OVER = 32, /**< etcd knows that the standby holds all that was confirmed. */
    /** Since it started, it has become the primary by a handover, which loses nothing. */
    LGN_ROLE_WAS_HANDED_OVER = 64,
};

struct lgn_archive_role {
    size_t size; /**< Set it to the size of the struct. It comes back as how much was filled in. */
    enum lgn_archive_role_kind kind;
    uint32_t flags; /**< enum lgn_role_flags. */
    int64_t epoch;  /**< Each promotion raises it. */
    /** What the standby lacks, and how old that is at least. One that is cut off cannot know. */
    int64_t lag_bytes, lag_ns;
    int64_t peer_heard_epoch_ms; /**< When the other server was last heard, or -1. */
    char peer[272];              /**< Its address, or "". */
    char problem[512];           /**< What keeps this server from playing its part, or "". */
};

LGN_API int lgn_archive_role(struct lgn_archive *archive, struct lgn_archive_role *role);
LGN_API int lgn_archive_role_async(struct lgn_archive *archive, struct lgn_archive_role *role,
                                   struct lgn_request **request);

enum lgn_promote_flags {
    /** Go ahead if the primary cannot be reached. What only that one has is then left behind. */
    LGN_PROMOTE_WITHOUT_HANDOVER = 1,
    /** Go ahead even if this standby may lack messages that were confirmed as replicated. */
    LGN_PROMOTE_FORCE = 2,
};

/**
 * Makes a standby the primary, and returns once it takes changes and its standing recordings have
 * started. A primary that can be reached hands over, once the standby has caught up, however long
 * that takes. It is no failure if the server is the primary already. `epoch` may be NULL.
 *
 * @return 0, or:
 *   -EHOSTUNREACH  The primary does not hand over. See LGN_PROMOTE_WITHOUT_HANDOVER.
 *   -ENODATA       The standby has not caught up. See LGN_PROMOTE_FORCE.
 */
LGN_API int lgn_archive_promote(struct lgn_archive *archive, uint64_t flags, int64_t *epoch);
LGN_API int lgn_archive_promote_async(struct lgn_archive *archive, uint64_t flags, int64_t *epoch,
                                      struct lgn_request **request);

/** Has a primary forget a standby that has stopped for good. It is no failure if it has none. */
LGN_API int lgn_archive_drop_standby(struct lgn_archive *archive);
LGN_API int lgn_archive_drop_standby_async(struct lgn_archive *archive,
                                           struct lgn_request **request);

/* ---- Gaps ---- */

enum lgn_gap_cause {
    LGN_GAP_UNKNOWN = 0,       /**< Only the recordings' positions show it. */
    LGN_GAP_LATE_JOIN = 1,     /**< The publisher had begun before the recording did. */
    LGN_GAP_REJOIN = 2,        /**< After an outage, the sender's log no longer held it. */
    LGN_GAP_NO_END = 3,        /**< The stream ended with no end of stream. */
    LGN_GAP_UNRELIABLE = 4,    /**< It was lost on a channel with reliable=false. */
    LGN_GAP_POWER_CUT = 5,     /**< It was recorded, but not yet durable. */
    LGN_GAP_DAMAGE = 6,        /**< It was recorded, and its files are damaged. */
    LGN_GAP_NOT_LISTENING = 7, /**< Nothing was subscribed to record the stream. */
    LGN_GAP_DISK = 8,          /**< The disk was full, or failing. */
    LGN_GAP_PURGED = 9,        /**< Only from a reader: deleted since its snapshot. */
    LGN_GAP_NOT_COPIED = 10,   /**< A standby or a backup did not get it from its source. */
};

/** A part of a stream that the archive lacks, or may lack. What is not known is -1. */
struct lgn_gap {
    enum lgn_gap_cause cause;
    int32_t is_known;              /**< 1 if something is certainly missing, and 0 if it may be. */
    int32_t stream_id, session_id; /**< The session means nothing if the next four are -1. */
    int64_t recording_id;          /**< The recording that it lies in, or follows. */
    int64_t next_recording_id;     /**< The one in which the session goes on after it. */
    int64_t from_position, to_position;
    int64_t since_epoch_ms, until_epoch_ms;
    const char *channel; /**< Stripped. It is valid until the handler returns. */
};
typedef void lgn_gap_handler(void *context, const struct lgn_gap *gap);

struct lgn_gap_options {
    size_t size;
    int64_t stream_id; /**< Default: any. */
    int64_t since_epoch_ms, until_epoch_ms;
};
#define LGN_GAP_OPTIONS(...) LGN_OPTIONS(lgn_gap_options, __VA_ARGS__)

/**
 * Lists the gaps that reach into the range, oldest first. For a stock archive they are what the
 * recordings' positions show. Returns how many, or -EALREADY during another listing.
 */
LGN_API int lgn_archive_list_gaps(struct lgn_archive *archive,
                                  const struct lgn_gap_options *options, lgn_gap_handler *handler,
                                  void *context);
LGN_API int lgn_archive_list_gaps_async(struct lgn_archive *archive,
                                        const struct lgn_gap_options *options,
                                        lgn_gap_handler *handler, void *context,
                                        struct lgn_request **request);

/* ---- Replay ---- */

/** The time of a message whose recording has none, as when stock made it. */
#define LGN_NO_TIME INT64_MIN

/** A whole message, with where and when it was recorded. */
struct lgn_recorded_message {
    const void *data;
    size_t length;
    /**
     * When the recorder took it, in nanoseconds since the Unix epoch, or LGN_NO_TIME. Messages that
     * it took in one pass share a time. An index of version 1 has whole milliseconds.
     */
    int64_t time_ns;
    int64_t recording_id;
    int64_t position; /**< Just past the message. */
    int64_t reserved_value;
    int32_t session_id, stream_id;
};

enum lgn_replay_flags {
    /** Go on with an active recording as it grows, rather than ending where it stands now. */
    LGN_REPLAY_FOLLOW = 1,
    /** Follow the counter `limit_counter_id`, in the archive's driver, and never pass its value. */
    LGN_REPLAY_BOUNDED = 2,
    /** For lgn_archive_replay(): at a gap or at damage, tell `on_missing` and go on. */
    LGN_REPLAY_SKIP_GAPS = 4,
    /** For lgn_archive_replay(): fetch the messages' times, for lgn_replay_time(). */
    LGN_REPLAY_TIMES = 8,
};

struct lgn_replay_options {
    size_t size;
    int64_t position; /**< Where a message begins. Default: the recording's start. */
    int64_t length;   /**< In positions; waits for an active recording. Default: to the end. */
    uint64_t flags;   /**< enum lgn_replay_flags. */
    /** Default: IPC, or like the session's responses. A UDP port may be 0. */
    const char *channel;
    int32_t stream_id; /**< lgn_archive_replay() takes 0 to mean 0x4C470001, kept for replays. */
    int32_t limit_counter_id;
    int64_t max_read_length; /**< Caps each of the archive's reads. At least the MTU. */
    /** For lgn_archive_start_replay() with control-mode=response: who is to receive it. */
    struct lgn_subscription *subscription;

    /* The rest are for lgn_archive_replay() alone, and fail as lgn_archive_seek() does. The first
     * three narrow the range further. */
    int64_t since_epoch_ms;
    int64_t until_epoch_ms; /**< It goes no further than where the recording stands now. */
    int64_t last;           /**< Begin this many messages before the range's present end. */
    double speed;           /**< 1 keeps the pace of arrival, 10 is faster. Default: flat out. */
    /**
     * Called by a poll, in order with the messages, for what LGN_REPLAY_SKIP_GAPS skips. The gap
     * has the stream and session ids that the messages have, and no times or channel.
     */
    lgn_gap_handler *on_missing;
    void *context;
};
#define LGN_REPLAY_OPTIONS(...) LGN_OPTIONS(lgn_replay_options, __VA_ARGS__)

/**
 * Starts a replay and subscribes to it. A range with nothing in it gives a replay that has ended.
 *
 * @return 0, or:
 *   -ERANGE  The position is outside the recording.
 *   -EMFILE  The archive is at its limit of replays.
 */
LGN_API int lgn_archive_replay(struct lgn_archive *archive, int64_t recording_id,
                               const struct lgn_replay_options *options,
                               struct lgn_replay **replay);
LGN_API int lgn_archive_replay_async(struct lgn_archive *archive, int64_t recording_id,
                                     const struct lgn_replay_options *options,
                                     struct lgn_replay **replay, struct lgn_request **request);

/**
 * Delivers whole messages, with the positions that they were recorded at, without blocking.
 *
 * @return The number of fragments read, at most `limit`. Or, for good, why the replay is over:
 *   -ENODATA     Everything asked for has been delivered. This is the normal end.
 *   -ENOLINK     What comes next is a known gap: it was lost before it could be recorded.
 *   -EREMOTEIO   The archive failed, on damaged data, say. lgn_errmsg() quotes it.
 *   -EPIPE       The stream broke off: the replay was stopped, or the network failed.
 *   -ECONNRESET  The archive or the driver has gone.
 */
LGN_API int lgn_replay_poll(struct lgn_replay *replay, lgn_handler *handler, void *context,
                            int limit);
LGN_API int lgn_replay_poll_controlled(struct lgn_replay *replay, lgn_controlled_handler *handler,
                                       void *context, int limit);

/** Sleeps until a poll has something to deliver or report. Returns 0 or -ETIMEDOUT. */
LGN_API int lgn_replay_wait(struct lgn_replay *replay, int64_t timeout_ns);

/** How far it has been read. To resume, use the position of the last message instead. */
LGN_API int64_t lgn_replay_position(const struct lgn_replay *replay);

/** In a handler, with LGN_REPLAY_TIMES: the message's, as in struct lgn_recorded_message. */
LGN_API int64_t lgn_replay_time(const struct lgn_replay *replay);

/** Stops the replay if need be and frees the handle, without blocking. NULL is fine. */
LGN_API void lgn_replay_close(struct lgn_replay *replay);

/**
 * Has the archive replay to the `channel` and `stream_id` of the options, for anyone to subscribe
 * to within five seconds. The low 32 bits of `replay_id` are the stream's session id.
 *
 * @return As lgn_archive_replay(), or -ENODATA if there is nothing to replay. A stock archive gives
 *   -EREMOTEIO for a bad position, and one older than Aeron 1.49 follows if given no length.
 */
LGN_API int lgn_archive_start_replay(struct lgn_archive *archive, int64_t recording_id,
                                     const struct lgn_replay_options *options, int64_t *replay_id);
LGN_API int lgn_archive_start_replay_async(struct lgn_archive *archive, int64_t recording_id,
                                           const struct lgn_replay_options *options,
                                           int64_t *replay_id, struct lgn_request **request);

/** It is no failure if the replay has ended already. */
LGN_API int lgn_archive_stop_replay(struct lgn_archive *archive, int64_t replay_id);
LGN_API int lgn_archive_stop_replay_async(struct lgn_archive *archive, int64_t replay_id,
                                          struct lgn_request **request);

/** Stops every replay of a recording, or of all recordings for -1. */
LGN_API int lgn_archive_stop_replays(struct lgn_archive *archive, int64_t recording_id);
LGN_API int lgn_archive_stop_replays_async(struct lgn_archive *archive, int64_t recording_id,
                                           struct lgn_request **request);

/* ---- Catching up: from history into the live stream ---- */

enum lgn_catch_up_flags {
    /** Never join the live stream, so that even a frozen process does not hold its publisher. */
    LGN_CATCH_UP_REPLAY_ONLY = 1,
    /** Where unread messages have been purged, or those that were read have been replaced or lost
     * in a failover, tell `on_gap` and go on, rather than fail. */
    LGN_CATCH_UP_SKIP_PURGED = 2,
    /** At a known gap or at damage, tell `on_missing` and go on, rather than fail. */
    LGN_CATCH_UP_SKIP_GAPS = 4,
    /** Fetch the messages' times, for lgn_catch_up_time(). They come with a replay, so it then
     * stays on one, which adds latency. */
    LGN_CATCH_UP_TIMES = 8,
};

/**
 * A reader's place. Keep all of it, and with it what `on_pass` gives, which is the place in every
 * other recording. Without `on_pass` it still loses nothing, but holds two publishers at most: a
 * reader that resumes is given a third from its start, once one of those has ended.
 */
struct lgn_cursor {
    int64_t recording_id, position;
    /**
     * A fingerprint of when the recording began, of the run that wrote the message before
     * `position`, and of that message; or, without `on_pass`, the place in a second recording. It
     * is below 2^53. Until the first message the position is 0, and this is when the reader began.
     */
    int64_t start_epoch_ms;
};

/** Where a reader left one of its channel's recordings, and how that recording ended then. */
struct lgn_passed_recording {
    struct lgn_cursor cursor;
    int64_t stop_position, stop_epoch_ms; /**< The first is -1 if it was not read to a stop. */
};

struct lgn_catch_up_options {
    size_t size;
    /** Their callbacks run on the library's thread. LGN_CLIENT_MANUAL makes no difference. */
    const struct lgn_client_options *client;
    const struct lgn_archive_options *archive;
    /**
     * As a subscriber here would give it. Every recording of it and `stream_id` is read, and more
     * are awaited: history in order of arrival, and then each publisher's messages as they come.
     * "" reads the stream on every channel, and NULL the recording `recording_id` alone.
     */
    const char *channel;
    int64_t stream_id;
    /** Where to begin, as from lgn_catch_up_cursor(). Default: the start of the first recording. */
    int64_t recording_id, position;
    int64_t start_epoch_ms;     /**< The cursor's. 0 checks nothing, and may repeat messages. */
    int64_t since_epoch_ms;     /**< Skip history from before it. It needs a Longeron archive. */
    uint64_t flags;             /**< enum lgn_catch_up_flags. */
    const char *replay_channel; /**< As `channel` in struct lgn_replay_options. */
    /**
     * Says which messages are passed over: with LGN_CATCH_UP_SKIP_PURGED, or because they were
     * purged before a start by time. It runs on the library's thread, ahead of the reader.
     */
    void (*on_gap)(void *context, const char *text);
    void *context;
    /**
     * Called by lgn_catch_up_poll(), in order with the messages, when the reader leaves a recording
     * or goes past it, which with several publishers can be at every message. Keep the latest for
     * each id with the cursor, and give them all back as `passed`: then each recording is read on
     * exactly. A position of -1 means that the archive has forgotten the recording, so you can too.
     */
    void (*on_pass)(void *context, const struct lgn_passed_recording *passed);
    const struct lgn_passed_recording *passed;
    size_t passed_count;
    /**
     * Called by lgn_catch_up_poll(), in order with the messages, for each gap that the reader goes
     * past: a possible one, a late join before its first message, or with LGN_CATCH_UP_SKIP_GAPS
     * any. The cursor may have moved, so keep it as after a message.
     */
    lgn_gap_handler *on_missing;
};
#define LGN_CATCH_UP_OPTIONS(...) LGN_OPTIONS(lgn_catch_up_options, __VA_ARGS__)

/**
 * Begins to deliver each recorded message once and in order: from replay, and from the live stream
 * whenever the reader keeps up with it. It does not block. A thread of its own connects, moves
 * between the two, takes a slow reader off the live stream, and connects again after a restart.
 * Given a pair's two addresses, it finds the primary after a failover, and reads from the standby
 * while there is none. With LGN_ARCHIVE_REPLICATED_ONLY it never joins the live stream.
 *
 * The handle belongs to one thread at a time. It is independent of any other client.
 */
LGN_API int lgn_catch_up_open(struct lgn_catch_up **catch_up,
                              const struct lgn_catch_up_options *options);

/** Ends the thread and frees the handle. NULL is fine. */
LGN_API void lgn_catch_up_close(struct lgn_catch_up *catch_up);

/**
 * Delivers whole messages, without blocking. The handler may take as long as it likes.
 *
 * @return The number of messages, at most `limit`. Or, for good, and after all that came before:
 *   -ENODATA    The one recording asked for has stopped and been read. This is the normal end.
 *   -ENOLINK    What comes next is a known gap. One after a session's last recording may yet be
 *               filled, so it counts only once there are later messages to go on to.
 *   -ERANGE     What comes next has been purged, the recording was cut back and now has other
 *               messages where some were read, the reader is ahead of a failover, or the cursor
 *               is not of this archive.
 *   -ENOENT     There is no such recording.
 *   -EREMOTEIO  The archive cannot replay what comes next. lgn_errmsg() quotes it.
 *   Or a failure of the first lgn_connect() or lgn_archive_connect(). Later ones are tried again.
 */
LGN_API int lgn_catch_up_poll(struct lgn_catch_up *catch_up, lgn_handler *handler, void *context,
                              int limit);

/** Sleeps until a poll has something to deliver or report. Returns 0 or -ETIMEDOUT. */
LGN_API int lgn_catch_up_wait(struct lgn_catch_up *catch_up, int64_t timeout_ns);

/**
 * Where to resume: past the last message delivered, which in a handler is the one in hand. Without
 * `on_pass`, the messages of a third publisher at once do not move it.
 */
LGN_API struct lgn_cursor lgn_catch_up_cursor(const struct lgn_catch_up *catch_up);

/**
 * In a handler: the message's, as in struct lgn_recorded_message. The time needs
 * LGN_CATCH_UP_TIMES, and is LGN_NO_TIME without it.
 */
LGN_API int64_t lgn_catch_up_recording_id(const struct lgn_catch_up *catch_up);
LGN_API int64_t lgn_catch_up_time(const struct lgn_catch_up *catch_up);

enum lgn_catch_up_state {
    LGN_CATCH_UP_CONNECTING = 1,
    LGN_CATCH_UP_WAITING, /**< For a recording to appear or go on. */
    LGN_CATCH_UP_REPLAYING,
    LGN_CATCH_UP_LIVE, /**< For every publisher. */
    LGN_CATCH_UP_ENDED,
    LGN_CATCH_UP_AHEAD, /**< Of a standby, which has yet to get what it has read. It waits. */
};

/** What the thread is doing. It runs up to a mebibyte of messages ahead of the reader. */
LGN_API enum lgn_catch_up_state lgn_catch_up_state(const struct lgn_catch_up *catch_up);

/* ---- Maintenance ----
 *
 * Each call returns the number of segment files that it deleted, attached or moved. Those that
 * delete wait until the files are gone, or for the timeout, after which the archive goes on alone.
 */

/** Drops what lies from `position` on. -EBUSY while the recording is active or being replayed. */
LGN_API int lgn_archive_truncate(struct lgn_archive *archive, int64_t recording_id,
                                 int64_t position);
LGN_API int lgn_archive_truncate_async(struct lgn_archive *archive, int64_t recording_id,
                                       int64_t position, struct lgn_request **request);

/** Deletes a whole recording. -EBUSY as lgn_archive_truncate(). */
LGN_API int lgn_archive_purge(struct lgn_archive *archive, int64_t recording_id);
LGN_API int lgn_archive_purge_async(struct lgn_archive *archive, int64_t recording_id,
                                    struct lgn_request **request);

/** Where the segment that holds `position` begins. */
LGN_API int64_t lgn_recording_segment_start(const struct lgn_recording_info *info,
                                            int64_t position);

/** Moves a recording's start up to the start of a segment, and deletes the files below. */
LGN_API int lgn_archive_purge_segments(struct lgn_archive *archive, int64_t recording_id,
                                       int64_t new_start);
LGN_API int lgn_archive_purge_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                             int64_t new_start, struct lgn_request **request);

/** The same, but leaves the files, to be moved away, deleted or attached again. Returns 0. */
LGN_API int lgn_archive_detach_segments(struct lgn_archive *archive, int64_t recording_id,
                                        int64_t new_start);
LGN_API int lgn_archive_detach_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                              int64_t new_start, struct lgn_request **request);

LGN_API int lgn_archive_delete_detached(struct lgn_archive *archive, int64_t recording_id);
LGN_API int lgn_archive_delete_detached_async(struct lgn_archive *archive, int64_t recording_id,
                                              struct lgn_request **request);

/** Moves a recording's start back over the detached files directly below it. */
LGN_API int lgn_archive_attach_segments(struct lgn_archive *archive, int64_t recording_id);
LGN_API int lgn_archive_attach_segments_async(struct lgn_archive *archive, int64_t recording_id,
                                              struct lgn_request **request);

/** Gives a stopped recording's files to one of the same stream that it meets at a segment start. */
LGN_API int lgn_archive_migrate_segments(struct lgn_archive *archive, int64_t source_id,
                                         int64_t destination_id);
LGN_API int lgn_archive_migrate_segments_async(struct lgn_archive *archive, int64_t source_id,
                                               int64_t destination_id,
                                               struct lgn_request **request);

/** Changes the channel in a recording's catalog entry. Returns 0. */
LGN_API int lgn_archive_update_channel(struct lgn_archive *archive, int64_t recording_id,
                                       const char *channel);
LGN_API int lgn_archive_update_channel_async(struct lgn_archive *archive, int64_t recording_id,
                                             const char *channel, struct lgn_request **request);

/* ---- Replication ---- */

enum lgn_replicate_flags {
    /** Continue the copy `destination_id`, rather than making a new recording. */
    LGN_REPLICATE_EXTEND = 1,
};

/** The channels are as the destination archive is to use them, and default to its settings. */
struct lgn_replicate_options {
    size_t size;
    uint64_t flags;               /**< enum lgn_replicate_flags. */
    int64_t destination_id;       /**< With LGN_REPLICATE_EXTEND. */
    int64_t stop_position;        /**< Default: to the end, following an active recording. */
    const char *live_destination; /**< Once caught up, go on recording from this live channel. */
    const char *channel;          /**< Where it receives the source's replay. */
    const char *response_channel; /**< Where it receives the source's answers. */
    struct lgn_bytes credentials; /**< For the source. */
    int32_t control_stream_id;    /**< The source's. Default: 10. */
    int32_t session_id;           /**< Of the replay. Default: the recording's own. */
    int64_t channel_tag, subscription_tag; /**< To share its subscription. Default: none. */
    int64_t max_read_length;               /**< As in struct lgn_replay_options. */
};
#define LGN_REPLICATE_OPTIONS(...) LGN_OPTIONS(lgn_replicate_options, __VA_ARGS__)

/**
 * Has this archive copy a recording from the archive at the control channel `source`, and returns
 * once it has agreed to. The rest comes to on_signal and on_error, with `replication_id` as the
 * request id, and always includes one LGN_SIGNAL_REPLICATE_END. The error for a source that cannot
 * be reached is -EHOSTUNREACH.
 *
 * @return 0, or -EBUSY if the copy to continue is active.
 */
LGN_API int lgn_archive_replicate(struct lgn_archive *archive, const char *source,
                                  int64_t source_recording_id,
                                  const struct lgn_replicate_options *options,
                                  int64_t *replication_id);
LGN_API int lgn_archive_replicate_async(struct lgn_archive *archive, const char *source,
                                        int64_t source_recording_id,
                                        const struct lgn_replicate_options *options,
                                        int64_t *replication_id, struct lgn_request **request);

/** What has been copied is kept. -ESRCH if the replication has ended already. */
LGN_API int lgn_archive_stop_replication(struct lgn_archive *archive, int64_t replication_id);
LGN_API int lgn_archive_stop_replication_async(struct lgn_archive *archive, int64_t replication_id,
                                               struct lgn_request **request);

/* ---- Recording events ---- */

enum lgn_recording_event_type { LGN_EVENT_STARTED = 1, LGN_EVENT_PROGRESS, LGN_EVENT_STOPPED };

struct lgn_recording_event {
    enum lgn_recording_event_type type;
    int64_t recording_id, start_position, position;
    /* LGN_EVENT_STARTED alone has the rest. The text lies in the message, with no terminator. */
    int32_t session_id, stream_id;
    struct lgn_bytes channel, source;
};

/**
 * Reads a message from the channel on which an archive can be set to announce all its recordings
 * (stream 30 by default). That needs no session, and delivery is best effort.
 *
 * @return 0, or -EBADMSG if the message is no recording event.
 */
LGN_API int lgn_recording_event_decode(const struct lgn_message *message,
                                       struct lgn_recording_event *event);

#ifdef __cplusplus
}
#endif

#endif
