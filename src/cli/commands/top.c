/* A live view of a driver's streams, drawn afresh after each look and each key. */
#include <curses.h>
#include <inttypes.h>
#include <locale.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/client/connection.h"
#include "cli/io/signals.h"
#include "monitor/diagnosis/diagnosis.h"
#include "monitor/role.h"

enum { LINE_MAX_BYTES = 2048, FIXED_ROWS = 2 };

/* The rows below the fixed ones scroll. */
struct screen {
    int row, scrolled;
};

/* What wraps past the right edge is erased by the next row. */
LGN_PRINTF(3, 4) static void put(struct screen *screen, attr_t style, const char *format, ...)
{
    const int row = screen->row++;
    const int y = row < FIXED_ROWS ? row : row - screen->scrolled;
    if (y >= LINES || (row >= FIXED_ROWS && y < FIXED_ROWS))
        return;
    char raw[LINE_MAX_BYTES], text[LINE_MAX_BYTES];
    LGN_FORMAT_ARGUMENTS(raw, format);
    (void)attr_set(style, 0, NULL);
    (void)mvaddstr(y, 0, lgn_escape(lgn_span_of(raw), text, sizeof text));
    (void)standend();
    if (move(y + 1, 0) == OK)
        (void)clrtobot();
}

static void put_heading(struct screen *screen, const char *columns)
{
    put(screen, A_NORMAL, "%s", "");
    put(screen, A_REVERSE, "%-*s", COLS, columns);
}

static int64_t gaps_in(const struct lgn_snapshot *snapshot, const struct lgn_seen_stream *stream)
{
    int64_t gaps = 0;
    const struct lgn_seen_loss *loss;
    LGN_LIST_EACH (loss, &snapshot->losses)
        if (loss->session_id == stream->session_id && loss->stream_id == stream->stream_id)
            gaps += loss->gaps;
    return gaps;
}

static void put_flow(struct screen *screen, const struct lgn_watch *watch,
                     const struct lgn_flow *flow)
{
    const struct lgn_seen_stream *stream = flow->stream;
    put(screen, flow->hold == LGN_HOLD_NONE ? A_NORMAL : A_BOLD,
        "%-5s %7d %11d %10s %10s %5" PRId64 " %5" PRId64 "  %s", stream->is_image ? "image" : "pub",
        stream->stream_id, stream->session_id, lgn_bytes_text(flow->rate).text,
        lgn_bytes_text(flow->lag).text, stream->naks,
        stream->is_image ? gaps_in(&watch->now, stream) : 0, stream->channel);
    const struct lgn_seen_subscriber *subscriber;
    LGN_LIST_EACH (subscriber, &stream->subscribers) {
        char who[256];
        const bool is_slow = flow->hold == LGN_HOLD_SUBSCRIBER && subscriber == flow->slowest;
        put(screen, is_slow ? A_BOLD : A_DIM, "  %-34s %10s %-12s %s",
            lgn_seen_is_recorder(&watch->now, stream, subscriber) ? "recorder" : "subscriber",
            lgn_bytes_text(stream->position - subscriber->position).text,
            is_slow ? " bottleneck" : "",
            lgn_seen_client_text(subscriber->client, who, sizeof who));
    }
}

static void put_recordings(struct screen *screen, const struct lgn_snapshot *snapshot)
{
    if (snapshot->recordings.count > 0)
        put_heading(screen, "RECORDING  STREAM     SESSION   RECORDED   UNSYNCED  CHANNEL");
    const struct lgn_seen_recording *recording;
    LGN_LIST_EACH (recording, &snapshot->recordings)
        put(screen, A_NORMAL, "%-9" PRId64 " %7d %11d %10s %10s  %s", recording->id,
            recording->stream_id, recording->session_id, lgn_bytes_text(recording->recorded).text,
            recording->durable == LGN_SEEN_NONE
                ? "-"
                : lgn_bytes_text(recording->recorded - recording->durable).text,
            recording->channel);
}

static void put_summary(struct screen *screen, const struct lgn_watch *watch)
{
    const struct lgn_snapshot *snapshot = &watch->now;
    put(screen, A_BOLD, "%s in %s, process %" PRId64 "%s",
        snapshot->is_longeron ? "Longeron" : "Aeron", snapshot->dir, snapshot->pid,
        snapshot->is_running ? "" : ", NOT RUNNING");
    put(screen, A_NORMAL, "Clients %zu   Errors %zu   Recording %s/s   Free: memory %s, disk %s",
        snapshot->clients.count, snapshot->errors.count, lgn_bytes_text(watch->recording_rate).text,
        lgn_bytes_text(watch->memory.free).text,
        watch->disk.total ? lgn_bytes_text(watch->disk.free).text : "unknown");
}

