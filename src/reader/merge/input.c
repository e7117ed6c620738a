#include "reader/merge/input.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "archive_client/replay/request.h"
#include "archive_client/session/session.h"
#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "store/clock/history.h"
#include "wire/damage.h"

enum {
    BATCH = 512,
    OVERLAP_MAX = 16384,

    /* A replay of files has up to four descriptors, and the program must keep most of its own. */
    FILE_HOLDERS_MAX = 64,
    DESCRIPTORS_PER_HOLDER = 16,
    SERVER_HOLDERS_MAX = 16,
    SHARED_MEMORY_SHARE = 4, /* Of what is free, a reader takes one part in this many. */

    /* A server's replay is slow to start, and its log takes as much memory as it is long. */
    FILE_CHUNK_MIN = 16 * 1024,
    FILE_CHUNK_MAX = 256 * 1024,
    SERVER_CHUNK_MIN = 128 * 1024,
    SERVER_CHUNK_MAX = 8 * 1024 * 1024,
    CHUNKS_TOTAL = 64 * 1024 * 1024,

    FAILURES_MAX = 3,
};

#define IDLE_NS (5 * LGN_SECOND)
/* A replay that has more to send, and is silent for this long, may be short of shared memory. */
#define STALL_NS (2 * LGN_SECOND)
/* How long other clients may keep a server at its limit, and how often it is asked meanwhile. */
#define PATIENCE_NS (10 * LGN_SECOND)
#define RETRY_NS (100 * LGN_MS)

static bool is_remote(const struct lgn_inputs *inputs)
{
    return !inputs->parts->catalog->store;
}

static const struct lgn_reader_options *options_of(const struct lgn_inputs *inputs)
{
    return &inputs->parts->selection->options;
}

int lgn_inputs_init(struct lgn_inputs *inputs, const struct lgn_parts *parts,
                    struct lgn_crossings *crossings)
{
    *inputs = (struct lgn_inputs){.parts = parts,
                                  .crossings = crossings,
                                  .follows = crossings &&
                                             parts->selection->options.flags & LGN_READER_FOLLOW,
                                  .holders_max = SERVER_HOLDERS_MAX};
    if (is_remote(inputs)) {
        const int64_t space = lgn_free_space(lgn_client_dir(parts->catalog->archive->client));
        inputs->shared_memory = lgn_max(space, 0) / SHARED_MEMORY_SHARE;
        return lgn_replay_sparse_channel(parts->catalog->archive, inputs->channel);
    }
    struct rlimit descriptors = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    const rlim_t holders = descriptors.rlim_cur / DESCRIPTORS_PER_HOLDER;
    inputs->holders_max = holders < FILE_HOLDERS_MAX ? holders : FILE_HOLDERS_MAX;
    return 0;
}

void lgn_inputs_free(struct lgn_inputs *inputs)
{
    LGN_ASSERT(inputs->count == 0 && inputs->holders.count == 0);
    lgn_list_free(&inputs->holders);
}

/* ---- Memory ---- */

static int reserve_messages(struct lgn_input *input, int capacity)
{
    if (capacity <= input->capacity)
        return 0;
    capacity = (int)lgn_max(capacity, input->capacity + input->capacity / 2);
    void *messages = reallocarray(input->messages, (size_t)capacity, sizeof *input->messages);
    input->messages = messages ? messages : input->messages;
    void *order_ns = reallocarray(input->order_ns, (size_t)capacity, sizeof *input->order_ns);
    input->order_ns = order_ns ? order_ns : input->order_ns;
    if (!messages || !order_ns)
        return lgn_fail_no_memory();
    input->capacity = capacity;
    return 0;
}

