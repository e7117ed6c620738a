#include "store/verify.h"

#include <inttypes.h>
#include <stdio.h>

#include "archive/mark_file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

struct verifier {
    json_t *findings; /* With --json. */
    bool ran_out_of_memory, repairs;
    bool has_lost_data, has_other_damage; /* Among what is not repaired. */
    int64_t began_ns;
};

static json_t *to_json(const struct lgn_finding *finding)
{
    static const char *const kinds[] = {[LGN_FINDING_DATA] = "data",
                                        [LGN_FINDING_SEGMENT] = "segment",
                                        [LGN_FINDING_CATALOG] = "catalog",
                                        [LGN_FINDING_INDEX] = "index",
                                        [LGN_FINDING_GAPS] = "gaps"};
    return json_pack("{ss so so so so so sb}", "kind", kinds[finding->kind], "id",
                     lgn_cli_json_position(finding->id), "from_position",
                     lgn_cli_json_position(finding->position), "to_position",
                     lgn_cli_json_position(finding->end), "file", lgn_cli_json_text(finding->file),
                     "reason", lgn_cli_json_text(finding->reason), "repaired", finding->repaired);
}

static void on_finding(void *context, const struct lgn_finding *finding)
{
    struct verifier *verifier = context;
    verifier->has_lost_data |= !finding->repaired && finding->kind == LGN_FINDING_DATA;
    verifier->has_other_damage |= !finding->repaired && finding->kind != LGN_FINDING_DATA;
    if (verifier->findings) {
        verifier->ran_out_of_memory |=
            json_array_append_new(verifier->findings, to_json(finding)) < 0;
        return;
    }
    char recording[48] = "", range[80] = "";
    if (finding->id >= 0)
        lgn_format(recording, sizeof recording, "recording %" PRId64 ", ", finding->id);
    if (finding->position >= 0)
        lgn_format(range, sizeof range, "positions %" PRId64 " to %" PRId64 ", ", finding->position,
                   finding->end);
    lgn_cli_print("%s: %s%s%s: %s", finding->repaired ? "repaired" : "damaged", recording, range,
                  finding->file, finding->reason);
}

static void on_progress(void *context, const struct lgn_verify_totals *totals)
{
    const struct verifier *verifier = context;
    /* A check holds nothing that needs finishing, and a repair is as safe to cut off as a server.
     */
    if (lgn_cli_is_interrupted()) {
        lgn_cli_clear_progress();
        (void)fflush(stdout);
        lgn_cli_die_by_signal();
    }
    if (!lgn_cli_is_progress_due())
        return;
    const double seconds = (double)(lgn_monotonic_ns() - verifier->began_ns + 1) / LGN_SECOND;
    char detail[96];
    lgn_format(detail, sizeof detail, "%s at %s/s", lgn_bytes_text(totals->bytes).text,
               lgn_bytes_text((int64_t)((double)totals->bytes / seconds)).text);
    lgn_cli_progress_bar("Verifying", totals->bytes, totals->total_bytes, detail);
}

static int fail_damaged(const struct verifier *verifier)
{
    const char *mending = verifier->repairs
                              ? "; restore what is not repaired from a replica or backup"
                              : "; stop the server and run `longeron verify --repair`";
    const char *reading = "; no repair brings back the messages in a bad range, but `replay "
                          "--from` reads on after it";
    return lgn_fail(-EBADMSG, "the archive is damaged%s%s",
                    verifier->has_other_damage ? mending : "",
                    verifier->has_lost_data ? reading : "");
}

static int report(const struct verifier *verifier, const struct lgn_verify_totals *totals)
{
    const int64_t left = totals->findings - totals->repaired;
    int rc = verifier->ran_out_of_memory ? lgn_fail_no_memory() : 0;
    if (rc == 0 && verifier->findings)
        rc = lgn_cli_print_json(json_pack(
            "{sb sI sI sI sO}", "sound", left == 0, "recordings", LGN_JSON_INT(totals->recordings),
            "bytes", LGN_JSON_INT(totals->bytes), "unchecked_bytes",
            LGN_JSON_INT(totals->unchecked_bytes), "findings", verifier->findings));
    else if (rc == 0)
        lgn_cli_print("Checked %s recording%s, %s: %" PRId64 " damaged place%s, %" PRId64
                      " repaired.",
                      lgn_cli_count(totals->recordings).text, lgn_cli_plural(totals->recordings),
                      lgn_bytes_text(totals->bytes).text, totals->findings,
                      lgn_cli_plural(totals->findings), totals->repaired);
    if (rc == 0 && !verifier->findings && totals->unchecked_bytes > 0)
        lgn_cli_print("The headers of %s are checked only in part: stock Aeron recorded them, or "
                      "their index was lost.",
                      lgn_bytes_text(totals->unchecked_bytes).text);
    return rc < 0 || left == 0 ? rc : fail_damaged(verifier);
}

static bool is_served(const char *directory)
{
    return lgn_mark_file_is_alive(directory, lgn_epoch_ns() / LGN_MS);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct verifier verifier = {.repairs = lgn_cli_option(arguments, "repair"),
                                .began_ns = lgn_monotonic_ns()};
    struct lgn_verify_options options = {.directory = lgn_cli_archive_dir(arguments),
                                         .id = -1,
                                         .repair = verifier.repairs,
                                         .is_served = is_served,
                                         .found = on_finding,
                                         .progress = on_progress,
                                         .context = &verifier};
    options.was_longerons = lgn_mark_file_is_longerons(options.directory);
    if (lgn_cli_number("the recording id", arguments->operands[0], &options.id) < 0)
        return LGN_CLI_USAGE;
    if (options.repair && is_served(options.directory))
        return lgn_fail(-EBUSY,
                        "an archive is running in %s; stop it before a repair, or wait 10 seconds "
                        "if a stock one has just died",
                        options.directory);
    if (lgn_cli_option(arguments, "json") && !(verifier.findings = json_array()))
        return lgn_fail_no_memory();

    struct lgn_verify_totals totals;
    int rc = lgn_store_verify(&options, &totals);
    if (rc == 0)
        rc = report(&verifier, &totals);
    json_decref(verifier.findings);
    return rc;
}

const struct lgn_cli_command lgn_verify_command = {
    .name = "verify",
    .operands = "[ID]",
    .max_operands = 1,
    .summary = "Check an archive's files, and repair them.",
    .details = "It reads every recording, or one, and prints each damaged range. It changes "
               "nothing, so a server may be running. The exit status is 1 if damage remains.",
    .example = "longeron verify --archive-dir /var/lib/longeron",
    .options =
        {
            {"repair", NULL,
             "Rebuild the catalog and the indexes from what survives. Replaced bytes are set "
             "aside, never destroyed. The server must be stopped."},
            {"archive-dir", "DIR",
             "Or a tier's URL. Default: $AERON_ARCHIVE_DIR, or aeron-archive."},
            LGN_CLI_JSON_OPTION,
        },
    .run = run,
};
