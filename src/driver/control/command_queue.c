#include "driver/control/command_queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "driver/channel/channel.h"
#include "driver/core/client_proxy.h"

enum { COMMANDS_PER_PASS = 16, QUEUED_TASKS_MAX = 16384 };

/* Until a lookup has taken this long, the client's later commands wait for it. */
#define LOOKUP_PATIENCE_NS (100 * LGN_MS)

struct task {
    struct task *next;
    struct lgn_command_queue *queue;
    struct lgn_driver_request request;
    const struct lgn_command_handler *handler;
    struct lgn_channel *channel; /* Parsed. The order gets it once it is resolved. */
    struct lgn_lookup *lookup;
    int64_t asked_ns;
    bool has_run; /* Its handler has been called, and may hold something. */
    char bytes[]; /* The command's spans point here. */
};

/* One client's unfinished commands, in order. */
struct client_commands {
    int64_t client_id;
    struct task *first, **end;
    int running; /* Tasks that have run. */
};

static int32_t code_for(int rc, const struct lgn_command_handler *handler)
{
    switch (rc) {
    case -EINVAL:
    case -EHOSTUNREACH:
        return LGN_DRIVER_INVALID_CHANNEL;
    case -ENOSPC:
        return LGN_DRIVER_STORAGE_SPACE;
    case -EAGAIN:
        return LGN_DRIVER_TRY_AGAIN;
    case -ESRCH:
        return handler->unknown_code;
    default:
        return LGN_DRIVER_GENERIC_ERROR;
    }
}

static void refuse(struct lgn_conductor_context *conductor, int64_t correlation_id, int32_t code)
{
    if (conductor->closing)
        return;
    lgn_log(LGN_LOG_DEBUG, "driver: command %" PRId64 " is refused with code %d: %s",
            correlation_id, code, lgn_errmsg());
    if (code == LGN_DRIVER_TRY_AGAIN)
        lgn_agent_report_warning(&conductor->agent);
    else
        lgn_agent_report(&conductor->agent);
    lgn_respond(conductor, &(struct lgn_response){.type = LGN_ON_ERROR,
                                                  .correlation_id = correlation_id,
                                                  .code = code,
                                                  .text = lgn_span_of(lgn_errmsg())});
}

static int parse_channel(struct task *task)
{
    if (task->channel || task->handler->channel == LGN_CHANNEL_NONE)
        return 0;
    task->channel = malloc(sizeof *task->channel);
    if (!task->channel)
        return lgn_fail_no_memory();
    return lgn_channel_parse(&task->request.conductor->agent, task->channel,
                             task->request.command.text);
}

static int resolve(void *channel)
{
    return lgn_channel_resolve(channel);
}

static int begin_lookup(struct task *task)
{
    struct lgn_conductor_context *conductor = task->request.conductor;
    struct lgn_channel *channel = task->channel;
    struct lgn_uri_address *const places[] = {&channel->endpoint, &channel->control};
    for (size_t i = 0; i < LGN_COUNT_OF(places); i++)
        if (places[i]->is_name)
            lgn_gossip_find(task->queue->resolver->gossip, &places[i]->name, &places[i]->address);
    if (!lgn_channel_needs_lookup(channel))
        return lgn_channel_resolve(channel);
    task->asked_ns = conductor->agent.now.ns;
    return lgn_lookup_start(&task->lookup, conductor->lookups, resolve, channel, sizeof *channel);
}

static int find_channel(struct task *task)
{
    int rc = task->lookup ? 0 : begin_lookup(task);
    if (task->lookup)
        rc = lgn_driver_finish_lookup(task->request.conductor, &task->lookup, task->channel);
    if (rc == -EHOSTUNREACH && task->handler->channel == LGN_CHANNEL_NAME_MAY_WAIT) {
        lgn_agent_report_warning(&task->request.conductor->agent);
        rc = 0;
    }
    if (rc == 0)
        task->request.channel = task->channel;
    return rc;
}

static bool is_at_gate(const struct task *task)
{
    if (!task->handler->is_gated || task->has_run ||
        !atomic_load(&task->request.conductor->is_gated))
        return false;
    const struct lgn_driver_client *client =
        lgn_clients_find(task->queue->clients, task->request.command.client_id);
    return !client || !client->is_archive;
}

static int attempt(struct client_commands *list, struct task *task)
{
    struct lgn_driver_request *request = &task->request;
    int rc = task->channel && !request->channel ? find_channel(task) : 0;
    if (rc != 0)
        return rc;
    if (is_at_gate(task))
        return LGN_NOT_YET;
    list->running += !task->has_run;
    task->has_run = true;
    /* Once admitted, the client stays until it has no commands left. */
    if (task->handler->registers && !request->client)
        rc = lgn_clients_admit(task->queue->clients, request->command.client_id, &request->client);
    else if (!request->client)
        request->client = lgn_clients_find(task->queue->clients, request->command.client_id);
    if (rc == 0)
        rc = task->handler->run(request);
    return rc < 0 && request->channel ? lgn_fail_channel(rc, request->channel) : rc;
}

