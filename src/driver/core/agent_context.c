#include "driver/core/agent_context.h"

#include <stdio.h>
#include <string.h>

#include "base/assert.h"
#include "base/log.h"
#include "base/text.h"
#include "shm/sleeper.h"

/* An agent with a peer to time out passes far more often than this. */
#define PAUSE_NS (500 * LGN_MS)

/* A visit to a quiet stream misses the cache, and takes about 100 ns. Only the sender has to find
 * new traffic that way, so the others can afford to look less often. */
#define SENDER_QUIET_TURN_NS (5 * LGN_US)
#define QUIET_TURN_NS (20 * LGN_US)
#define QUIET_AFTER_NS (50 * LGN_MS)
/* A limit is raised half a window before it is needed, so the conductor can afford to rest. */
#define CONDUCTOR_REST_NS (2 * LGN_US)

enum { QUIET_TURNS_MIN = 4, DISTINCT_WARNINGS_MAX = 1024 };

int lgn_agent_context_open(struct lgn_agent_context *agent, struct lgn_agent duty_cycle,
                           enum lgn_thread_role role)
{
    const bool is_conductor = role == LGN_DRIVER_CONDUCTOR_THREAD,
               is_sender = role == LGN_SENDER_THREAD;
    const enum lgn_named_topic topic = is_sender ? LGN_TOPIC_SENDER : LGN_TOPIC_RECEIVER;
    const struct lgn_scheduler_policy policy = {.quiet_after_ns = QUIET_AFTER_NS,
                                                .quiet_turn_ns = is_sender ? SENDER_QUIET_TURN_NS
                                                                           : QUIET_TURN_NS,
                                                .quiet_turns_min = QUIET_TURNS_MIN,
                                                .rest_ns = is_conductor ? CONDUCTOR_REST_NS : 0};
    agent->duty_cycle = duty_cycle;
    agent->role = role;
    agent->topic = lgn_named_topic(agent->doorbell, is_conductor ? LGN_TOPIC_CONDUCTOR : topic);
    lgn_scheduler_init(&agent->scheduler, policy);
    struct lgn_network *network = agent->config->network;
    return is_conductor ? 0 : network->ops->open_poller(network, &agent->poller);
}

void lgn_agent_context_close(struct lgn_agent_context *agent)
{
    LGN_ASSERT(agent->socket_count == 0 && agent->scheduler.count == 0);
    if (agent->poller)
        agent->poller->ops->close(agent->poller);
    lgn_map_free(&agent->warned);
}

void lgn_agent_post(struct lgn_agent_context *agent, struct lgn_agent_command *command,
                    void (*run)(struct lgn_agent_command *command))
{
    LGN_ASSERT(!command->run);
    command->run = run;
    lgn_mailbox_post(&agent->mailbox, &command->node);
    lgn_agent_wake(agent);
}

/* An agent that found work goes straight round again, so the time since then is one cycle's. */
static void measure_cycle(const struct lgn_cycle_tracker *tracker, int64_t cycle_ns)
{
    if (cycle_ns > lgn_acquire(tracker->longest_ns))
        lgn_release(tracker->longest_ns, cycle_ns);
    if (cycle_ns > tracker->threshold_ns)
        lgn_increase(tracker->slow_count, 1);
}

int lgn_agent_begin(struct lgn_agent_context *agent, struct lgn_time now)
{
    LGN_ASSERT_THREAD(agent->role);
    const int64_t elapsed_ns = now.ns - agent->now.ns;
    agent->now = now;
    if (agent->was_working)
        measure_cycle(&agent->tracker, elapsed_ns);
    if (elapsed_ns > PAUSE_NS)
        agent->grace_until_ns = now.ns + PAUSE_NS;
    if (lgn_mailbox_is_empty(&agent->mailbox))
        return 0;

    int count = 0;
    for (struct lgn_mailbox_node *node = lgn_mailbox_take(&agent->mailbox); node; count++) {
        struct lgn_agent_command *command = LGN_CONTAINER_OF(node, struct lgn_agent_command, node);
        node = node->next;
        void (*run)(struct lgn_agent_command *) = command->run;
        command->run = NULL;
        run(command);
    }
    return count;
}

