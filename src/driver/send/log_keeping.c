#include "driver/send/log_keeping.h"

#include <stdlib.h>

#define TELL_INTERVAL_NS LGN_MS

static void keep(struct lgn_network_pub *tx, int64_t length)
{
    if (length == tx->retransmits.kept)
        return;
    lgn_retransmits_keep(&tx->retransmits, length, tx->position);
    /* Pairs with the acquire in the conductor's aim(), which reads the position first. */
    lgn_release(&tx->kept, length);
}

/* The limit is a window ahead, and must stay two terms short of the first unclean one. */
static void keep_most(struct lgn_network_pub *tx)
{
    keep(tx, lgn_align_down(2 * (int64_t)tx->log->terms.length - tx->window - LGN_FRAME_HEADER,
                            LGN_FRAME_HEADER));
}

void lgn_keeping_init(struct lgn_network_pub *tx)
{
    tx->recorded_position = tx->origin = tx->retransmits.floor = tx->position;
    keep_most(tx);
}

void lgn_keeping_on_subscriber(struct lgn_network_pub *tx)
{
    if (!tx->recorders && !tx->expects_recorder)
        keep(tx, tx->log->terms.length);
}

static void expect_recorder(struct lgn_network_pub *tx)
{
    if (!tx->recorders)
        tx->recorders = calloc(1, sizeof *tx->recorders); /* The next message tries again. */
    keep_most(tx);
}

void lgn_keeping_on_recorder_elicit(struct lgn_network_pub *tx)
{
    expect_recorder(tx);
    if (tx->ended)
        lgn_keeping_tell(tx, LGN_NO_POSITION);
}

void lgn_keeping_on_recorder_status(struct lgn_network_pub *tx, int64_t receiver_id,
                                    const struct lgn_address *from,
                                    struct lgn_recorder_progress progress)
{
    expect_recorder(tx);
    if (!tx->recorders)
        return;
    const struct lgn_recorder_progress least = lgn_recorders_on_status(
        tx->recorders, receiver_id, lgn_send_endpoint_is_group(tx->endpoint) ? from : NULL,
        progress, tx->sender->now.ns);
    lgn_release(&tx->recorded_position, least.position);
    atomic_store_explicit(&tx->recorders_saw_end, least.has_seen_end, memory_order_release);
    atomic_store_explicit(&tx->has_recorder, true, memory_order_release);
}

void lgn_keeping_tell(struct lgn_network_pub *tx, int64_t refused)
{
    if (tx->revoked || tx->sender->now.ns < tx->tell_after_ns)
        return;
    tx->tell_after_ns = tx->sender->now.ns + TELL_INTERVAL_NS;
    struct lgn_setup_datagram notice = {lgn_network_pub_setup(tx), lgn_network_pub_backlog(tx)};
    notice.setup.header.type = LGN_FRAME_EXTENSION;
    notice.backlog.refused = refused;
    lgn_network_pub_send_frame(tx, &notice, sizeof notice);
}
