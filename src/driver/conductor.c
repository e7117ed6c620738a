#include "driver/conductor.h"

#include "driver/core/client_proxy.h"
#include "driver/core/counters.h"
#include "driver/stream/images.h"
#include "driver/stream/publications.h"
#include "driver/stream/response_channel.h"
#include "driver/stream/subscriptions.h"
#include "shm/sleeper.h"

#define LONGEST_TICK_NS (100 * LGN_MS)

/* A stock client that the driver has not met yet rings no bell for its first command. */
#define STRANGER_POLL_NS (LONGEST_TICK_NS / 8)
#define STAND_IN_INTERVAL_NS (100 * LGN_US)

static void tick(struct lgn_driver_conductor *conductor, struct lgn_time now)
{
    struct lgn_conductor_context *context = &conductor->context;
    struct lgn_streams *streams = &conductor->streams;
    /* A very late tick means that the driver was paused, and its clients perhaps with it. */
    const int64_t elapsed_ns = lgn_min(now.ns - conductor->ticked_ns, 2 * context->tick_ns);
    conductor->ticked_ns = now.ns;
    context->next_tick_ns = lgn_agent_next_due(&context->agent, context->tick_ns);
    lgn_release(&context->cnc->commands.trailer->heartbeat_ms, lgn_epoch_ms(now));

    lgn_cnc_repair_tick(context);
    struct lgn_driver_client *client = NULL;
    LGN_LIST_EACH_REVERSE (client, &conductor->clients.list)
        lgn_clients_check_liveness(client, elapsed_ns,
                                   lgn_command_queue_has_client(&conductor->queue, client->id));
    lgn_pubs_tick(streams, elapsed_ns);
    lgn_driver_images_tick(streams, elapsed_ns);
    lgn_subs_tick(streams);
    lgn_command_queue_tick(&conductor->queue, elapsed_ns);
    lgn_name_resolver_tick(&conductor->resolver);
    lgn_space_tick(streams->space, context, lgn_streams_count(streams));
}

static int do_work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_DRIVER_CONDUCTOR_THREAD);
    struct lgn_driver_conductor *conductor = state;
    struct lgn_conductor_context *context = &conductor->context;
    int work = lgn_agent_begin(&context->agent, now);
    work += lgn_lookups_collect(context->lookups);
    if (context->file_tasks > 0)
        work += lgn_worker_collect(context->worker);
    if (work > 0)
        work += lgn_command_queue_resume(&conductor->queue);
    if (conductor->resolver.gossip && !context->closing)
        lgn_gossip_run(conductor->resolver.gossip);
    if (!context->closing)
        work += lgn_command_queue_read(&conductor->queue);
    if (now.ns >= context->next_tick_ns || context->closing)
        tick(conductor, now);
    work += lgn_scheduler_run(&context->agent.scheduler, now);
    if (conductor->clients.stock_count > 0 && now.ns >= conductor->next_stand_in_ns) {
        conductor->next_stand_in_ns = now.ns + STAND_IN_INTERVAL_NS;
        lgn_clients_ring_for_stock(&conductor->clients);
    }
    return lgn_agent_end(&context->agent, work);
}

static void watch(void *state, struct lgn_sleeper *sleeper, struct lgn_time now)
{
    struct lgn_driver_conductor *conductor = state;
    struct lgn_conductor_context *context = &conductor->context;
    lgn_agent_watch(&context->agent, sleeper, now);
    lgn_sleeper_wake_by(sleeper, context->next_tick_ns);
    if (conductor->clients.stock_count > 0)
        lgn_sleeper_keep_polling(sleeper);
    else
        lgn_sleeper_wake_by(sleeper, lgn_agent_next_due(&context->agent, STRANGER_POLL_NS));
    if (context->file_tasks > 0 && context->config->worker_threads == 0)
        lgn_sleeper_wake_by(sleeper, now.ns);
}

/* ---- Opening and closing ---- */

static void wake(void *agent)
{
    lgn_agent_wake(agent);
}