/* Copies the payloads of the messages from `first` on. Those from `at` to there are copies. */
static int copy_payloads(struct lgn_input *input, int first)
{
    size_t needed = input->bytes_used;
    for (int i = first; i < input->count; i++)
        needed += (size_t)lgn_align_up((int64_t)input->messages[i].length, sizeof(int64_t));
    if (needed >= input->bytes_capacity) {
        const size_t capacity = needed + input->bytes_used / 2 + 1;
        char *bytes = malloc(capacity);
        if (!bytes)
            return lgn_fail_no_memory();
        for (int i = input->at; i < first; i++)
            input->messages[i].data =
                bytes + ((const char *)input->messages[i].data - input->bytes);
        if (input->bytes)
            memcpy(bytes, input->bytes, input->bytes_used);
        free(input->bytes);
        input->bytes = bytes;
        input->bytes_capacity = capacity;
    }
    for (int i = first; i < input->count; i++) {
        struct lgn_recorded_message *message = &input->messages[i];
        message->data = memcpy(input->bytes + input->bytes_used, message->data, message->length);
        input->bytes_used += (size_t)lgn_align_up((int64_t)message->length, sizeof(int64_t));
    }
    return 0;
}

/* ---- Opening and closing replays ---- */

static void move_to(struct lgn_input *input, int64_t position)
{
    input->part->position = input->part->session->position = position;
}

static int close_replay(struct lgn_inputs *inputs, struct lgn_input *input)
{
    if (!input->replay)
        return 0;
    struct lgn_merge_session *session = input->part->session;
    struct lgn_assembler fragments = {0};
    lgn_replay_take_fragments(input->replay, &fragments);
    lgn_merge_session_drop_fragments(session);
    session->fragments_end = lgn_replay_position(input->replay);
    lgn_replay_close(input->replay);
    input->replay = NULL;
    lgn_list_remove(&inputs->holders, input);
    if (!fragments.bytes)
        return 0;
    if (!(session->fragments = malloc(sizeof fragments))) {
        lgn_assembler_free(&fragments);
        return lgn_fail_no_memory();
    }
    *session->fragments = fragments;
    return 0;
}

/* It keeps the messages that have yet to be taken. */
static int release(struct lgn_inputs *inputs, struct lgn_input *input)
{
    input->bytes_used = 0;
    const int rc = copy_payloads(input, input->at);
    return rc < 0 ? rc : close_replay(inputs, input);
}

int lgn_inputs_release_idle(struct lgn_inputs *inputs)
{
    const int64_t now_ns = lgn_monotonic_ns();
    int rc = 0;
    struct lgn_input *input = NULL;
    LGN_LIST_EACH_REVERSE (input, &inputs->holders)
        if (rc == 0 && now_ns - input->used_ns > IDLE_NS)
            rc = release(inputs, input);
    return rc;
}

/* Something has run short, which others need too. So it gives back half of what it has, for good.
 */
static int hold_fewer(struct lgn_inputs *inputs, const struct lgn_input *except)
{
    inputs->holders_max = inputs->holders.count / 2;
    int rc = 0;
    struct lgn_input *input = NULL;
    LGN_LIST_EACH_REVERSE (input, &inputs->holders)
        if (rc == 0 && input != except && inputs->holders.count > inputs->holders_max)
            rc = release(inputs, input);
    return rc;
}

static void note_gap(void *context, const struct lgn_gap *gap)
{
    struct lgn_input *input = context;
    input->gap = *gap;
    input->has_gap = true;
}

static bool skips_gaps(const struct lgn_inputs *inputs, const struct lgn_input *input)
{
    return !inputs->crossings || input->part->session->passes_gaps ||
           options_of(inputs)->flags & LGN_READER_SKIP_GAPS;
}

static int64_t chunk_max(const struct lgn_inputs *inputs)
{
    if (!is_remote(inputs))
        return FILE_CHUNK_MAX;
    const int64_t share =
        lgn_align_down(inputs->shared_memory / SERVER_HOLDERS_MAX, LGN_FRAME_HEADER);
    return lgn_max(lgn_min(share, SERVER_CHUNK_MAX), SERVER_CHUNK_MIN);
}

static bool may_hold(const struct lgn_inputs *inputs)
{
    /* A log is reserved ahead of its stream, by a mebibyte and the longest message. */
    const int64_t log_length = chunk_max(inputs) + LGN_MIB + inputs->parts->term_length / 8;
    const bool has_memory =
        !is_remote(inputs) ||
        ((int64_t)inputs->holders.count + 2) * log_length <= inputs->shared_memory;
    return inputs->count == 1 || (inputs->holders.count < inputs->holders_max && has_memory);
}

