#include "driver/receive/receiver.h"

static int do_work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_RECEIVER_THREAD);
    struct lgn_agent_context *receiver = state;
    int work = lgn_agent_begin(receiver, now);
    work += lgn_agent_poll(receiver);
    work += lgn_scheduler_run(&receiver->scheduler, now);
    return lgn_agent_end(receiver, work);
}

int lgn_receiver_open(struct lgn_agent_context *receiver)
{
    return lgn_agent_context_open(
        receiver, (struct lgn_agent){"receiver", receiver, do_work, lgn_agent_watch},
        LGN_RECEIVER_THREAD);
}
