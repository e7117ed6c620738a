#include "driver/control/tasks.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "driver/control/commands.h"
#include "driver/control/overtaking.h"
#include "driver/core/lookups.h"
#include "driver/gossip/gossip.h"

enum { COMMANDS_PER_PASS = 16, QUEUED_TASKS_MAX = 16384 };

/* Until a lookup has taken this long, the client's later commands wait for it. */
#define LOOKUP_PATIENCE_NS (100 * LGN_MS)

struct task {
    struct task *next;
    struct lgn_order order;
    const struct lgn_command_handler *handler;
    struct lgn_channel *channel; /* Parsed. The order gets it once it is resolved. */
    struct lgn_lookup *lookup;
    int64_t asked_ns;
    bool has_run; /* Its handler has been called, and may hold something. */
    char bytes[]; /* The command's spans point here. */
};

/* One client's unfinished commands, in order. */
struct lane {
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

static void refuse(struct lgn_driver *driver, int64_t correlation_id, int32_t code)
{
    if (driver->closing)
        return;
    lgn_log(LGN_LOG_DEBUG, "driver: command %" PRId64 " is refused with code %d: %s",
            correlation_id, code, lgn_errmsg());
    if (code == LGN_DRIVER_TRY_AGAIN)
        lgn_driver_report_warning(driver, &driver->conductor);
    else
        lgn_driver_report(driver, &driver->conductor);
    lgn_driver_respond(driver, &(struct lgn_response){.type = LGN_ON_ERROR,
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
    return lgn_channel_parse(task->order.driver, task->channel, task->order.command.text);
}

static int resolve(void *channel)
{
    return lgn_channel_resolve(channel);
}

static int begin_lookup(struct task *task)
{
    struct lgn_driver *driver = task->order.driver;
    struct lgn_channel *channel = task->channel;
    struct lgn_place *const places[] = {&channel->endpoint, &channel->control};
    for (size_t i = 0; i < LGN_COUNT_OF(places); i++)
        if (places[i]->is_name)
            lgn_gossip_find(driver->gossip, &places[i]->name, &places[i]->address);
    if (!lgn_channel_needs_lookup(channel))
        return lgn_channel_resolve(channel);
    task->asked_ns = driver->conductor.now.ns;
    return lgn_lookup_start(&task->lookup, driver->lookups, resolve, channel, sizeof *channel);
}

static int find_channel(struct task *task)
{
    int rc = task->lookup ? 0 : begin_lookup(task);
    if (task->lookup)
        rc = lgn_driver_finish_lookup(task->order.driver, &task->lookup, task->channel);
    if (rc == -EHOSTUNREACH && task->handler->channel == LGN_CHANNEL_NAME_MAY_WAIT) {
        lgn_driver_report_warning(task->order.driver, &task->order.driver->conductor);
        rc = 0;
    }
    if (rc == 0)
        task->order.channel = task->channel;
    return rc;
}

static int attempt(struct lane *lane, struct task *task)
{
    struct lgn_order *order = &task->order;
    int rc = task->channel && !order->channel ? find_channel(task) : 0;
    if (rc != 0)
        return rc;
    lane->running += !task->has_run;
    task->has_run = true;
    /* Once admitted, the client stays until its lane is empty. */
    if (task->handler->registers && !order->client)
        rc = lgn_clients_admit(order->driver, order->command.client_id, &order->client);
    else if (!order->client)
        order->client = lgn_clients_find(order->driver, order->command.client_id);
    if (rc == 0)
        rc = task->handler->run(order);
    return rc < 0 && order->channel ? lgn_fail_channel(rc, order->channel) : rc;
}

static void drop(struct lane *lane, struct task **link)
{
    struct task *task = *link;
    *link = task->next;
    if (!task->next)
        lane->end = link;
    lane->running -= task->has_run;
    task->order.driver->queued_tasks--;
    lgn_lookup_end(&task->lookup);
    free(task->channel);
    free(task);
}

static bool is_overdue(const struct task *task)
{
    return task->lookup &&
           task->order.driver->conductor.now.ns - task->asked_ns >= LOOKUP_PATIENCE_NS;
}

static bool must_wait(const struct lane *lane, const struct task *task)
{
    for (const struct task *earlier = lane->first; earlier != task; earlier = earlier->next)
        if (!lgn_may_overtake(&task->order.command, task->channel, &earlier->order.command,
                              earlier->channel))
            return true;
    return false;
}

/* Returns whether it is finished. */
static bool advance(struct lane *lane, struct task *task)
{
    struct lgn_driver *driver = task->order.driver;
    if (driver->closing && !task->has_run)
        return true;
    int rc = parse_channel(task);
    if (rc == 0)
        rc = !task->has_run && must_wait(lane, task) ? LGN_NOT_YET : attempt(lane, task);
    if (rc < 0)
        refuse(driver, task->order.command.correlation_id, code_for(rc, task->handler));
    return rc != LGN_NOT_YET;
}

/* Commands run in order, but for those that overtake one that the name server holds up. Returns how
 * many it finished. The lane goes when it is empty. */
static int advance_lane(struct lgn_driver *driver, struct lane *lane)
{
    int finished = 0, running_seen = 0;
    bool is_overtaking = false, is_open = true;
    for (struct task **link = &lane->first; *link && (is_open || running_seen < lane->running);) {
        struct task *task = *link;
        if (is_open && task->order.command.type == LGN_CLIENT_CLOSE && link != &lane->first) {
            link = &lane->first;
            while (*link && *link != task) /* Nobody awaits the earlier ones. */
                drop(lane, link);
            continue;
        }
        if ((is_open || task->has_run) && advance(lane, task)) {
            drop(lane, link);
            finished++;
            continue;
        }
        is_overtaking |= is_overdue(task);
        is_open &= is_overtaking && !task->has_run;
        running_seen += task->has_run;
        link = &task->next;
    }
    if (!lane->first) {
        lgn_list_remove(&driver->lanes, lane);
        free(lane);
    }
    return finished;
}

int lgn_tasks_resume(struct lgn_driver *driver)
{
    int total = 0;
    int finished = 0;
    do { /* One client may be waiting to share what another has just finished making. */
        finished = 0;
        struct lane *lane = NULL;
        LGN_LIST_EACH_REVERSE (lane, &driver->lanes)
            finished += advance_lane(driver, lane);
        total += finished;
    } while (finished > 0);
    return total;
}

static struct lane *find_lane(const struct lgn_driver *driver, int64_t client_id)
{
    struct lane *lane = NULL;
    LGN_LIST_EACH (lane, &driver->lanes)
        if (lane->client_id == client_id)
            break;
    return lane;
}

bool lgn_tasks_are_waiting(const struct lgn_driver *driver, int64_t client_id)
{
    return find_lane(driver, client_id) != NULL;
}

static struct task *new_task(struct lgn_driver *driver, const struct lgn_command *command)
{
    struct task *task = calloc(1, sizeof *task + command->key.length + command->text.length);
    if (!task)
        return NULL;
    char *text = task->bytes + command->key.length;
    if (command->key.length > 0)
        memcpy(task->bytes, command->key.bytes, command->key.length);
    if (command->text.length > 0)
        memcpy(text, command->text.bytes, command->text.length);
    task->order = (struct lgn_order){.driver = driver, .command = *command};
    task->order.command.key.bytes = task->bytes;
    task->order.command.text.bytes = text;
    task->handler = lgn_command_handler_for(command->type);
    return task;
}

static int enqueue(struct lgn_driver *driver, const struct lgn_command *command)
{
    struct task *task = new_task(driver, command);
    if (!task)
        return lgn_fail_no_memory();
    struct lane *lane = find_lane(driver, command->client_id);
    if (lane) {
        *lane->end = task;
        lane->end = &task->next;
        driver->queued_tasks++;
        if (is_overdue(lane->first))
            advance_lane(driver, lane);
        return 0;
    }
    lane = malloc(sizeof *lane);
    if (!lane || lgn_list_push(&driver->lanes, lane) < 0) {
        free(lane);
        free(task);
        return lgn_fail_no_memory();
    }
    *lane = (struct lane){command->client_id, task, &task->next, 0};
    driver->queued_tasks++;
    advance_lane(driver, lane);
    return 0;
}

static void take(struct lgn_driver *driver, int32_t type, const void *bytes, size_t length)
{
    struct lgn_command command = {0};
    const int rc = lgn_command_decode(&command, type, bytes, length);
    if (rc == 0)
        lgn_command_log(&command);
    if (rc == -ENOTSUP) {
        lgn_set_errmsg("a client sent a command of unknown type %d; use a client for Aeron 1.44 to "
                       "1.53",
                       type);
        refuse(driver, command.correlation_id, LGN_DRIVER_UNKNOWN_COMMAND);
    } else if (rc < 0) {
        lgn_set_errmsg("a client sent a malformed command of type %d; fix that client", type);
        refuse(driver, command.correlation_id, LGN_DRIVER_MALFORMED_COMMAND);
    } else if (enqueue(driver, &command) < 0) {
        refuse(driver, command.correlation_id, LGN_DRIVER_GENERIC_ERROR);
    }
}

static int read_command(struct lgn_driver *driver, int32_t *type,
                        uint8_t bytes[LGN_DRIVER_MESSAGE_MAX])
{
    lgn_cnc_faults_check_commands(driver);
    return lgn_ring_read(&driver->cnc.commands, &driver->cnc_copy.command_head, type, bytes,
                         LGN_DRIVER_MESSAGE_MAX);
}

int lgn_tasks_read(struct lgn_driver *driver)
{
    _Alignas(int64_t) uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    int count = 0;
    for (; count < COMMANDS_PER_PASS && driver->queued_tasks < QUEUED_TASKS_MAX; count++) {
        int32_t type = 0;
        const int length = read_command(driver, &type, bytes);
        if (length == -EAGAIN)
            break;
        if (length < 0)
            lgn_driver_complain(driver, &driver->conductor,
                                "a client sent a corrupt or oversized command; fix that client");
        else
            take(driver, type, bytes, (size_t)length);
    }
    return count;
}

void lgn_tasks_tick(struct lgn_driver *driver, int64_t elapsed_ns)
{
    lgn_tasks_resume(driver); /* A lookup may have become overdue. */

    const struct lgn_ring *ring = &driver->cnc.commands;
    const int64_t head = lgn_acquire(&ring->trailer->head);
    if (head != driver->ring_head || head == lgn_acquire(&ring->trailer->tail)) {
        driver->ring_head = head;
        driver->ring_stuck_ns = 0;
        return;
    }
    driver->ring_stuck_ns += elapsed_ns;
    if (driver->ring_stuck_ns <= driver->config.client_liveness_ns || !lgn_ring_unblock(ring))
        return;
    driver->ring_stuck_ns = 0;
    lgn_tally(driver, LGN_SYS_UNBLOCKED_COMMANDS, 1);
}