/* How much to ask for. A recording that is followed on a server may not have that much yet. */
static int64_t choose_length(const struct lgn_inputs *inputs, struct lgn_input *input, bool holds)
{
    const struct lgn_part *part = input->part;
    const int64_t unread = part->to - lgn_part_unread_from(part);
    if (input->needs_whole_gap || (holds && !is_remote(inputs)))
        return unread;
    if (holds) {
        const bool takes_log =
            inputs->count == 1 && 3 * (int64_t)inputs->parts->term_length <= inputs->shared_memory;
        const int64_t most = lgn_max(takes_log ? unread : 0, chunk_max(inputs));
        return inputs->follows && part->is_active ? most : lgn_min(unread, most);
    }
    /* It starts small, since more inputs may be about to share the memory. */
    const int64_t share = lgn_min(CHUNKS_TOTAL / (int64_t)inputs->count, chunk_max(inputs));
    input->chunk = lgn_max(lgn_min(4 * input->chunk, share),
                           is_remote(inputs) ? SERVER_CHUNK_MIN : FILE_CHUNK_MIN);
    return lgn_min(unread, lgn_align_down(input->chunk, LGN_FRAME_HEADER));
}

static int open_replay(struct lgn_inputs *inputs, struct lgn_input *input, bool holds)
{
    struct lgn_merge_session *session = input->part->session;
    input->skips = skips_gaps(inputs, input);
    const struct lgn_replay_options *options =
        LGN_REPLAY_OPTIONS(.position = lgn_part_unread_from(input->part),
                           .length = choose_length(inputs, input, holds),
                           .flags = LGN_REPLAY_TIMES | LGN_REPLAY_AT_FRAME |
                                    (input->skips ? LGN_REPLAY_SKIP_GAPS : 0),
                           .channel = is_remote(inputs) ? inputs->channel : NULL,
                           .on_missing = note_gap, .context = input);
    const int rc = lgn_part_replay(inputs->parts, input->part, options, &input->replay);
    if (rc < 0)
        return rc;
    move_to(input, options->position);
    input->run = input->part->run;
    input->replay_end = options->position + options->length;
    input->used_ns = lgn_monotonic_ns();
    if (session->fragments && session->fragments_end == options->position)
        lgn_replay_give_fragments(input->replay, session->fragments);
    lgn_merge_session_drop_fragments(session);
    return holds ? lgn_list_push(&inputs->holders, input) : 0;
}

/* ---- Reading ---- */

static bool is_within(const struct lgn_reader_options *options, int64_t time_ns)
{
    return time_ns >= options->since_epoch_ns &&
           (options->until_epoch_ns == 0 || time_ns <= options->until_epoch_ns);
}

/* Its time by the clock as that is set now. */
static int64_t corrected_ns(const struct lgn_inputs *inputs, int64_t time_ns, int64_t order_ns)
{
    const int64_t now_ns = lgn_order_of(order_ns, -inputs->parts->shift_ns);
    const int64_t step_ns = lgn_order_of(now_ns, time_ns);
    return step_ns > -LGN_CLOCK_STEP_MS * LGN_MS && step_ns < LGN_CLOCK_STEP_MS * LGN_MS ? time_ns
                                                                                         : now_ns;
}

/* The index finds a stretch that is only sure to hold the range. Returns how many are left. */
static int trim(const struct lgn_inputs *inputs, struct lgn_recorded_message *messages,
                int64_t *order_ns, int count)
{
    const struct lgn_reader_options *options = options_of(inputs);
    const int last = count - 1;
    if (!lgn_selection_has_range(inputs->parts->selection) ||
        (is_within(options, corrected_ns(inputs, messages[0].time_ns, order_ns[0])) &&
         is_within(options, corrected_ns(inputs, messages[last].time_ns, order_ns[last]))))
        return count;
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (messages[i].time_ns == LGN_NO_TIME || is_within(options, messages[i].time_ns) ||
            is_within(options, corrected_ns(inputs, messages[i].time_ns, order_ns[i]))) {
            messages[kept] = messages[i];
            order_ns[kept++] = order_ns[i];
        }
    return kept;
}

