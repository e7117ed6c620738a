/* A network publication's view of its receivers: who is live, and how far it may send.
 *
 * Invariant: `limit` falls only under min and tagged, where it is the slowest tracked receiver's.
 * Thread: the sender's.
 */
#pragma once

#include "base/bits.h"

/* Status messages from further receivers are ignored until one leaves. */
enum { LGN_FLOW_RECEIVERS_MAX = 4096 };

enum lgn_flow_strategy { LGN_FLOW_UNICAST, LGN_FLOW_MAX, LGN_FLOW_MIN, LGN_FLOW_TAGGED };

struct lgn_flow_config {
    enum lgn_flow_strategy strategy;
    int64_t group_tag;             /* What tagged requires of a receiver. */
    int32_t group_min_size;        /* Receivers that min and tagged wait for. */
    int32_t retransmit_multiple;   /* For lgn_retransmit_config. */
    int64_t receiver_timeout_ns;   /* Silence after which min and tagged stop waiting for one. */
    int64_t connection_timeout_ns; /* Silence after which a receiver is not live. */
};

/* Applies a URI's `fc` value, such as "tagged,g:1001/3,t:2s", over the driver's defaults. */
int lgn_flow_config_parse(struct lgn_flow_config *config, const char *text);

/* What a status message or an error frame says of its receiver. */
struct lgn_flow_report {
    int64_t receiver_id;
    int64_t position;
    int32_t window;
    bool has_group_tag;
    int64_t group_tag;
};

struct lgn_flow_receiver;

struct lgn_flow {
    /* The owner reads these three. */
    int64_t limit;     /* snd-lmt. */
    int live_count;    /* Receivers heard from within the connection timeout. */
    int tracked_count; /* Those that min and tagged wait for: fc-receivers. */

    struct lgn_flow_config config;
    struct lgn_flow_receiver *receivers;
    int count, capacity;
    int64_t next_expiry_ns;
    int64_t join_limit, join_deadline_ns; /* Holds `limit` while a newcomer joins. */
};

/* The limit starts at `position`. */
void lgn_flow_init(struct lgn_flow *flow, const struct lgn_flow_config *config, int64_t position);
void lgn_flow_free(struct lgn_flow *flow);

/* An ordinary status message, whose position the caller has found plausible. */
void lgn_flow_on_status(struct lgn_flow *flow, const struct lgn_flow_report *report,
                        int64_t now_ns);

/* An end-of-stream status message, or an error frame. Returns whether the receiver was live. */
bool lgn_flow_on_leave(struct lgn_flow *flow, const struct lgn_flow_report *report, int64_t now_ns);

/* A status message that asks for a setup frame. */
void lgn_flow_on_elicit(struct lgn_flow *flow, const struct lgn_flow_report *report,
                        int64_t now_ns);

/* Forgets silent receivers. It costs one comparison before `next_expiry_ns`, which is INT64_MAX
 * when there is nothing to wait for. Read waiting status messages first. */
void lgn_flow_expire(struct lgn_flow *flow, int64_t now_ns);

/* For a sender position that follows spies while no receiver is live. */
void lgn_flow_skip_to(struct lgn_flow *flow, int64_t position);

/* Some receiver is live, and the group has its minimum size. */
bool lgn_flow_is_connected(const struct lgn_flow *flow);

/* Whether the id of every live receiver passes a test. */
bool lgn_flow_all_live(const struct lgn_flow *flow, bool (*passes)(int64_t receiver_id));
