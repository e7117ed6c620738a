#include <stdio.h>

#include "cli/client/connection.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "monitor/diagnosis/diagnosis.h"
#include "monitor/diagnosis/latency.h"
#include "monitor/role.h"
#include "shm/cnc.h"

enum { LOOKS = 8 };

/* Looks until `duration_ns` lies between the first look and the last, or the driver has gone,
 * and then until each heartbeat has either moved or proved stuck. */
static int observe(struct lgn_watch *watch, int64_t duration_ns)
{
    int rc = lgn_watch_look_around(watch);
    for (int look = 0; look < LOOKS && rc == 0 && watch->now.is_running; look++) {
        rc = lgn_cli_pause(duration_ns / LOOKS + 1);
        if (rc == 0)
            rc = lgn_watch_look(watch);
    }
    return rc < 0 ? rc : lgn_watch_settle(watch, true);
}

static json_t *finding_to_json(const void *item)
{
    const struct lgn_finding *finding = item;
    return json_pack("{ss so so}", "kind", finding->kind, "problem",
                     lgn_cli_json_text(finding->problem), "remedy",
                     lgn_cli_json_text(finding->remedy));
}

static void print_findings(const struct lgn_diagnosis *diagnosis, const char *label)
{
    const struct lgn_finding *finding;
    LGN_LIST_EACH (finding, &diagnosis->findings) {
        lgn_cli_print("%s %s", label, finding->problem);
        lgn_cli_print("Remedy:  %s", finding->remedy);
        if (finding_index + 1 < diagnosis->findings.count)
            putchar('\n');
    }
}

/* A healthy server's host is described too, but that is no failure. */
static void print_diagnosis(struct lgn_diagnosis *diagnosis)
{
    const struct lgn_snapshot *snapshot = &diagnosis->watch->now;
    if (diagnosis->findings.count > 0) {
        print_findings(diagnosis, "Problem:");
        return;
    }
    lgn_cli_print("Nothing is wrong with the driver in %s. Streams: %zu. Active recordings: %zu.",
                  snapshot->dir, snapshot->streams.count, snapshot->recordings.count);
    const struct lgn_seen_counter *counter;
    struct lgn_seen_role role;
    char text[LGN_ROLE_TEXT_MAX];
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_role_read(snapshot, counter, &role) && lgn_seen_role_is_shown(&role))
            lgn_cli_print("%s.", lgn_seen_role_text(&role, text));
    lgn_diagnose_latency(diagnosis, "");
    if (diagnosis->findings.count > 0)
        putchar('\n');
    print_findings(diagnosis, "Latency:");
}

static int report_latency(const struct lgn_cli_arguments *arguments,
                          struct lgn_diagnosis *diagnosis, struct lgn_watch *watch)
{
    (void)lgn_watch_look(watch); /* With no driver, there is still the host. */
    lgn_diagnose_latency(diagnosis, "");
    int rc = diagnosis->is_incomplete ? lgn_fail_no_memory() : 0;
    if (rc == 0 && lgn_cli_option(arguments, "json"))
        rc = lgn_cli_print_json(lgn_cli_json_array(&diagnosis->findings, finding_to_json));
    else if (rc == 0 && diagnosis->findings.count == 0)
        lgn_cli_print("No setting of this host is known to spoil latency.");
    else if (rc == 0)
        print_findings(diagnosis, "Latency:");
    return diagnosis->findings.count > 0 && rc == 0 ? LGN_CLI_FAILED : rc;
}

static int report_health(const struct lgn_cli_arguments *arguments, struct lgn_diagnosis *diagnosis,
                         struct lgn_watch *watch)
{
    char default_dir[PATH_MAX];
    const char *dir = lgn_dir_or_default(watch->dir, default_dir);
    int rc = observe(watch, diagnosis->patience_ns);
    if (rc == 0)
        rc = lgn_diagnose(diagnosis);
    else if (rc == -ENOENT)
        lgn_diagnosis_add(diagnosis, "dead-server",
                          "Start one with `longeron serve`, or name its directory with --dir.",
                          "No driver runs in %s.", dir);
    else if (rc == -EACCES)
        lgn_diagnosis_add(diagnosis, "no-access",
                          "Run clients as the server's user, or in its group.",
                          "This user cannot use the driver in %s.", dir);
    const bool has_findings = diagnosis->findings.count > 0;
    if (rc == 0 || has_findings) {
        if (lgn_cli_option(arguments, "json"))
            rc = lgn_cli_print_json(lgn_cli_json_array(&diagnosis->findings, finding_to_json));
        else
            print_diagnosis(diagnosis);
    }
    return has_findings ? LGN_CLI_FAILED : rc;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_watch watch;
    struct lgn_diagnosis diagnosis = {
        .watch = &watch, .patience_ns = 2 * LGN_SECOND, .searches_processes = true};
    int rc = lgn_cli_watch_options(arguments, &watch, "for", &diagnosis.patience_ns);
    if (rc < 0)
        return rc;
    rc = (lgn_cli_option(arguments, "latency") ? report_latency
                                               : report_health)(arguments, &diagnosis, &watch);
    lgn_list_free_all(&diagnosis.findings);
    lgn_watch_free(&watch);
    return rc;
}

const struct lgn_cli_command lgn_doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Say why a stream is stuck, and what to do about it.",
    .details = "It watches a driver, which may be stock Aeron's, and changes nothing. It exits "
               "with 1 if something is wrong. If nothing is, it names the host's settings that "
               "spoil latency.",
    .example = "longeron doctor",
    .options =
        {
            {"for", "TIME",
             "How long to watch. A stream counts as stuck only if it is held up "
             "throughout. Default: 2s."},
            {"latency", NULL,
             "Name only the host's settings that spoil latency, and exit with 1 if there are any. "
             "It needs no driver."},
            LGN_CLI_JSON_OPTION,
            LGN_CLI_WATCH_OPTIONS,
        },
    .run = run,
};
