/* Makes a directory's segments plain and local again, with no server. It blocks. */
#pragma once

#include <longeron/server.h>

/* What the mark file says, as for lgn_store_note_last_server() and lgn_store_note_last_alive(). */
struct lgn_last_server {
    bool was_longeron;
    int64_t alive_ms;
};

/* As lgn_thaw(), once the caller has checked the options, and that no stock archive is alive. */
int lgn_store_thaw(const char *directory, struct lgn_last_server last,
                   const struct lgn_thaw_options *options);
