#include "driver/send/sender.h"

/* While no publication is waiting for a status message, looking this often is soon enough. */
#define POLL_NS (20 * LGN_US)

static int do_work(void *state, struct lgn_time now)
{
    LGN_RUN_AS(LGN_SENDER_THREAD);
    struct lgn_agent_context *sender = state;
    int work = lgn_agent_begin(sender, now);
    if (sender->expects_packets)
        work += lgn_agent_poll(sender);
    const bool is_due = sender->scheduler.is_before_sleep || now.ns - sender->polled_ns >= POLL_NS;
    const int sent = lgn_scheduler_run(&sender->scheduler, now);
    /* The first message after a lull goes on its way without waiting for this system call. */
    if (is_due && (sent == 0 || sender->was_working))
        work += lgn_agent_poll(sender);
    return lgn_agent_end(sender, work + sent);
}

int lgn_sender_open(struct lgn_agent_context *sender)
{
    return lgn_agent_context_open(
        sender, (struct lgn_agent){"sender", sender, do_work, lgn_agent_watch}, LGN_SENDER_THREAD);
}
