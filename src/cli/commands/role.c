/* role, promote and drop-standby: the commands about a pair. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"
#include "client/internal.h"

static int ask_role(const struct lgn_cli_connection *connection, struct lgn_archive_role *role)
{
    *role = (struct lgn_archive_role){.size = sizeof *role};
    return lgn_archive_role(connection->archive, role);
}

static const char *kind_name(const struct lgn_archive_role *role)
{
    return role->kind == LGN_ARCHIVE_PRIMARY ? "primary" : "standby";
}

static json_t *text_or_null(const char *text)
{
    return *text ? lgn_cli_json_text(text) : json_null();
}

static bool has(const struct lgn_archive_role *role, enum lgn_role_flags flag)
{
    return role->flags & flag;
}

static int print_role_json(const char *server, const struct lgn_archive_role *role)
{
    return lgn_cli_print_json(json_pack(
        "{so ss sI sb sb sb so so sI sI sb sb sb so}", "server", text_or_null(server), "role",
        kind_name(role), "epoch", LGN_JSON_INT(role->epoch), "paired",
        has(role, LGN_ROLE_IS_PAIRED), "connected", has(role, LGN_ROLE_IS_CONNECTED), "complete",
        has(role, LGN_ROLE_IS_COMPLETE), "peer", text_or_null(role->peer), "peer_heard",
        lgn_cli_json_time(role->peer_heard_epoch_ms), "lag_bytes", LGN_JSON_INT(role->lag_bytes),
        "lag_ns", LGN_JSON_INT(role->lag_ns), "uses_etcd", has(role, LGN_ROLE_USES_ETCD),
        "has_lease", has(role, LGN_ROLE_HAS_LEASE), "can_fail_over",
        has(role, LGN_ROLE_CAN_FAIL_OVER), "problem", text_or_null(role->problem)));
}

static void print_peer(const struct lgn_archive_role *role)
{
    const char *label = role->kind == LGN_ARCHIVE_PRIMARY ? "Standby:" : "Primary:";
    const char *peer = *role->peer ? role->peer : "address unknown";
    if (!has(role, LGN_ROLE_IS_PAIRED))
        lgn_cli_print("%s none", label);
    else if (has(role, LGN_ROLE_IS_CONNECTED))
        lgn_cli_print("%s %s, connected%s", label, peer,
                      has(role, LGN_ROLE_IS_COMPLETE) ? "" : ", still copying history");
    else if (role->peer_heard_epoch_ms > 0)
        lgn_cli_print("%s %s, not connected, last heard %s", label, peer,
                      lgn_time_text(role->peer_heard_epoch_ms).text);
    else
        lgn_cli_print("%s %s, not connected", label, peer);
}

static int print_role(const char *server, const struct lgn_archive_role *role)
{
    if (*server)
        lgn_cli_print("Server:  %s", server);
    lgn_cli_print("Role:    %s", kind_name(role));
    lgn_cli_print("Epoch:   %" PRId64, role->epoch);
    print_peer(role);
    if (role->kind == LGN_ARCHIVE_STANDBY && !has(role, LGN_ROLE_IS_CONNECTED))
        lgn_cli_print("Lag:     unknown");
    else if (has(role, LGN_ROLE_IS_PAIRED))
        lgn_cli_print("Lag:     %s, %.3f s", lgn_bytes_text(role->lag_bytes).text,
                      (double)role->lag_ns / LGN_SECOND);
    if (has(role, LGN_ROLE_USES_ETCD))
        lgn_cli_print("etcd:    %s the lease; %s fail over",
                      has(role, LGN_ROLE_HAS_LEASE) ? "has" : "does not have",
                      has(role, LGN_ROLE_CAN_FAIL_OVER) ? "can" : "cannot");
    if (*role->problem)
        lgn_cli_print("Problem: %s", role->problem);
    return 0;
}

static int run_role(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_connection connection = {.arguments = arguments, .only_reads = true};
    struct lgn_archive_role role;
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = ask_role(&connection, &role);
    const char *server = rc == 0 && lgn_cli_option(arguments, "archive")
                             ? lgn_archive_channel(connection.archive)
                             : "";
    if (rc == 0)
        rc = lgn_cli_option(arguments, "json") ? print_role_json(server, &role)
                                               : print_role(server, &role);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_role_command = {
    .name = "role",
    .operands = "",
    .summary =
        "Show whether a server is a primary or a standby, and how far behind the standby is.",
    .details = "It prints the role, the epoch, the other server and the lag. A server that has no "
               "standby is a primary.",
    .example = "longeron role --archive standby:8010",
    .options = {LGN_CLI_JSON_OPTION, LGN_CLI_ARCHIVE_OPTIONS},
    .run = run_role,
};

static int request_promotion(const struct lgn_cli_connection *connection, uint64_t flags)
{
    struct lgn_request *request = NULL;
    const int rc = lgn_archive_promote_async(connection->archive, flags, NULL, &request);
    return lgn_request_finish_unless(lgn_cli_interruption(), rc, &request);
}

static int promote(const struct lgn_cli_connection *connection)
{
    const uint64_t flags =
        (lgn_cli_option(connection->arguments, "yes") ? LGN_PROMOTE_WITHOUT_HANDOVER : 0) |
        (lgn_cli_option(connection->arguments, "force") ? LGN_PROMOTE_FORCE : 0);
    int rc = request_promotion(connection, flags);
    if (rc != -EHOSTUNREACH || flags != 0 || !isatty(STDIN_FILENO))
        return rc;
    lgn_cli_say("longeron promote: %s", lgn_errmsg());
    rc = lgn_cli_confirm("Take over without what only the primary has?");
    if (rc == -EINTR)
        return lgn_fail(rc, "cancelled; this server is still a standby");
    return rc < 0 ? rc : request_promotion(connection, LGN_PROMOTE_WITHOUT_HANDOVER);
}

static int report_promotion(const struct lgn_cli_arguments *arguments, bool was_primary,
                            const struct lgn_archive_role *role)
{
    const bool is_clean = !was_primary && has(role, LGN_ROLE_WAS_HANDED_OVER);
    if (lgn_cli_option(arguments, "json"))
        return lgn_cli_print_json(json_pack("{ss sI sb sb}", "role", kind_name(role), "epoch",
                                            LGN_JSON_INT(role->epoch), "promoted", !was_primary,
                                            "handed_over", is_clean));
    if (was_primary)
        lgn_cli_print("This server is the primary already, at epoch %" PRId64 ".", role->epoch);
    else if (is_clean)
        lgn_cli_print("This server is the primary, at epoch %" PRId64
                      ". The old primary handed over, so nothing is lost.",
                      role->epoch);
    else
        lgn_cli_print("This server is the primary, at epoch %" PRId64
                      ", without a handover. What only the old primary has is left behind, and is "
                      "set aside when that one returns as the standby.",
                      role->epoch);
    return 0;
}

static int run_promote(const struct lgn_cli_arguments *arguments)
{
    if (lgn_cli_count_archives(arguments) > 1)
        return lgn_fail(LGN_CLI_USAGE, "give --archive the one server that is to be the primary");
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_archive_role before, after;
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = ask_role(&connection, &before);
    if (rc == 0)
        rc = promote(&connection);
    if (rc == 0)
        rc = ask_role(&connection, &after);
    if (rc == 0)
        rc = report_promotion(
            arguments, before.kind == LGN_ARCHIVE_PRIMARY && before.epoch == after.epoch, &after);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_promote_command = {
    .name = "promote",
    .operands = "",
    .summary = "Make a standby the primary.",
    .details = "A primary that can be reached hands over, and nothing is lost. If it does not, "
               "what only it has would be left behind, so the command asks on a terminal, and "
               "otherwise needs --yes. It says which of the two happened.",
    .example = "longeron promote --archive standby:8010",
    .options =
        {
            {"yes", NULL, "Go ahead, without asking, if the primary does not hand over."},
            {"force", NULL,
             "Likewise, even if this standby may lack messages that were confirmed as replicated."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_ARCHIVE_OPTIONS,
        },
    .run = run_promote,
};

static int report_drop(const struct lgn_cli_arguments *arguments,
                       const struct lgn_archive_role *role)
{
    const bool had_one = has(role, LGN_ROLE_IS_PAIRED);
    if (lgn_cli_option(arguments, "json"))
        return lgn_cli_print_json(
            json_pack("{sb so}", "dropped", had_one, "peer", text_or_null(role->peer)));
    if (had_one)
        lgn_cli_print("This server no longer waits for its standby%s%s.", *role->peer ? " at " : "",
                      role->peer);
    else
        lgn_cli_print("This server has no standby.");
    return 0;
}

static int run_drop_standby(const struct lgn_cli_arguments *arguments)
{
    struct lgn_cli_connection connection = {.arguments = arguments};
    struct lgn_archive_role role;
    int rc = lgn_cli_connect_archive(&connection);
    if (rc == 0)
        rc = ask_role(&connection, &role);
    if (rc == 0)
        rc = lgn_archive_drop_standby(connection.archive);
    if (rc == 0)
        rc = report_drop(arguments, &role);
    return lgn_cli_disconnect(&connection, rc);
}

const struct lgn_cli_command lgn_drop_standby_command = {
    .name = "drop-standby",
    .operands = "",
    .summary = "Have a primary forget a standby that is gone for good.",
    .details = "Retention then no longer waits for it, its absence is no longer reported, and a "
               "wait for replicated fails at once. Stop the standby first. It is a standby again "
               "whenever it comes back.",
    .example = "longeron drop-standby",
    .options = {LGN_CLI_JSON_OPTION, LGN_CLI_ARCHIVE_OPTIONS},
    .run = run_drop_standby,
};
