/* The archives do the copying. This command finds the copy, starts them, and starts them again. */
#include <inttypes.h>
#include <stdlib.h>

#include "archive_client/internal.h"
#include "base/text.h"
#include "cli/client/comparison.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "store/reader.h"

#define RETRY_NS (250 * LGN_MS)

/* What changes in a descriptor whenever its recording is cut back or extended. */
struct ending {
    int64_t stop_position, stop_epoch_ms, session_id;
};

struct replicator {
    struct lgn_cli_link link; /* To the archive that keeps the copy. */
    struct lgn_archive *source;
    char source_channel[LGN_URI_MAX + 1];
    int32_t source_stream_id;
    struct lgn_cli_login source_login;
    int64_t id, copy_id, copy_end;
    bool follows;
    struct ending copy_ending;
    struct ending checked[2]; /* The source's and the copy's, when they were last found to agree. */

    /* News of the replication that is under way. */
    bool has_ended;
    int failure;
    char cause[LGN_ERROR_TEXT_MAX];
};

static void on_signal(void *link, const struct lgn_signal *signal)
{
    struct replicator *replicator = LGN_CONTAINER_OF(link, struct replicator, link);
    if (signal->type == LGN_SIGNAL_REPLICATE)
        replicator->copy_id = signal->recording_id;
    if (signal->type == LGN_SIGNAL_REPLICATE_END)
        replicator->has_ended = true;
}

static void on_error(void *link, int64_t request_id, int code, const char *text)
{
    (void)request_id;
    struct replicator *replicator = LGN_CONTAINER_OF(link, struct replicator, link);
    if (replicator->failure == 0)
        lgn_format(replicator->cause, sizeof replicator->cause, "%s", text);
    /* No retry gets past damage. */
    replicator->failure = strstr(replicator->cause, LGN_DAMAGE_WORDS) ? -EILSEQ : code;
}

static int at_source(int rc)
{
    return rc < 0 ? lgn_fail(rc, "at the source: %s", lgn_errmsg()) : rc;
}

static int connect_both(struct replicator *replicator)
{
    struct lgn_cli_link *link = &replicator->link;
    int rc = lgn_cli_connect_archive(link);
    if (rc < 0)
        return rc;
    struct lgn_archive_options options = lgn_cli_session_options(link, &replicator->source_login);
    options.control_channel = replicator->source_channel;
    options.control_stream_id = replicator->source_stream_id;
    rc = lgn_cli_open_session(link, &options, &replicator->source);
    if (rc == -EACCES && !*replicator->source_login.text)
        lgn_set_errmsg("the archive wants credentials; give --source-login-file");
    return at_source(rc);
}

static int disconnect_both(struct replicator *replicator, int result)
{
    char cause[LGN_ERROR_TEXT_MAX];
    lgn_format(cause, sizeof cause, "%s", lgn_errmsg());
    lgn_archive_close(replicator->source);
    replicator->source = NULL;
    memset(replicator->checked, 0, sizeof replicator->checked);
    return lgn_cli_disconnect(&replicator->link, lgn_fail(result, "%s", cause));
}

/* A copy takes these from its source, and no two streams share them: the term id is random. */
static bool is_copy(const struct lgn_recording_info *a, const struct lgn_recording_info *b)
{
    return a->start_epoch_ms == b->start_epoch_ms && a->initial_term_id == b->initial_term_id &&
           a->stream_id == b->stream_id && a->term_length == b->term_length && a->mtu == b->mtu &&
           strcmp(a->source, b->source) == 0;
}

struct search {
    const struct lgn_recording_info *original;
    int64_t *copy_id;
};

static void consider(void *context, const struct lgn_recording_info *candidate)
{
    const struct search *search = context;
    if (is_copy(candidate, search->original))
        *search->copy_id = candidate->recording_id;
}