static void drop(struct client_commands *list, struct task **link)
{
    struct task *task = *link;
    *link = task->next;
    if (!task->next)
        list->end = link;
    list->running -= task->has_run;
    task->queue->queued--;
    LGN_ASSERT(list->running >= 0 && task->queue->queued >= 0);
    lgn_lookup_end(&task->lookup);
    free(task->channel);
    free(task);
}

static bool is_overdue(const struct task *task)
{
    return task->lookup &&
           task->request.conductor->agent.now.ns - task->asked_ns >= LOOKUP_PATIENCE_NS;
}

/* Which of a client's commands may go before an earlier one that waits for the name server. */

static bool adds_destination(const struct lgn_command *command)
{
    return command->type == LGN_ADD_DESTINATION || command->type == LGN_ADD_RCV_DESTINATION;
}

/* The publication or subscription that a command makes or changes. */
static int64_t subject_of(const struct lgn_command *command)
{
    switch (command->type) {
    case LGN_REMOVE_PUBLICATION:
    case LGN_REMOVE_SUBSCRIPTION:
    case LGN_ADD_DESTINATION:
    case LGN_REMOVE_DESTINATION:
    case LGN_REMOVE_DESTINATION_BY_ID:
    case LGN_ADD_RCV_DESTINATION:
    case LGN_REMOVE_RCV_DESTINATION:
        return command->registration_id;
    default:
        return command->correlation_id;
    }
}

static bool names_host_of(const struct lgn_channel *channel, const struct lgn_uri_address *place)
{
    return place->is_name && (strcmp(channel->endpoint.name.host, place->name.host) == 0 ||
                              strcmp(channel->control.name.host, place->name.host) == 0);
}

static bool refers_to(const struct lgn_channel *channel, const struct lgn_command *earlier,
                      const struct lgn_channel *other)
{
    const char *session = lgn_uri_get(&channel->uri, "session-id");
    int64_t response_id = -1;
    (void)lgn_uri_get_integer(&channel->uri, "response-correlation-id", 0, INT64_MAX, &response_id);
    return names_host_of(channel, &other->endpoint) || names_host_of(channel, &other->control) ||
           (channel->tag != LGN_NO_TAG && channel->tag == other->tag) ||
           (session && session[0] == 't' && lgn_uri_get(&other->uri, "tags")) ||
           response_id == earlier->correlation_id;
}

/* A channel is NULL for a command that has none, and need not be resolved. */
static bool may_run_before(const struct lgn_command *later, const struct lgn_channel *later_channel,
                           const struct lgn_command *earlier,
                           const struct lgn_channel *earlier_channel)
{
    if (subject_of(later) == subject_of(earlier) &&
        !(adds_destination(later) && adds_destination(earlier)))
        return false;
    return !later_channel || !earlier_channel ||
           !refers_to(later_channel, earlier, earlier_channel);
}

static bool must_wait(const struct client_commands *list, const struct task *task)
{
    for (const struct task *earlier = list->first; earlier != task; earlier = earlier->next)
        if (!may_run_before(&task->request.command, task->channel, &earlier->request.command,
                            earlier->channel))
            return true;
    return false;
}

/* Returns whether it is finished. */
static bool advance(struct client_commands *list, struct task *task)
{
    struct lgn_conductor_context *conductor = task->request.conductor;
    if (conductor->closing && !task->has_run)
        return true;
    int rc = parse_channel(task);
    if (rc == 0)
        rc = !task->has_run && must_wait(list, task) ? LGN_NOT_YET : attempt(list, task);
    if (rc < 0)
        refuse(conductor, task->request.command.correlation_id, code_for(rc, task->handler));
    return rc != LGN_NOT_YET;
}

/* Commands run in order, but for those that go before one that the name server holds up. Returns
 * how many it finished. The list goes when it is empty. */
static int advance_client(struct lgn_command_queue *queue, struct client_commands *list)
{
    int finished = 0, running_seen = 0;
    bool is_reordering = false, is_open = true;
    for (struct task **link = &list->first; *link && (is_open || running_seen < list->running);) {
        struct task *task = *link;
        if (is_open && task->request.command.type == LGN_CLIENT_CLOSE && link != &list->first) {
            link = &list->first;
            while (*link && *link != task) /* Nobody awaits the earlier ones. */
                drop(list, link);
            continue;
        }
        if ((is_open || task->has_run) && advance(list, task)) {
            drop(list, link);
            finished++;
            continue;
        }
        is_reordering |= is_overdue(task);
        is_open &= is_reordering && !task->has_run;
        running_seen += task->has_run;
        link = &task->next;
    }
    if (!list->first) {
        lgn_list_remove(&queue->waiting, list);
        free(list);
    }
    return finished;
}

