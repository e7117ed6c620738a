/* What this machine can do: Longeron's rates and times, each beside the limit of a bare loop. */
#include "cli/bench/bench.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/io/report.h"
#include "cli/io/signals.h"
#include "cli/io/terminal.h"

enum limit { COPY, UDP, ROUND_TRIP, WRITE, READ, SYNCED_WRITE, SYNC, LIMIT_COUNT, NO_LIMIT };

/* An archive's sync mode is fixed at its start, so the rows run on a few servers in turn. */
enum server { NO_SERVER, SAME_SERVER, DEFAULT_SERVER, SYNCING_SERVER };

struct row {
    const char *key, *title, *unit;
    lgn_bench_measure *measure;
    enum server server;
    enum limit limit;
};

/* clang-format off */
static const struct row limits[LIMIT_COUNT] = {
    [COPY] = {"memory_copy_mb_s", "memory copy", "MB/s", lgn_bench_bare_copy, NO_SERVER, NO_LIMIT},
    [UDP] = {"udp_mb_s", "loopback datagrams", "MB/s", lgn_bench_bare_udp, NO_SERVER, NO_LIMIT},
    [ROUND_TRIP] = {"udp_round_trip_us", "two datagrams, no waking", "us",
                    lgn_bench_bare_round_trip, NO_SERVER, NO_LIMIT},
    [WRITE] = {"page_cache_write_mb_s", "page cache writes", "MB/s",
               lgn_bench_bare_write, NO_SERVER, NO_LIMIT},
    [READ] = {"page_cache_read_mb_s", "page cache reads", "MB/s",
              lgn_bench_bare_read, NO_SERVER, NO_LIMIT},
    [SYNCED_WRITE] = {"synced_write_mb_s", "large synced writes", "MB/s",
                      lgn_bench_bare_synced_write, NO_SERVER, NO_LIMIT},
    [SYNC] = {"sync_us", "one small synced write", "us", lgn_bench_bare_sync, NO_SERVER, NO_LIMIT},
};

/* The durable wait comes before the bulk writes, whose deletion keeps a disk busy. */
static const struct row works[] = {
    {"durable_wait_us", "Wait until durable", "us", lgn_bench_durable_wait, SYNCING_SERVER, SYNC},
    {"ipc_32_million_s", "IPC, 32 bytes", "M/s", lgn_bench_ipc_small, DEFAULT_SERVER, NO_LIMIT},
    {"ipc_mb_s", "IPC, 1 KiB", "MB/s", lgn_bench_ipc, SAME_SERVER, COPY},
    {"udp_mb_s", "UDP, 1 KiB", "MB/s", lgn_bench_udp, SAME_SERVER, UDP},
    {"udp_round_trip_us", "UDP round trip", "us", lgn_bench_round_trip, SAME_SERVER, ROUND_TRIP},
    {"record_mb_s", "Record, 1 KiB", "MB/s", lgn_bench_record, DEFAULT_SERVER, WRITE},
    {"replay_mb_s", "Replay, 1 KiB", "MB/s", lgn_bench_replay, SAME_SERVER, READ},
    {"synced_record_mb_s", "Record, synced", "MB/s", lgn_bench_record, SYNCING_SERVER, SYNCED_WRITE},
};
/* clang-format on */

enum { WORK_COUNT = LGN_COUNT_OF(works) };

static int start_server(struct lgn_bench *bench, enum server server)
{
    struct lgn_cli_connection *connection = &bench->connection;
    lgn_cli_disconnect(connection, 0);
    connection->embedded.disk = bench->disk;
    connection->embedded.syncs_always = server == SYNCING_SERVER;
    int rc = lgn_cli_scratch_start(&connection->embedded, true);
    if (rc == 0)
        rc = lgn_connect(&connection->client, LGN_CLIENT_OPTIONS(.dir = connection->embedded.dir,
                                                                 .flags = LGN_CLIENT_PRE_TOUCH));
    return rc < 0 ? rc : lgn_archive_connect(connection->client, NULL, &connection->archive);
}

static int measure(struct lgn_bench *bench, const struct row *rows, size_t count, double *results)
{
    for (size_t i = 0; i < count; i++) {
        lgn_cli_progress("measuring: %s", rows[i].title);
        int rc = rows[i].server >= DEFAULT_SERVER ? start_server(bench, rows[i].server) : 0;
        if (rc == 0)
            rc = rows[i].measure(bench, &results[i]);
        if (lgn_cli_is_interrupted())
            return LGN_CLI_INTERRUPTED;
        if (rc < 0)
            return lgn_fail(rc, "cannot measure \"%s\": %s", rows[i].title, lgn_errmsg());
    }
    return 0;
}

