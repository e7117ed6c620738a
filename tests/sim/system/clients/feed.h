/* A stream with a standing recording. Nobody looks after it, and its publisher awaits nothing. */
#pragma once

#include "sim/system/clients/session.h"

/* One publication of it. The model's recording stands for all that the archive makes of it. */
struct sim_feed_session {
    struct sim_recording recording;
    const struct sim_process *driver, *archive; /* That it began with. */
    int memory_losses;
    int64_t stopped_at; /* Where its own request last stopped a recording. */
};

struct sim_feed {
    struct sim_stream stream;
    bool is_standing; /* The archive has agreed. */
    bool can_outrun;  /* Its publisher does not wait for the archive. */
    struct lgn_list sessions;
};

/* feed.c. The first is for before the servers start, since it may add to their settings. */
struct sim_feed *sim_feed_new(void);
void sim_publish_feed(void *feed);

/* feed_audit.c: each message is recorded once, or lies in a gap that the archive reports. */
void sim_audit_feed(void *feed);
