#include "scan.h"

#define PATIENCE_NS (10 * LGN_PY_NAP_NS)

static void note_gap(void *context, const struct lgn_gap *gap)
{
    struct lgn_py_scan *scan = context;
    *scan->passed_end = lgn_py_gap_copy(gap);
    if (*scan->passed_end)
        scan->passed_end = &(*scan->passed_end)->next;
    else
        scan->has_lost_a_gap = true;
}

bool lgn_py_scan_init(struct lgn_py_scan *scan, PyObject *address, PyObject *query)
{
    *scan = (struct lgn_py_scan){.options =
                                     *LGN_READER_OPTIONS(.on_missing = note_gap, .context = scan),
                                 .passed_end = &scan->passed};
    struct lgn_reader_options *options = &scan->options;
    const char *streams, *recordings, *channel, *snapshot;
    Py_ssize_t streams_length, recordings_length, channel_length, snapshot_length;
    int follows, skips_gaps, is_in_turn;
    if (!lgn_py_connection_init(&scan->connection, address) ||
        !PyArg_ParseTuple(query, "y#y#z#LLLpppy#", &streams, &streams_length, &recordings,
                          &recordings_length, &channel, &channel_length, &options->since_epoch_ns,
                          &options->until_epoch_ns, &options->last, &skips_gaps, &is_in_turn,
                          &follows, &snapshot, &snapshot_length))
        return false;
    options->flags = (follows ? LGN_READER_FOLLOW : 0U) | (skips_gaps ? LGN_READER_SKIP_GAPS : 0U) |
                     (is_in_turn ? LGN_READER_IN_TURN : 0U);
    if (options->last >= 0)
        options->flags |= LGN_READER_LAST;
    else
        options->last = 0;

    bool is_whole = true;
    options->stream_count = (size_t)streams_length / sizeof *options->stream_ids;
    options->stream_ids = lgn_py_copy(streams_length ? streams : NULL, streams_length, &is_whole);
    options->recording_count = (size_t)recordings_length / sizeof *options->recording_ids;
    options->recording_ids =
        lgn_py_copy(recordings_length ? recordings : NULL, recordings_length, &is_whole);
    options->channel = lgn_py_copy(channel, channel_length, &is_whole);
    options->snapshot = (struct lgn_bytes){lgn_py_copy(snapshot, snapshot_length, &is_whole),
                                           (size_t)snapshot_length};
    if (!is_whole)
        PyErr_NoMemory();
    return is_whole;
}

int lgn_py_scan_open(struct lgn_py_scan *scan)
{
    const int rc = lgn_py_connect_source(&scan->connection);
    if (rc < 0)
        return rc;
    return lgn_py_check(lgn_reader_open(&scan->reader, scan->connection.source, &scan->options));
}

static struct lgn_py_gap *take_passed(struct lgn_py_scan *scan)
{
    struct lgn_py_gap *passed = scan->passed;
    scan->passed = NULL;
    scan->passed_end = &scan->passed;
    return passed;
}

/* A replay waits for ever for a server on this host that is alive but frozen, and a request does
 * not. */
static int check_server(struct lgn_py_scan *scan, int64_t waited_ns)
{
    struct lgn_py_connection *connection = &scan->connection;
    if (!connection->archive || scan->options.flags & LGN_READER_FOLLOW ||
        (scan->waited_ns += waited_ns) < PATIENCE_NS)
        return 0;
    scan->waited_ns = 0;
    int64_t position;
    struct lgn_request *request = NULL;
    const int rc =
        lgn_py_await(lgn_archive_position_async(connection->archive, INT64_MAX, LGN_POSITION_ACTIVE,
                                                &position, &request),
                     &request);
    /* Any answer will do, and the reader finds out about other failures. */
    return rc == -ETIMEDOUT || rc == LGN_PY_RAISED ? rc : 0;
}

int lgn_py_scan_next(struct lgn_py_scan *scan, const struct lgn_recorded_message **messages,
                     struct lgn_py_gap **passed, int64_t timeout_ns)
{
    int count = lgn_py_check(lgn_reader_next(scan->reader, messages, timeout_ns));
    if (count == 0)
        count = check_server(scan, timeout_ns);
    else
        scan->waited_ns = 0;
    *passed = take_passed(scan);
    return scan->has_lost_a_gap ? lgn_py_no_memory() : count;
}

PyObject *lgn_py_scan_snapshot(struct lgn_py_scan *scan)
{
    struct lgn_bytes snapshot;
    const int rc = lgn_py_check(lgn_reader_snapshot(scan->reader, &snapshot));
    return rc < 0 ? lgn_py_raise(rc)
                  : PyBytes_FromStringAndSize(snapshot.data, (Py_ssize_t)snapshot.length);
}

void lgn_py_scan_close(struct lgn_py_scan *scan)
{
    if (!lgn_py_connection_is_inherited(&scan->connection))
        lgn_reader_close(scan->reader);
    scan->reader = NULL;
    lgn_py_disconnect(&scan->connection);
}

void lgn_py_scan_free(struct lgn_py_scan *scan)
{
    lgn_py_scan_close(scan);
    lgn_py_connection_free(&scan->connection);
    lgn_py_gaps_free(take_passed(scan));
    free((void *)scan->options.stream_ids);
    free((void *)scan->options.recording_ids);
    free((void *)scan->options.channel);
    free((void *)scan->options.snapshot.data);
}