static int find_copy(struct replicator *replicator, const struct lgn_recording_info *original)
{
    int64_t copy_id = -1;
    const int rc = lgn_archive_list(replicator->link.archive,
                                    LGN_LIST_OPTIONS(.stream_id = original->stream_id), consider,
                                    &(struct search){original, &copy_id});
    if (rc >= 0)
        replicator->copy_id = copy_id;
    return rc < 0 ? rc : 0;
}

static struct ending ending_of(const struct lgn_recording_info *info)
{
    return (struct ending){info->stop_position, info->stop_epoch_ms, info->session_id};
}

/* Notes how far the copy has got. Returns 1 if it is active. */
static int look_at_copy(struct replicator *replicator, const struct lgn_recording_info *original)
{
    struct lgn_cli_recording *copy;
    int rc = lgn_cli_catalog_find(&(struct lgn_cli_catalog){.archive = replicator->link.archive},
                                  replicator->copy_id, &copy);
    if (rc < 0)
        return rc;
    replicator->copy_end = copy->end;
    replicator->copy_ending = ending_of(&copy->info);
    rc = copy->info.stop_position < 0;
    if (!is_copy(&copy->info, original))
        rc = lgn_fail(-EILSEQ,
                      "recording %" PRId64 " at the source is no longer the one that was "
                      "copied; start again to copy the new one",
                      replicator->id);
    free(copy);
    return rc;
}

static void show_progress(const struct replicator *replicator,
                          const struct lgn_cli_recording *original)
{
    const int64_t start = original->info.start_position, done = replicator->copy_end - start;
    if (replicator->follows)
        lgn_cli_progress("Following: recording %" PRId64 " is at position %" PRId64,
                         replicator->copy_id, replicator->copy_end);
    else
        lgn_cli_progress_bar("Copying", done, original->end - start, lgn_cli_bytes(done).text);
}

/* Returns once the replication has ended and the copy has stopped, which come in either order. */
static int await_end(struct replicator *replicator, const struct lgn_cli_recording *original,
                     int64_t replication_id)
{
    struct lgn_archive *archive = replicator->link.archive;
    /* A stop position of 0 means none, so an empty recording's replication is stopped by hand. */
    bool must_stop = !replicator->follows && original->end == 0;
    for (;;) {
        int rc = lgn_cli_check(&replicator->link);
        const bool had_ended = replicator->has_ended;
        if (rc == 0 && replicator->copy_id >= 0)
            rc = look_at_copy(replicator, &original->info);
        if (rc == LGN_CLI_INTERRUPTED || (must_stop && replicator->copy_id >= 0)) {
            lgn_archive_stop_replication(archive, replication_id);
            must_stop = false;
        }
        if (rc < 0)
            return rc;
        if (had_ended && rc == 0)
            return replicator->failure ? lgn_fail(replicator->failure, "%s", replicator->cause) : 0;
        show_progress(replicator, original);
        lgn_archive_poll(replicator->source);
        if (!replicator->has_ended || had_ended)
            lgn_archive_wait(archive, LGN_CLI_NAP_NS);
    }
}

static int copy(struct replicator *replicator, const struct lgn_cli_recording *original)
{
    const bool resumes = replicator->copy_id >= 0;
    const bool is_bounded = !replicator->follows && original->info.stop_position < 0;
    const bool has_more = original->info.stop_position < 0 || replicator->copy_end < original->end;
    if (replicator->follows && has_more)
        lgn_cli_say("Copying recording %" PRId64 " from position %" PRId64 ".", replicator->id,
                    resumes ? replicator->copy_end : original->info.start_position);
    const int64_t end = lgn_max(original->end, replicator->copy_end);
    replicator->has_ended = false;
    replicator->failure = 0;
    int64_t replication_id;
    const int rc = lgn_archive_replicate(
        replicator->link.archive, replicator->source_channel, replicator->id,
        LGN_REPLICATE_OPTIONS(.flags = resumes ? LGN_REPLICATE_EXTEND : 0,
                              .destination_id = resumes ? replicator->copy_id : 0,
                              .stop_position = is_bounded ? end : 0,
                              .credentials = lgn_cli_login_credentials(&replicator->source_login),
                              .control_stream_id = replicator->source_stream_id),
        &replication_id);
    return rc < 0 ? rc : await_end(replicator, original, replication_id);
}