/* Adds a batch to the input's messages. Returns as lgn_replay_take(). */
static int take(const struct lgn_inputs *inputs, struct lgn_input *input)
{
    const int64_t position = input->part->position;
    const int room =
        (int)lgn_max(lgn_min((input->replay_end - position) / LGN_FRAME_HEADER, BATCH), 1);
    int rc = reserve_messages(input, input->count + room);
    if (rc < 0)
        return rc;
    struct lgn_recorded_message *messages = input->messages + input->count;
    int64_t *order_ns = input->order_ns + input->count;
    rc = lgn_replay_take(input->replay, messages, order_ns, room, input->part->to);
    /* A gap that has yet to be told must be met again by another replay. */
    if (!lgn_replay_is_passing_gap(input->replay) && !input->has_gap)
        move_to(input, lgn_replay_position(input->replay));
    else if (rc > 0)
        move_to(input, messages[rc - 1].position);
    if (input->part->position > position)
        input->give_up_ns = input->failures = 0;
    if (rc > 0)
        input->count += trim(inputs, messages, order_ns, rc);
    return rc;
}

/* It stops at a gap or a failure, which is met again once the messages before it have gone. */
static int read_ahead(struct lgn_inputs *inputs, struct lgn_input *input)
{
    inputs->has_read_ahead = true;
    const int64_t enough = input->part->position + input->chunk;
    int rc = 0;
    while (rc >= 0 && !input->has_gap && (input->count == 0 || input->part->position < enough)) {
        const int first = input->count;
        if ((rc = take(inputs, input)) > 0) {
            input->used_ns = lgn_monotonic_ns();
            if (copy_payloads(input, first) < 0)
                return -ENOMEM;
        } else if (rc == 0 && !input->has_gap) {
            if (input->count > 0 && lgn_monotonic_ns() - input->used_ns > STALL_NS)
                break;
            if (lgn_replay_wait(input->replay, RETRY_NS) < 0 && input->count == 0)
                return 0;
        }
    }
    if (input->count == 0)
        return rc;
    input->has_gap = false;
    return (rc = close_replay(inputs, input)) < 0 ? rc : 1;
}

/* The replay has gone past a gap. */
static int cross(struct lgn_inputs *inputs, struct lgn_input *input)
{
    const struct lgn_gap *gap = &input->gap;
    input->has_gap = false;
    /* Damage is skipped only to the replay's end, which need not be where a frame begins. */
    const bool is_cut_short = gap->cause == LGN_GAP_DAMAGE && gap->to_position < input->part->to &&
                              gap->to_position == input->replay_end;
    input->needs_whole_gap = is_cut_short;
    if (is_cut_short || !skips_gaps(inputs, input)) {
        move_to(input, gap->from_position);
        return close_replay(inputs, input);
    }
    move_to(input, gap->to_position);
    return inputs->crossings && !input->part->session->passes_gaps
               ? lgn_crossings_meet(inputs->crossings, gap)
               : 0;
}

/* Returns 0 if another replay may get further. That also finds out about a purge. */
static int recover(struct lgn_inputs *inputs, struct lgn_input *input, int failure)
{
    if (failure == -ENOLINK && input->replay)
        return lgn_crossings_fail_at(inputs->crossings, lgn_replay_gap(input->replay));
    if (failure == -EREMOTEIO && strstr(lgn_errmsg(), LGN_DAMAGE_WORDS))
        return -EBADMSG;
    const bool is_refusal = failure == -EMFILE || failure == -ENFILE || failure == -ENOSPC ||
                            (failure == -EREMOTEIO && !input->replay);
    if (!is_refusal && failure != -EPIPE && failure != -EREMOTEIO)
        return failure;
    const int64_t now_ns = lgn_monotonic_ns();
    if (input->give_up_ns == 0)
        input->give_up_ns = now_ns + PATIENCE_NS;
    const bool can_spare = is_refusal && inputs->holders.count > (input->replay ? 1U : 0U);
    const bool waits = failure == -EMFILE && is_remote(inputs) && now_ns < input->give_up_ns;
    if (!can_spare && !waits && ++input->failures >= FAILURES_MAX)
        return failure;
    input->retry_ns = !can_spare && waits ? now_ns + RETRY_NS : 0;
    const int rc = close_replay(inputs, input);
    return rc == 0 && can_spare ? hold_fewer(inputs, input) : rc;
}

