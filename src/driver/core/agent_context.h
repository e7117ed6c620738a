/* What the conductor, the sender and the receiver each have: a mailbox for the others' commands,
 * the streams that it serves, its sockets, the time, and the system counters and error log.
 *
 * Invariant: commands from one agent to another run in the order posted. Every object's lifetime
 * rests on that: it is freed only by the last command that names it.
 * Thread: anyone posts, wakes and counts, and the first group of fields never changes. The rest is
 * the agent's own.
 */
#pragma once

#include "base/assert.h"
#include "base/error.h"
#include "base/list.h"
#include "base/mailbox.h"
#include "base/map.h"
#include "base/scheduler.h"
#include "driver/config.h"
#include "driver/net/network.h"
#include "shm/cnc.h"
#include "shm/counter_types.h"
#include "shm/doorbell.h"
#include "wire/driver_message.h"

/* Gathers the heartbeats and status messages of one pass, so that the many streams of one channel
 * share a system call. Such frames are repeated anyway, so a failure to send them is ignored.
 *
 * Invariant: frames go in the order added. It is flushed after each pass, and before a socket
 * closes.
 * Thread: the agent's.
 */

enum { LGN_CONTROL_BATCH_FRAMES = 64, LGN_CONTROL_FRAME_MAX = 48 };

/* Zero is empty. */
struct lgn_control_batch {
    struct lgn_socket *socket;
    struct lgn_address to;
    int count;
    struct lgn_datagram datagrams[LGN_CONTROL_BATCH_FRAMES];
    uint8_t frames[LGN_CONTROL_BATCH_FRAMES][LGN_CONTROL_FRAME_MAX];
};

/* `to` is NULL for the socket's peer. */
void lgn_control_batch_add(struct lgn_control_batch *batch, struct lgn_socket *socket,
                           const struct lgn_address *to, const void *frame, size_t length);
void lgn_control_batch_flush(struct lgn_control_batch *batch);

/* A failure's errno picks the code that the client gets. -EINVAL is an invalid channel, -ESRCH an
 * unknown registration, -ENOSPC a want of storage, -EAGAIN a passing condition, and anything else,
 * such as this, is generic. */
#define LGN_REFUSED (-EPERM)

/* The result of a client's command that must be tried again once the conductor has had news. */
#define LGN_NOT_YET 1

/* Embed it in the object that it is about. It may be posted again once it has begun to run. */
struct lgn_agent_command {
    struct lgn_mailbox_node node;
    void (*run)(struct lgn_agent_command *command); /* NULL unless it is in a mailbox. */
};

struct lgn_cycle_tracker {
    _Atomic int64_t *longest_ns, *slow_count;
    int64_t threshold_ns;
};

struct lgn_agent_context {
    struct lgn_agent duty_cycle;
    enum lgn_thread_role role;
    const struct lgn_driver_config *config;
    struct lgn_cnc *cnc;
    struct lgn_counters counters;
    struct lgn_agent_context *conductor;
    struct lgn_doorbell *doorbell;
    struct lgn_topic *topic;
    char before_mailbox[LGN_CACHE_LINE];
    struct lgn_mailbox mailbox;
    char after_mailbox[LGN_CACHE_LINE];

    struct lgn_time now;
    struct lgn_scheduler scheduler;
    struct lgn_poller *poller; /* The conductor has none. */
    int socket_count;
    int64_t polled_ns;
    bool expects_packets;
    bool are_sockets_watched; /* For one pass, after which the sleep looks at them. */
    bool was_working;
    int64_t grace_until_ns;
    struct lgn_cycle_tracker tracker;
    struct lgn_control_batch control_batch;
    struct lgn_map warned;
    char after_own[LGN_CACHE_LINE];
};

/* The caller has set `config`, `cnc`, `counters`, `conductor`, `doorbell` and `now`. */
int lgn_agent_context_open(struct lgn_agent_context *agent, struct lgn_agent duty_cycle,
                           enum lgn_thread_role role);
void lgn_agent_context_close(struct lgn_agent_context *agent);

void lgn_agent_post(struct lgn_agent_context *agent, struct lgn_agent_command *command,
                    void (*run)(struct lgn_agent_command *command));

/* Wakes the agent, for news that needs no command. */
static inline void lgn_agent_wake(struct lgn_agent_context *agent)
{
    lgn_doorbell_ring(agent->doorbell, agent->topic);
}

/* These two enclose a pass. The first runs the commands and returns how many there were; the second
 * returns `work`. */
int lgn_agent_begin(struct lgn_agent_context *agent, struct lgn_time now);
int lgn_agent_end(struct lgn_agent_context *agent, int work);

/* A duty cycle's `watch`, whose state is the context. */
void lgn_agent_watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now);

/* False just after this process was paused: its peers must get a chance to be heard first. */
static inline bool lgn_agent_may_time_out(const struct lgn_agent_context *agent)
{
    return agent->now.ns >= agent->grace_until_ns;
}

/* The next multiple of `period_ns`. Timers that share these instants share wake-ups. */
static inline int64_t lgn_agent_next_due(const struct lgn_agent_context *agent, int64_t period_ns)
{
    return (agent->now.ns / period_ns + 1) * period_ns;
}

/* Returns false after a failure, which it has reported. Close the socket either way. */
bool lgn_agent_add_socket(struct lgn_agent_context *agent, struct lgn_socket *socket);
void lgn_agent_close_socket(struct lgn_agent_context *agent, struct lgn_socket *socket);

static inline int lgn_agent_poll(struct lgn_agent_context *agent)
{
    agent->polled_ns = agent->now.ns;
    agent->expects_packets = false;
    return agent->socket_count > 0 && !agent->are_sockets_watched
               ? agent->poller->ops->poll(agent->poller)
               : 0;
}

static inline _Atomic int64_t *lgn_system_value(const struct lgn_agent_context *agent,
                                                enum lgn_system_counter id)
{
    return lgn_counters_value(&agent->counters, (int32_t)id);
}

static inline void lgn_system_add(const struct lgn_agent_context *agent, enum lgn_system_counter id,
                                  int64_t amount)
{
    atomic_fetch_add_explicit(lgn_system_value(agent, id), amount, memory_order_relaxed);
}

/* Counts lgn_errmsg() and enters it in the error log. The first of its kind is also logged. */
void lgn_agent_report(struct lgn_agent_context *agent);

#define lgn_agent_error(agent, ...) (lgn_set_errmsg(__VA_ARGS__), lgn_agent_report(agent))

/* The same, for what needs nobody's attention unless it lasts. Tools know it by stock's mark. */
void lgn_agent_report_warning(struct lgn_agent_context *agent);

/* Logs a warning, unless this agent has logged the same one before. */
void lgn_agent_warn_once(struct lgn_agent_context *agent, const char *format, ...) LGN_PRINTF(2, 3);
