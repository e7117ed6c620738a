#include "cli/client/deletion.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/io/report.h"
#include "cli/io/terminal.h"

int lgn_cli_with_recording(const struct lgn_cli_arguments *arguments, int64_t id, int64_t operand,
                           lgn_cli_recording_action *action)
{
    struct lgn_cli_link link = {.arguments = arguments};
    struct lgn_cli_catalog catalog;
    struct lgn_cli_recording *recording = NULL;
    int rc = lgn_cli_catalog_open(&catalog, &link);
    if (rc == 0)
        rc = lgn_cli_catalog_find(&catalog, id, &recording);
    if (rc == 0)
        rc = action(&link, recording, operand);
    free(recording);
    lgn_cli_catalog_close(&catalog);
    return lgn_cli_disconnect(&link, rc);
}

int lgn_cli_check_stopped(const struct lgn_cli_recording *recording)
{
    if (recording->info.stop_position >= 0)
        return 0;
    return lgn_fail(-EBUSY,
                    "recording %" PRId64
                    " is active; end its publisher, or use `longeron record --stop`, first",
                    recording->info.recording_id);
}

/* The question can stand for long, and the answer covers only what was shown. */
static int check_unchanged(struct lgn_cli_link *link, const struct lgn_cli_deletion *deletion)
{
    const struct lgn_recording_info *shown = &deletion->recording->info;
    struct lgn_cli_recording *now;
    int rc = lgn_cli_catalog_find(&(struct lgn_cli_catalog){.archive = link->archive},
                                  shown->recording_id, &now);
    if (rc == 0 && deletion->to == shown->stop_position && now->end != shown->stop_position)
        rc = lgn_fail(-EBUSY, "recording %" PRId64 " has changed meanwhile; nothing was deleted",
                      shown->recording_id);
    free(now);
    return rc;
}

int lgn_cli_deletion_confirm(struct lgn_cli_link *link, const struct lgn_cli_deletion *deletion)
{
    const struct lgn_recording_info *info = &deletion->recording->info;
    lgn_cli_say("This deletes %s of recording %" PRId64 " (stream %d on %s): %s, from position "
                "%" PRId64 " to %" PRId64 ".",
                deletion->part, info->recording_id, info->stream_id, info->channel,
                lgn_cli_bytes(deletion->to - deletion->from).text, deletion->from, deletion->to);
    if (deletion->from > 0 && deletion->from == info->start_position &&
        deletion->to == info->stop_position)
        lgn_cli_say("Any detached segments that are still in the archive's directory go too.");
    if (lgn_cli_option(link->arguments, "yes"))
        return 0;
    const int rc = lgn_cli_confirm("It cannot be undone. Go on?");
    return rc < 0 ? rc : check_unchanged(link, deletion);
}

int lgn_cli_deletion_report(const struct lgn_cli_link *link,
                            const struct lgn_cli_deletion *deletion, int files)
{
    if (lgn_cli_option(link->arguments, "json"))
        return lgn_cli_print_json(
            json_pack("{sI sI sI si}", "id", LGN_JSON_INT(deletion->recording->info.recording_id),
                      "from_position", LGN_JSON_INT(deletion->from), "to_position",
                      LGN_JSON_INT(deletion->to), "files_deleted", files));
    lgn_cli_say("Deleted %s, and %d whole segment file%s.",
                lgn_cli_bytes(deletion->to - deletion->from).text, files, lgn_cli_plural(files));
    return 0;
}