static int compare_here(struct replicator *replicator, const struct lgn_cli_recording *original)
{
    struct lgn_archive *destination = replicator->link.archive;
    struct lgn_cli_recording *copy = NULL;
    int rc = lgn_cli_catalog_find(&(struct lgn_cli_catalog){.archive = destination},
                                  replicator->copy_id, &copy);
    if (rc == 0)
        rc = lgn_cli_compare(replicator->source, original, destination, copy);
    free(copy);
    return rc;
}

/* Ending where its source ends does not make a copy complete: they must also agree. */
static int resume(struct replicator *replicator, const struct lgn_cli_recording *original)
{
    const bool has_stopped = original->info.stop_position >= 0;
    const bool has_all =
        replicator->copy_end >= original->end && (has_stopped || !replicator->follows);
    const struct ending endings[] = {ending_of(&original->info), replicator->copy_ending};
    if (has_all && (replicator->copy_end == original->info.start_position ||
                    memcmp(endings, replicator->checked, sizeof endings) == 0))
        return 0;
    const bool archive_compares = lgn_archive_knows_runs(replicator->link.archive);
    int rc = archive_compares ? 0 : compare_here(replicator, original);
    if (rc == 0 && (archive_compares || !has_all))
        rc = copy(replicator, original);
    if (rc == 0 && has_all)
        memcpy(replicator->checked, endings, sizeof endings);
    return rc;
}

static int bring_up_to(struct replicator *replicator, const struct lgn_cli_recording *original)
{
    int rc = replicator->copy_id < 0 ? find_copy(replicator, &original->info) : 0;
    if (rc < 0 || replicator->copy_id < 0)
        return rc < 0 ? rc : copy(replicator, original);

    rc = look_at_copy(replicator, &original->info);
    if (rc == 1 && !replicator->follows)
        return lgn_fail(-EBUSY,
                        "recording %" PRId64 " here is that recording or a copy of it, and "
                        "is being written already",
                        replicator->copy_id);
    if (rc != 0)
        return rc < 0 ? rc : 0;
    /* Asked after the look at the copy, which an active source may have fed meanwhile. */
    int64_t source_end = 0;
    rc = lgn_archive_position(replicator->source, replicator->id, LGN_POSITION_RECORDED,
                              &source_end);
    if (rc < 0)
        return at_source(rc);
    if (replicator->copy_end < original->info.start_position)
        return lgn_fail(-EILSEQ,
                        "the source has purged positions %" PRId64 " to %" PRId64 ", which the "
                        "copy, recording %" PRId64
                        ", lacks, so it cannot go on; save what you need "
                        "of the copy with `longeron replay`, then purge it and replicate again",
                        replicator->copy_end, original->info.start_position, replicator->copy_id);
    if (replicator->copy_end > source_end)
        return lgn_fail(
            -EILSEQ,
            "the copy, recording %" PRId64 ", ends at %" PRId64 ", but the source holds "
            "%" PRId64 " to %" PRId64 "; truncate or purge the copy",
            replicator->copy_id, replicator->copy_end, original->info.start_position, source_end);
    return resume(replicator, original);
}

static int catch_up(struct replicator *replicator)
{
    struct lgn_cli_recording *original = NULL;
    int rc = replicator->source ? 0 : connect_both(replicator);
    if (rc == 0)
        rc = at_source(lgn_cli_catalog_find(
            &(struct lgn_cli_catalog){.archive = replicator->source}, replicator->id, &original));
    if (rc == 0)
        rc = bring_up_to(replicator, original);
    if (rc == 0 && !replicator->follows && replicator->copy_end < original->end)
        rc = lgn_fail(-EPIPE,
                      "the copy broke off at position %" PRId64 " of %" PRId64
                      "; run the command again to go on",
                      replicator->copy_end, original->end);
    free(original);
    return rc;
}