static void put_roles(struct screen *screen, const struct lgn_snapshot *snapshot)
{
    const struct lgn_seen_counter *counter;
    struct lgn_seen_role role;
    char text[LGN_ROLE_TEXT_MAX];
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_role_read(snapshot, counter, &role) && lgn_seen_role_is_shown(&role))
            put(screen, A_NORMAL, "%s", lgn_seen_role_text(&role, text));
}

/* Returns the number of rows, shown or not. */
static int draw(const struct lgn_diagnosis *diagnosis, int scrolled)
{
    const struct lgn_watch *watch = diagnosis->watch;
    struct screen screen = {.scrolled = scrolled};
    (void)erase();
    put_summary(&screen, watch);
    put_roles(&screen, &watch->now);
    const struct lgn_finding *finding;
    LGN_LIST_EACH (finding, &diagnosis->findings)
        put(&screen, A_BOLD, "! %s", finding->problem);
    put_heading(&screen, "KIND   STREAM     SESSION     RATE/s        LAG  NAKS  GAPS  CHANNEL");
    const struct lgn_flow *flow;
    LGN_FLOW_EACH (flow, watch)
        if (!flow->is_control || flow->hold != LGN_HOLD_NONE)
            put_flow(&screen, watch, flow);
    put_recordings(&screen, &watch->now);
    (void)refresh();
    return screen.row;
}

static int scroll_step(int key)
{
    const int page = LINES - FIXED_ROWS;
    switch (key) {
    case KEY_DOWN:
        return 1;
    case KEY_UP:
        return -1;
    case KEY_NPAGE:
    case ' ':
        return page;
    case KEY_PPAGE:
        return -page;
    default:
        return 0;
    }
}

/* Shows one look until the next is due. Returns false if the person wants to leave. */
static bool show(const struct lgn_watch *watch, const char *failure, int64_t until_ns,
                 int *scrolled)
{
    struct lgn_diagnosis diagnosis = {.watch = watch, .patience_ns = 2 * LGN_SECOND};
    if (failure)
        lgn_diagnosis_add(&diagnosis, "dead-server", "", "%s", failure);
    else
        (void)lgn_diagnose(&diagnosis); /* Short of memory, it shows what it could. */
    int key = ERR;
    do {
        const int hidden = draw(&diagnosis, *scrolled) - LINES;
        key = getch();
        *scrolled = (int)lgn_max(lgn_min(*scrolled + scroll_step(key), hidden), 0);
    } while (key != 'q' && !lgn_cli_is_interrupted() && lgn_monotonic_ns() < until_ns);
    lgn_list_free_all(&diagnosis.findings);
    return key != 'q' && !lgn_cli_is_interrupted();
}

/* It outlasts a restart of the server. */
static void keep_showing(struct lgn_watch *watch, int64_t interval_ns)
{
    (void)cbreak();
    (void)noecho();
    (void)keypad(stdscr, TRUE);
    (void)curs_set(0);
    timeout((int)(lgn_min(interval_ns, LGN_SECOND) / LGN_MS));
    int scrolled = 0;
    for (int rc = 0;
         show(watch, rc < 0 ? lgn_errmsg() : NULL, watch->looked_ns + interval_ns, &scrolled);)
        rc = lgn_watch_look_around(watch);
}

static int run(const struct lgn_cli_arguments *arguments)
{
    struct lgn_watch watch;
    int64_t interval_ns = LGN_SECOND;
    int rc = lgn_cli_watch_options(arguments, &watch, "interval", &interval_ns);
    if (rc == 0 && (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)))
        rc = lgn_fail(LGN_CLI_USAGE, "it needs a terminal; `longeron stat` prints a report once");
    if (rc == 0)
        rc = lgn_watch_look_around(&watch);
    if (rc < 0)
        return rc;

    (void)setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (terminal) {
        keep_showing(&watch, interval_ns);
        (void)endwin();
        delscreen(terminal);
    }
    lgn_watch_free(&watch);
    return terminal ? 0 : lgn_fail(-ENOTSUP, "the terminal's type is unknown; set TERM");
}

const struct lgn_cli_command lgn_top_command = {
    .name = "top",
    .operands = "",
    .summary = "Watch streams, rates, lag, loss and recordings, live.",
    .details = "The driver may be stock Aeron's. The arrow and page keys scroll, and q quits.",
    .example = "longeron top",
    .options =
        {
            {"interval", "TIME", "The time between looks. Default: 1s."},
            LGN_CLI_WATCH_OPTIONS,
        },
    .run = run,
};