static json_t *to_json(const struct row *rows, size_t count, const double *results)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        if (json_object_set_new(object, rows[i].key, json_real(results[i])) < 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static struct lgn_words amount(const struct row *row, double value)
{
    struct lgn_words words;
    if (value < 100)
        lgn_format(words.text, sizeof words.text, "%.1f %-4s", value, row->unit);
    else
        lgn_format(words.text, sizeof words.text, "%s %-4s", lgn_cli_count((int64_t)value).text,
                   row->unit);
    return words;
}

static int print_limits(const double *limit_results)
{
    struct lgn_cli_table table = {.alignment = "lr"};
    LGN_CLI_ROW(&table, "BARE LOOP", "LIMIT");
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        LGN_CLI_ROW(&table, limits[i].title, amount(&limits[i], limit_results[i]).text);
    return lgn_cli_table_print(&table, NULL);
}

static int print_works(const double *results, const double *limit_results)
{
    struct lgn_cli_table table = {.alignment = "lrrl"};
    LGN_CLI_ROW(&table, "WORK", "LONGERON", "LIMIT", "BARE LOOP");
    for (size_t i = 0; i < WORK_COUNT; i++) {
        const struct row *work = &works[i];
        const struct lgn_words result = amount(work, results[i]);
        if (work->limit == NO_LIMIT)
            LGN_CLI_ROW(&table, work->title, result.text, "", "");
        else
            LGN_CLI_ROW(&table, work->title, result.text,
                        amount(work, limit_results[work->limit]).text, limits[work->limit].title);
    }
    const int rc = lgn_cli_table_print(&table, NULL);
    putchar('\n');
    lgn_cli_print("Rates count payload only, and times are medians. Loopback is not a network.");
    return rc;
}

static int take_options(struct lgn_bench *bench, const struct lgn_cli_arguments *arguments)
{
    if (lgn_cli_duration(arguments, "time", "1ms", "10s", &bench->duration_ns) < 0)
        return LGN_CLI_USAGE;
    const char *temporary = getenv("TMPDIR");
    bench->disk = lgn_cli_option(arguments, "disk");
    if (!bench->disk)
        bench->disk = temporary && *temporary ? temporary : "/tmp";

    const int64_t free_bytes = lgn_free_space(bench->disk);
    if (free_bytes < 0)
        return lgn_fail((int)free_bytes, "%s; name a directory with --disk", lgn_errmsg());
    bench->max_bytes = lgn_min(free_bytes / 4, 512 * LGN_MIB);
    if (bench->max_bytes < 64 * LGN_MIB)
        return lgn_fail(-ENOSPC, "%s has %s free, and this needs 256 MiB; name another with --disk",
                        bench->disk, lgn_bytes_text(free_bytes).text);
    return 0;
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_bench bench = {.duration_ns = 500 * LGN_MS, .connection.arguments = arguments};
    const bool only_limits = lgn_cli_option(arguments, "limits");
    double limit_results[LIMIT_COUNT] = {0}, results[WORK_COUNT] = {0};
    int rc = take_options(&bench, arguments);
    if (rc == 0)
        rc = measure(&bench, limits, LIMIT_COUNT, limit_results);
    if (rc == 0 && !only_limits)
        rc = measure(&bench, works, WORK_COUNT, results);
    rc = lgn_cli_disconnect(&bench.connection, rc);
    lgn_cli_clear_progress();
    if (rc < 0)
        return rc;

    if (!lgn_cli_option(arguments, "json"))
        return only_limits ? print_limits(limit_results) : print_works(results, limit_results);
    json_t *report = json_pack("{si so so}", "cores", lgn_available_cores(), "disk",
                               lgn_cli_json_text(bench.disk), "limits",
                               to_json(limits, LIMIT_COUNT, limit_results));
    if (report && !only_limits &&
        json_object_set_new(report, "longeron", to_json(works, WORK_COUNT, results)) < 0) {
        json_decref(report);
        report = NULL;
    }
    return lgn_cli_print_json(report);
}

const struct lgn_cli_command lgn_bench_command = {
    .name = "bench",
    .operands = "",
    .summary = "Measure what Longeron can do on this machine, beside the machine's limits.",
    .details = "It takes about ten seconds and all the processor that it can get, so run it on an "
               "idle machine. It runs its own server in scratch directories, writes up to about "
               "512 MiB at a time, and removes it all.",
    .example = "longeron bench --disk /var/lib/longeron",
    .options =
        {
            {"disk", "DIR", "Measure the disk that holds this. Default: $TMPDIR or /tmp."},
            {"limits", NULL, "Measure only the machine, with bare loops."},
            {"time", "TIME", "How long each measurement lasts. Default: 500ms."},
            LGN_CLI_JSON_OPTION,
        },
    .run = run,
};