int lgn_agent_end(struct lgn_agent_context *agent, int work)
{
    lgn_control_batch_flush(&agent->control_batch);
    agent->was_working = work > 0;
    agent->are_sockets_watched = false;
    if (work > 0)
        agent->scheduler.is_before_sleep = false;
    return work;
}

void lgn_agent_watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    (void)now;
    struct lgn_agent_context *agent = state;
    LGN_RUN_AS(agent->role);
    lgn_sleeper_watch(sleeper, agent->topic);
    agent->are_sockets_watched =
        agent->socket_count > 0 &&
        lgn_sleeper_watch_descriptor(sleeper, agent->poller->ops->descriptor(agent->poller));
    lgn_sleeper_wake_by(sleeper, lgn_scheduler_watch(&agent->scheduler, sleeper));
}

bool lgn_agent_add_socket(struct lgn_agent_context *agent, struct lgn_socket *socket)
{
    LGN_ASSERT_THREAD(agent->role);
    socket->is_polled = agent->poller->ops->add(agent->poller, lgn_socket_to_poll(socket)) == 0;
    agent->socket_count += socket->is_polled;
    if (!socket->is_polled)
        lgn_agent_report(agent);
    return socket->is_polled;
}

void lgn_agent_close_socket(struct lgn_agent_context *agent, struct lgn_socket *socket)
{
    LGN_ASSERT_THREAD(agent->role);
    lgn_control_batch_flush(&agent->control_batch);
    if (socket->is_polled)
        agent->poller->ops->remove(agent->poller, lgn_socket_to_poll(socket));
    agent->socket_count -= socket->is_polled;
    socket->ops->close(socket);
}

static void report(struct lgn_agent_context *agent, const char *mark)
{
    LGN_ASSERT_THREAD(agent->role);
    char text[sizeof LGN_WARNING_MARK + LGN_ERROR_TEXT_MAX];
    lgn_format(text, sizeof text, "%s%s", mark, lgn_errmsg());
    lgn_system_add(agent, LGN_SYS_ERRORS, 1);
    if (lgn_error_log_record(&agent->cnc->errors, text, lgn_epoch_ms(agent->now)))
        lgn_log(LGN_LOG_WARNING, "driver: %s", lgn_errmsg());
}

void lgn_agent_report(struct lgn_agent_context *agent)
{
    report(agent, "");
}

void lgn_agent_report_warning(struct lgn_agent_context *agent)
{
    report(agent, LGN_WARNING_MARK);
}

static int64_t fnv1a(const char *text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    return (int64_t)hash;
}

void lgn_agent_warn_once(struct lgn_agent_context *agent, const char *format, ...)
{
    LGN_ASSERT_THREAD(agent->role);
    char text[LGN_ERROR_TEXT_MAX];
    LGN_FORMAT_ARGUMENTS(text, format);

    const int64_t key = fnv1a(text);
    if (lgn_map_get(&agent->warned, key) || agent->warned.count >= DISTINCT_WARNINGS_MAX)
        return;
    (void)lgn_map_put(&agent->warned, key, agent); /* Without memory, it is merely repeated. */
    lgn_log(LGN_LOG_WARNING, "driver: %s", text);
}

void lgn_control_batch_add(struct lgn_control_batch *batch, struct lgn_socket *socket,
                           const struct lgn_address *to, const void *frame, size_t length)
{
    LGN_ASSERT(length <= LGN_CONTROL_FRAME_MAX);
    const struct lgn_address address = to ? *to : (struct lgn_address){0};
    if (batch->count == LGN_CONTROL_BATCH_FRAMES || socket != batch->socket ||
        !lgn_address_equals(&address, &batch->to))
        lgn_control_batch_flush(batch);
    batch->socket = socket;
    batch->to = address;
    uint8_t *copy = memcpy(batch->frames[batch->count], frame, length);
    batch->datagrams[batch->count++] = (struct lgn_datagram){copy, length};
}

void lgn_control_batch_flush(struct lgn_control_batch *batch)
{
    if (batch->count == 0)
        return;
    const struct lgn_address *to = lgn_is_address(&batch->to) ? &batch->to : NULL;
    (void)batch->socket->ops->send(batch->socket, to, batch->datagrams, batch->count,
                                   LGN_RUN_CONTROL);
    batch->count = 0;
}