int lgn_command_queue_resume(struct lgn_command_queue *queue)
{
    int total = 0;
    int finished = 0;
    do { /* One client may be waiting to share what another has just finished making. */
        finished = 0;
        struct client_commands *list = NULL;
        LGN_LIST_EACH_REVERSE (list, &queue->waiting)
            finished += advance_client(queue, list);
        total += finished;
    } while (finished > 0);
    return total;
}

static struct client_commands *find_client(const struct lgn_command_queue *queue, int64_t client_id)
{
    struct client_commands *list = NULL;
    LGN_LIST_EACH (list, &queue->waiting)
        if (list->client_id == client_id)
            break;
    return list;
}

bool lgn_command_queue_has_client(const struct lgn_command_queue *queue, int64_t client_id)
{
    return find_client(queue, client_id) != NULL;
}

static struct task *new_task(struct lgn_command_queue *queue, const struct lgn_command *command)
{
    struct task *task = calloc(1, sizeof *task + command->key.length + command->text.length);
    if (!task)
        return NULL;
    char *text = task->bytes + command->key.length;
    if (command->key.length > 0)
        memcpy(task->bytes, command->key.bytes, command->key.length);
    if (command->text.length > 0)
        memcpy(text, command->text.bytes, command->text.length);
    task->queue = queue;
    task->request = (struct lgn_driver_request){
        .conductor = queue->conductor, .streams = queue->streams, .command = *command};
    task->request.command.key.bytes = task->bytes;
    task->request.command.text.bytes = text;
    task->handler = lgn_command_handler_for(command->type);
    return task;
}

static int enqueue(struct lgn_command_queue *queue, const struct lgn_command *command)
{
    struct task *task = new_task(queue, command);
    if (!task)
        return lgn_fail_no_memory();
    struct client_commands *list = find_client(queue, command->client_id);
    if (list) {
        *list->end = task;
        list->end = &task->next;
        queue->queued++;
        if (is_overdue(list->first))
            advance_client(queue, list);
        return 0;
    }
    list = malloc(sizeof *list);
    if (!list || lgn_list_push(&queue->waiting, list) < 0) {
        free(list);
        free(task);
        return lgn_fail_no_memory();
    }
    *list = (struct client_commands){command->client_id, task, &task->next, 0};
    queue->queued++;
    advance_client(queue, list);
    return 0;
}

static void take(struct lgn_command_queue *queue, int32_t type, const void *bytes, size_t length)
{
    struct lgn_conductor_context *conductor = queue->conductor;
    struct lgn_command command = {0};
    const int rc = lgn_command_decode(&command, type, bytes, length);
    if (rc == 0)
        lgn_command_log(&command);
    if (rc == -ENOTSUP) {
        lgn_set_errmsg("a client sent a command of unknown type %d; use a client for Aeron 1.44 to "
                       "1.53",
                       type);
        refuse(conductor, command.correlation_id, LGN_DRIVER_UNKNOWN_COMMAND);
    } else if (rc < 0) {
        lgn_set_errmsg("a client sent a malformed command of type %d; fix that client", type);
        refuse(conductor, command.correlation_id, LGN_DRIVER_MALFORMED_COMMAND);
    } else if (enqueue(queue, &command) < 0) {
        refuse(conductor, command.correlation_id, LGN_DRIVER_GENERIC_ERROR);
    }
}

int lgn_command_queue_read(struct lgn_command_queue *queue)
{
    struct lgn_conductor_context *conductor = queue->conductor;
    _Alignas(int64_t) uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    int count = 0;
    for (; count < COMMANDS_PER_PASS && queue->queued < QUEUED_TASKS_MAX; count++) {
        int32_t type = 0;
        lgn_cnc_repair_commands(conductor);
        const int length =
            lgn_ring_read(&conductor->cnc->commands, &conductor->cnc_copy.command_head, &type,
                          bytes, sizeof bytes);
        if (length == -EAGAIN)
            break;
        if (length < 0)
            lgn_agent_error(&conductor->agent,
                            "a client sent a corrupt or oversized command; fix that client");
        else
            take(queue, type, bytes, (size_t)length);
    }
    return count;
}

void lgn_command_queue_tick(struct lgn_command_queue *queue, int64_t elapsed_ns)
{
    struct lgn_conductor_context *conductor = queue->conductor;
    lgn_command_queue_resume(queue); /* A lookup may have become overdue. */

    const struct lgn_ring *ring = &conductor->cnc->commands;
    const int64_t head = lgn_acquire(&ring->trailer->head);
    if (head != queue->ring_head || head == lgn_acquire(&ring->trailer->tail)) {
        queue->ring_head = head;
        queue->ring_stuck_ns = 0;
        return;
    }
    queue->ring_stuck_ns += elapsed_ns;
    if (queue->ring_stuck_ns <= conductor->config->client_liveness_ns || !lgn_ring_unblock(ring))
        return;
    queue->ring_stuck_ns = 0;
    lgn_system_add(&conductor->agent, LGN_SYS_UNBLOCKED_COMMANDS, 1);
}