static bool is_final(const struct replicator *replicator, int rc)
{
    /* Before there is a session, -ENOENT means only that the driver has not started yet. */
    return (rc == -ENOENT && replicator->source) || rc == -EACCES || rc == -EPERM ||
           rc == -EILSEQ || rc == -EINVAL || rc == -ENOTTY || rc == LGN_CLI_USAGE;
}

/* A stopped recording may be extended, so it is watched for ever. */
static int follow(struct replicator *replicator)
{
    char said[LGN_ERROR_TEXT_MAX] = "";
    do {
        const int rc = catch_up(replicator);
        if (is_final(replicator, rc))
            return rc;
        if (rc == 0)
            said[0] = '\0';
        if (rc == 0 || rc == LGN_CLI_INTERRUPTED)
            continue;
        if (strcmp(said, lgn_errmsg()) != 0)
            lgn_cli_say("Trying again: %s", lgn_errmsg());
        lgn_format(said, sizeof said, "%s", lgn_errmsg());
        disconnect_both(replicator, rc);
    } while (lgn_cli_pause(RETRY_NS) == 0);
    return 0;
}

static int report(const struct replicator *replicator)
{
    if (lgn_cli_option(replicator->link.arguments, "json"))
        return lgn_cli_print_json(json_pack("{sI so so}", "source_id", LGN_JSON_INT(replicator->id),
                                            "id", lgn_cli_json_position(replicator->copy_id),
                                            "recorded_position",
                                            lgn_cli_json_position(replicator->copy_end)));
    if (replicator->copy_id >= 0)
        lgn_cli_print("Recording %" PRId64 " is a copy of the source's recording %" PRId64
                      ", up to position %" PRId64 ".",
                      replicator->copy_id, replicator->id, replicator->copy_end);
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct replicator replicator = {
        .link = {.arguments = arguments, .on_signal = on_signal, .on_error = on_error},
        .copy_id = -1,
        .copy_end = -1,
        .follows = lgn_cli_option(arguments, "follow")};
    const char *source = lgn_cli_option(arguments, "source");
    if (!source)
        return lgn_fail(LGN_CLI_USAGE, "give --source HOST:PORT, the archive to copy from");
    if (lgn_cli_number("the recording id", arguments->operands[0], &replicator.id) < 0 ||
        lgn_cli_control_channel("--source", source, replicator.source_channel) < 0 ||
        lgn_cli_stream_id(lgn_cli_option(arguments, "source-control-stream"),
                          &replicator.source_stream_id) < 0)
        return LGN_CLI_USAGE;
    int rc =
        lgn_cli_login_read(&replicator.source_login, lgn_cli_option(arguments, "source-login-file"),
                           "LONGERON_SOURCE_LOGIN");
    if (rc == 0)
        rc = lgn_cli_read_login(&replicator.link);
    if (rc == 0)
        rc = replicator.follows ? follow(&replicator) : catch_up(&replicator);
    rc = disconnect_both(&replicator, rc);
    return rc < 0 ? rc : report(&replicator);
}

const struct lgn_cli_command lgn_replicate_command = {
    .name = "replicate",
    .operands = "ID --source HOST:PORT",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Copy a recording from another archive.",
    .details = "The copy goes to the archive here, or to --archive, with the same positions. If "
               "that has a copy already, the copy is checked against the source, and only what is "
               "new is added. An active recording is copied "
               "as far as it has got.",
    .example = "longeron replicate 0 --source primary:8010 --follow",
    .options =
        {
            {"source", "HOST:PORT", "The archive that has recording ID, or its control channel."},
            {"follow", NULL,
             "Keep the copy up to date until Ctrl-C, and resume after either archive restarts."},
            {"source-login-file", "FILE",
             "Holds user:secret for the source. Default: $LONGERON_SOURCE_LOGIN does."},
            {"source-control-stream", "N", "The source's control stream id. Default: 10."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run,
};
