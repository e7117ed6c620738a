#include "cli/client/deletion.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cli/io/report.h"
#include "cli/io/terminal.h"

static int confirm(struct lgn_cli_connection *connection,
                   const struct lgn_planned_deletion *deletion)
{
    static const char *const parts[] = {
        [LGN_DELETE_ALL] = "all", [LGN_DELETE_START] = "the start", [LGN_DELETE_END] = "the end"};
    const struct lgn_recording_info *info = &deletion->recording->info;
    lgn_cli_say("This deletes %s of recording %" PRId64 " (stream %d on %s): %s, from position "
                "%" PRId64 " to %" PRId64 ".",
                parts[deletion->part], info->recording_id, info->stream_id, info->channel,
                lgn_cli_bytes(deletion->to - deletion->from).text, deletion->from, deletion->to);
    if (deletion->from > 0 && deletion->from == info->start_position &&
        deletion->to == info->stop_position)
        lgn_cli_say("Any detached segments that are still in the archive's directory go too.");
    if (lgn_cli_option(connection->arguments, "yes"))
        return 0;
    const int rc = lgn_cli_confirm("It cannot be undone. Go on?");
    /* The question can stand for long, and the answer covers only what was shown. */
    return rc < 0 ? rc : lgn_deletion_check(deletion, connection->archive);
}

static int report(const struct lgn_cli_connection *connection,
                  const struct lgn_planned_deletion *deletion, int files)
{
    if (lgn_cli_option(connection->arguments, "json"))
        return lgn_cli_print_json(
            json_pack("{sI sI sI si}", "id", LGN_JSON_INT(deletion->recording->info.recording_id),
                      "from_position", LGN_JSON_INT(deletion->from), "to_position",
                      LGN_JSON_INT(deletion->to), "files_deleted", files));
    lgn_cli_say("Deleted %s, and %d whole segment file%s.",
                lgn_cli_bytes(deletion->to - deletion->from).text, files, lgn_cli_plural(files));
    return 0;
}

static int carry_out(struct lgn_cli_connection *connection,
                     const struct lgn_planned_deletion *deletion)
{
    if (deletion->part == LGN_DELETE_START && deletion->from == deletion->to)
        return report(connection, deletion, 0);
    int rc = confirm(connection, deletion);
    if (rc == 0)
        rc = lgn_deletion_apply(deletion, connection->archive);
    return rc < 0 ? rc : report(connection, deletion, rc);
}

int lgn_cli_delete(const struct lgn_cli_arguments *arguments, struct lgn_cli_deletion wanted,
                   lgn_cli_deletion_printer *preview)
{
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_listed_recording *recording = NULL;
    struct lgn_planned_deletion deletion;
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = lgn_catalog_view_find(&(struct lgn_catalog_view){.archive = connection.archive},
                                   wanted.recording_id, &recording);
    if (rc == 0 && wanted.epoch_ms)
        rc = lgn_archive_seek(connection.archive, wanted.recording_id, LGN_SEEK_SINCE,
                              wanted.epoch_ms, &wanted.position);
    if (rc == 0)
        rc = lgn_deletion_plan(&deletion, recording, wanted.part, wanted.position);
    if (rc == 0)
        rc = preview ? preview(arguments, &deletion) : carry_out(&connection, &deletion);
    free(recording);
    return lgn_cli_disconnect(&connection, rc);
}