static bool holds(const struct lgn_inputs *inputs, const struct lgn_input *input)
{
    const struct lgn_input *holder = NULL;
    LGN_LIST_EACH (holder, &inputs->holders)
        if (holder == input)
            return true;
    return false;
}

static int end_replay(struct lgn_inputs *inputs, struct lgn_input *input, int64_t began_at)
{
    if (input->part->position > began_at || ++input->failures < FAILURES_MAX)
        return close_replay(inputs, input);
    return lgn_fail(-EPIPE,
                    "the replay of recording %" PRId64 " ends early, at position %" PRId64
                    "; verify the recording",
                    input->part->id, input->part->position);
}

/* Returns 1 to be called again at once, 0 to wait, or a failure. */
static int read_on(struct lgn_inputs *inputs, struct lgn_input *input)
{
    const int64_t position = lgn_part_unread_from(input->part);
    if (input->retry_ns && lgn_monotonic_ns() < input->retry_ns)
        return 0;
    input->retry_ns = 0;
    /* After an extension, what the replay has read ahead may since have been cut off. */
    int rc = input->run != input->part->run ? close_replay(inputs, input) : 0;
    if (rc == 0 && !input->replay)
        rc = open_replay(inputs, input, may_hold(inputs));
    if (rc == 0)
        rc = holds(inputs, input) ? take(inputs, input) : read_ahead(inputs, input);
    if (input->has_gap)
        rc = cross(inputs, input);
    else if (rc == -ENODATA)
        rc = end_replay(inputs, input, position);
    else if (rc < 0)
        rc = recover(inputs, input, rc);
    else if (rc == 0 && input->part->position == position)
        return 0;
    input->used_ns = lgn_monotonic_ns();
    return rc < 0 ? rc : 1;
}

int lgn_input_fill(struct lgn_inputs *inputs, struct lgn_input *input)
{
    const struct lgn_part *part = input->part;
    int rc = 1;
    while (rc > 0 && input->at == input->count) {
        input->at = input->limit = input->count = 0;
        input->bytes_used = 0;
        if (lgn_part_has_unread(part))
            rc = read_on(inputs, input);
        else if (input->replay && inputs->follows && part->is_active && holds(inputs, input) &&
                 part->position < input->replay_end)
            return -ENODATA;
        else
            return (rc = close_replay(inputs, input)) < 0 ? rc : -ENODATA;
    }
    if (rc == 0 && input->replay && is_remote(inputs) && inputs->holders.count > 1 &&
        lgn_monotonic_ns() - input->used_ns > STALL_NS) {
        input->used_ns = lgn_monotonic_ns();
        return hold_fewer(inputs, input);
    }
    return rc;
}

void lgn_input_wait(const struct lgn_input *input, int64_t timeout_ns)
{
    if (input->replay)
        lgn_replay_wait(input->replay, lgn_min(timeout_ns, STALL_NS));
    else
        lgn_sleep_ns(lgn_min(timeout_ns, RETRY_NS));
}

int lgn_input_open(struct lgn_inputs *inputs, struct lgn_part *part, struct lgn_input **input)
{
    if (inputs->count == OVERLAP_MAX)
        return lgn_fail(-EMFILE,
                        "more than %d of the recordings overlap in time, where recording %" PRId64
                        " begins; choose fewer streams, or read them in turn (--in-turn)",
                        OVERLAP_MAX, part->id);
    if (!(*input = calloc(1, sizeof **input)))
        return lgn_fail_no_memory();
    (*input)->part = part;
    inputs->count++;
    return 0;
}

void lgn_input_close(struct lgn_inputs *inputs, struct lgn_input *input)
{
    if (!input)
        return;
    lgn_replay_close(input->replay);
    lgn_list_remove(&inputs->holders, input);
    inputs->count--;
    free(input->messages);
    free(input->order_ns);
    free(input->bytes);
    free(input);
}
