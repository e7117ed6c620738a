/* One pass over the messages that a query chooses, on a connection of its own.
 *
 * Thread: one at a time, which may be one that Python does not know.
 */
#pragma once

#include "connection.h"

struct lgn_py_scan {
    struct lgn_py_connection connection;
    struct lgn_reader_options options; /* From a Query in _query.py. It owns what they point to. */
    struct lgn_reader *reader;
    struct lgn_py_gap *passed, **passed_end; /* Not warned of yet. */
    int64_t waited_ns;   /* For messages, since the last or since the server answered. */
    bool has_lost_a_gap; /* For lack of memory. */
};

/* It needs the GIL, and gives false with an exception set. Free the scan either way. */
bool lgn_py_scan_init(struct lgn_py_scan *scan, PyObject *address, PyObject *query);

/* The bytes from lgn_reader_snapshot(), of an open scan. It needs the GIL too. */
PyObject *lgn_py_scan_snapshot(struct lgn_py_scan *scan);

/* The rest are called without the GIL. */
int lgn_py_scan_open(struct lgn_py_scan *scan);

/* As lgn_reader_next(), with the gaps before the messages, which the caller frees. */
int lgn_py_scan_next(struct lgn_py_scan *scan, const struct lgn_recorded_message **messages,
                     struct lgn_py_gap **passed, int64_t timeout_ns);

void lgn_py_scan_close(struct lgn_py_scan *scan);
void lgn_py_scan_free(struct lgn_py_scan *scan);