static int open_context(struct lgn_driver_conductor *conductor)
{
    struct lgn_conductor_context *context = &conductor->context;
    struct lgn_agent_context *agent = &context->agent;
    const struct lgn_driver_config *config = context->config = agent->config;
    context->cnc = agent->cnc;
    context->random.state = config->seed != 0 ? (uint64_t)config->seed : lgn_random_seed();
    context->tick_ns = lgn_min(config->timer_interval_ns, LONGEST_TICK_NS);
    conductor->ticked_ns = context->next_tick_ns = agent->now.ns;

    const bool has_threads = config->worker_threads > 0;
    int rc =
        lgn_agent_context_open(agent, (struct lgn_agent){"conductor", conductor, do_work, watch},
                               LGN_DRIVER_CONDUCTOR_THREAD);
    if (rc == 0)
        rc = lgn_counter_allocator_init(&context->allocator, &agent->counters,
                                        config->counter_rest_ns);
    if (rc == 0)
        rc = lgn_lookups_open(&context->lookups, has_threads, wake, agent);
    return rc < 0 ? rc : lgn_worker_start(&context->worker, "lgn-files", has_threads, wake, agent);
}

static void init_endpoints(struct lgn_driver_conductor *conductor, struct lgn_endpoints *table,
                           struct lgn_agent_context *agent)
{
    table->conductor = &conductor->context;
    table->agent = agent;
    table->proxy = &conductor->streams.proxy;
    table->resolver = &conductor->resolver;
}

int lgn_driver_conductor_open(struct lgn_driver_conductor *conductor,
                              struct lgn_directory *directory, struct lgn_space *space,
                              struct lgn_agent_context *sender, struct lgn_agent_context *receiver)
{
    struct lgn_conductor_context *context = &conductor->context;
    int rc = open_context(conductor);
    if (rc < 0)
        return rc;
    struct lgn_streams *streams = &conductor->streams;
    streams->proxy = (struct lgn_conductor_proxy){lgn_driver_image_request, lgn_response_on_setup};
    streams->conductor = conductor->resolver.conductor = conductor->clients.conductor = context;
    streams->space = space;
    streams->losses = &directory->losses;
    init_endpoints(conductor, &streams->send_endpoints, sender);
    init_endpoints(conductor, &streams->receive_endpoints, receiver);
    streams->next_session_id = (int32_t)lgn_random_next(&context->random);
    streams->receive_endpoints.next_receiver_number = (uint32_t)lgn_random_next(&context->random);
    streams->os_default_sndbuf = lgn_kernel_buffer_setting("wmem_default");
    streams->os_max_sndbuf = lgn_kernel_buffer_setting("wmem_max");
    streams->os_default_rcvbuf = lgn_kernel_buffer_setting("rmem_default");
    streams->os_max_rcvbuf = lgn_kernel_buffer_setting("rmem_max");
    conductor->queue = (struct lgn_command_queue){context, streams, &conductor->clients,
                                                  .resolver = &conductor->resolver};

    const size_t mapped = directory->cnc.mapping.length + directory->loss_file.length;
    rc = lgn_system_counters_add(context, sender, receiver, (int64_t)mapped);
    if (rc == 0 && context->config->resolver_interface)
        rc = lgn_gossip_open(&conductor->resolver.gossip, context);
    if (rc == 0)
        lgn_cnc_repair_start(context);
    return rc;
}

static bool are_empty(struct lgn_list *const *lists, size_t count)
{
    while (count > 0 && lists[count - 1]->count == 0)
        count--;
    return count == 0;
}

void lgn_driver_conductor_close(struct lgn_driver_conductor *conductor)
{
    struct lgn_conductor_context *context = &conductor->context;
    struct lgn_streams *streams = &conductor->streams;
    struct lgn_list *const lists[] = {&conductor->clients.list,
                                      &conductor->queue.waiting,
                                      &conductor->resolver.watched,
                                      &streams->pubs,
                                      &streams->images,
                                      &streams->subs,
                                      &streams->send_endpoints.list,
                                      &streams->receive_endpoints.list};
    struct lgn_agent_context *sender = streams->send_endpoints.agent;
    struct lgn_agent_context *receiver = streams->receive_endpoints.agent;
    context->closing = true;
    while (!are_empty(lists, LGN_COUNT_OF(lists)) ||
           context->file_tasks + context->closing_sockets > 0) {
        /* Commands only: nothing more is sent or received. */
        int work = lgn_agent_begin(sender, sender->now);
        work += lgn_agent_begin(receiver, receiver->now);
        work += do_work(conductor, context->agent.now);
        if (work == 0 && context->file_tasks > 0)
            lgn_sleep_ns(100 * LGN_US);
    }
    lgn_gossip_close(conductor->resolver.gossip);
    lgn_lookups_close(context->lookups);
    lgn_worker_stop(context->worker);
    lgn_agent_context_close(&context->agent);
    for (size_t i = 0; i < LGN_COUNT_OF(lists); i++)
        lgn_list_free(lists[i]);
    lgn_counter_allocator_free(&context->allocator);
}
