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

enum limit {
    COPY,
    UDP,
    ROUND_TRIP,
    WRITE,
    READ,
    SYNCED_WRITE,
    SYNC,
    PACED,
    PACED_SYNCING,
    LIMIT_COUNT,
    NO_LIMIT
};

/* An archive's sync mode is fixed at its start, so the rows run on a few servers in turn. */
enum server { NO_SERVER, SAME_SERVER, DEFAULT_SERVER, SYNCING_SERVER };

struct row {
    const char *key, *title, *unit;
    lgn_bench_measure *measure;
    enum server server;
    enum limit limit;
};

/* A time has a tail too. In JSON, each percentile's key is the median's with its ending changed. */
static const struct {
    double percentile;
    const char *key_ending;
} tail[] = {{99, "p99_us"}, {99.9, "p999_us"}};

struct result {
    double value, tail[LGN_COUNT_OF(tail)];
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
    [PACED] = {"paced_us", "a word between two threads", "us",
               lgn_bench_bare_paced, NO_SERVER, NO_LIMIT},
    [PACED_SYNCING] = {"paced_recorded_us", "a word, beside synced writes", "us",
                       lgn_bench_bare_paced_syncing, NO_SERVER, NO_LIMIT},
};

/* Times come before the bulk writes, whose deletion keeps a disk busy. */
static const struct row works[] = {
    {"durable_wait_us", "Wait until durable", "us", lgn_bench_durable_wait, SYNCING_SERVER, SYNC},
    {"paced_us", "UDP at 100,000/s", "us", lgn_bench_paced, DEFAULT_SERVER, PACED},
    {"paced_recorded_us", "The same, recorded", "us",
     lgn_bench_paced_recorded, SAME_SERVER, PACED_SYNCING},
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

/* One stall of 5 ms would be the 99th percentile of half a second. */
enum { PACED_STRETCH = 4 };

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

static bool is_time(const struct row *row)
{
    return strcmp(row->unit, "us") == 0;
}

static bool is_paced(const struct row *row)
{
    return strstr(row->key, "paced");
}

static int measure(struct lgn_bench *bench, const struct row *rows, size_t count,
                   int64_t duration_ns, struct result *results)
{
    for (size_t i = 0; i < count; i++) {
        lgn_cli_progress("measuring: %s", rows[i].title);
        int rc = rows[i].server >= DEFAULT_SERVER ? start_server(bench, rows[i].server) : 0;
        bench->duration_ns = duration_ns * (is_paced(&rows[i]) ? PACED_STRETCH : 1);
        if (rc == 0)
            rc = rows[i].measure(bench, &results[i].value);
        for (size_t t = 0; rc >= 0 && is_time(&rows[i]) && t < LGN_COUNT_OF(tail); t++)
            results[i].tail[t] = lgn_bench_percentile_us(bench, tail[t].percentile);
        if (lgn_cli_is_interrupted())
            return LGN_CLI_INTERRUPTED;
        if (rc < 0)
            return lgn_fail(rc, "cannot measure \"%s\": %s", rows[i].title, lgn_errmsg());
    }
    return 0;
}

static int add_to_json(json_t *object, const struct row *row, const struct result *result)
{
    int rc = json_object_set_new(object, row->key, json_real(result->value));
    for (size_t t = 0; is_time(row) && t < LGN_COUNT_OF(tail); t++) {
        char key[64];
        lgn_format(key, sizeof key, "%.*s%s", (int)(strlen(row->key) - strlen(row->unit)), row->key,
                   tail[t].key_ending);
        rc |= json_object_set_new(object, key, json_real(result->tail[t]));
    }
    return rc;
}

static json_t *to_json(const struct row *rows, size_t count, const struct result *results)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++) {
        if (add_to_json(object, &rows[i], &results[i]) < 0) {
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

static void add_time(struct lgn_cli_table *table, const char *title, const struct row *row,
                     const struct result *result)
{
    LGN_CLI_ROW(table, title, amount(row, result->value).text, amount(row, result->tail[0]).text,
                amount(row, result->tail[1]).text);
}

static int print_limits(const struct result *limit_results)
{
    struct lgn_cli_table table = {.alignment = "lrrr"};
    LGN_CLI_ROW(&table, "BARE LOOP", "LIMIT", "99%", "99.9%");
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        const struct row *limit = &limits[i];
        if (is_time(limit))
            add_time(&table, limit->title, limit, &limit_results[i]);
        else
            LGN_CLI_ROW(&table, limit->title, amount(limit, limit_results[i].value).text, "", "");
    }
    return lgn_cli_table_print(&table, NULL);
}

static int print_rates(const struct result *results, const struct result *limit_results)
{
    struct lgn_cli_table table = {.alignment = "lrrl"};
    LGN_CLI_ROW(&table, "WORK", "LONGERON", "LIMIT", "BARE LOOP");
    for (size_t i = 0; i < WORK_COUNT; i++) {
        const struct row *work = &works[i];
        const struct lgn_words result = amount(work, results[i].value);
        if (work->limit == NO_LIMIT)
            LGN_CLI_ROW(&table, work->title, result.text, "", "");
        else if (!is_time(work))
            LGN_CLI_ROW(&table, work->title, result.text,
                        amount(work, limit_results[work->limit].value).text,
                        limits[work->limit].title);
    }
    return lgn_cli_table_print(&table, NULL);
}

static int print_times(const struct result *results, const struct result *limit_results)
{
    struct lgn_cli_table table = {.alignment = "lrrr"};
    LGN_CLI_ROW(&table, "LATENCY", "MEDIAN", "99%", "99.9%");
    for (size_t i = 0; i < WORK_COUNT; i++) {
        const struct row *work = &works[i];
        if (!is_time(work))
            continue;
        char floor[64];
        lgn_format(floor, sizeof floor, "  floor: %s", limits[work->limit].title);
        add_time(&table, work->title, work, &results[i]);
        add_time(&table, floor, work, &limit_results[work->limit]);
    }
    return lgn_cli_table_print(&table, NULL);
}

static int print_works(const struct result *results, const struct result *limit_results)
{
    int rc = print_rates(results, limit_results);
    putchar('\n');
    if (rc >= 0)
        rc = print_times(results, limit_results);
    putchar('\n');
    lgn_cli_print("Rates count payload only. Loopback is not a network.");
    lgn_cli_print("`longeron doctor --latency` names the settings that raise a floor.");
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
    struct lgn_bench bench = {.duration_ns = 500 * LGN_MS,
                              .messages_a_second = 100000,
                              .connection.arguments = arguments};
    const bool only_limits = lgn_cli_option(arguments, "limits");
    struct result limit_results[LIMIT_COUNT] = {0}, results[WORK_COUNT] = {0};
    int rc = take_options(&bench, arguments);
    const int64_t duration_ns = bench.duration_ns;
    if (rc == 0)
        rc = measure(&bench, limits, LIMIT_COUNT, duration_ns, limit_results);
    if (rc == 0 && !only_limits)
        rc = measure(&bench, works, WORK_COUNT, duration_ns, results);
    rc = lgn_cli_disconnect(&bench.connection, rc);
    free(bench.samples_ns);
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
    .details =
        "It takes about half a minute and all the processor that it can get, so run it on an "
        "idle machine. It runs its own server in scratch directories, writes up to about "
        "512 MiB at a time, and removes it all.",
    .example = "longeron bench --disk /var/lib/longeron",
    .options =
        {
            {"disk", "DIR", "Measure the disk that holds this. Default: $TMPDIR or /tmp."},
            {"limits", NULL, "Measure only the machine, with bare loops."},
            {"time", "TIME",
             "How long each measurement lasts. One at a fixed rate lasts six times as long. "
             "Default: 500ms."},
            LGN_CLI_JSON_OPTION,
        },
    .run = run,
};
