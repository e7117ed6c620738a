#include "driver/flow/flow_control.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/span.h"

enum { FC_TEXT_MAX = 256 };

/* How long after a farewell a status message is taken for an older one that it overtook. */
static const int64_t STRAGGLER_NS = 100 * LGN_MS;

struct lgn_flow_receiver {
    int64_t id;
    int64_t position, edge; /* The edge is the position plus the window. */
    int64_t heard_ns;
    int64_t gone_until_ns;
    bool live, tracked;
};

static int parse_strategy(struct lgn_flow_config *config, const char *name)
{
    if (strcmp(name, "max") == 0)
        config->strategy = LGN_FLOW_MAX;
    else if (strcmp(name, "min") == 0)
        config->strategy = LGN_FLOW_MIN;
    else if (strcmp(name, "tagged") == 0)
        config->strategy = LGN_FLOW_TAGGED;
    else
        return lgn_fail(-EINVAL, "the strategy must be max, min or tagged");
    return 0;
}

static int parse_count(const char *text, const char *what, int32_t least, int32_t *count)
{
    int64_t value = 0;
    if (lgn_parse_integer(text, &value) < 0 || value < least || value > INT32_MAX)
        return lgn_fail(-EINVAL, "%s must be a whole number, %d or more", what, least);
    *count = (int32_t)value;
    return 0;
}

/* `tag`, `tag/size` or `/size`. */
static int parse_group(struct lgn_flow_config *config, char *text)
{
    const char *tag = strsep(&text, "/");
    if ((*tag || !text) && lgn_parse_integer(tag, &config->group_tag) < 0)
        return lgn_fail(-EINVAL, "the group must be g:TAG, g:TAG/SIZE or g:/SIZE");
    return text ? parse_count(text, "the group size", 0, &config->group_min_size) : 0;
}

/* Unknown options are skipped, as stock does, so that later releases' URIs work. */
static int parse_option(struct lgn_flow_config *config, char *value)
{
    const char *key = strsep(&value, ":");
    if (!value)
        return 0;
    if (strcmp(key, "g") == 0)
        return parse_group(config, value);
    if (strcmp(key, "t") == 0)
        return lgn_parse_duration(value, &config->receiver_timeout_ns);
    if (strcmp(key, "rrwm") == 0)
        return parse_count(value, "rrwm", 1, &config->retransmit_multiple);
    return 0;
}

int lgn_flow_config_parse(struct lgn_flow_config *config, const char *text)
{
    char copy[FC_TEXT_MAX];
    if (!lgn_span_copy(lgn_span_of(text), copy, sizeof copy))
        return lgn_fail(-EINVAL, "fc is longer than %d characters", FC_TEXT_MAX - 1);

    struct lgn_flow_config parsed = *config;
    char *rest = copy;
    int rc = parse_strategy(&parsed, strsep(&rest, ","));
    while (rc == 0 && rest)
        rc = parse_option(&parsed, strsep(&rest, ","));
    if (rc < 0)
        return lgn_fail(-EINVAL, "fc=%s: %s", text, lgn_errmsg());
    *config = parsed;
    return 0;
}

void lgn_flow_init(struct lgn_flow *flow, const struct lgn_flow_config *config, int64_t position)
{
    *flow = (struct lgn_flow){
        .limit = position,
        .config = *config,
        .next_expiry_ns = INT64_MAX,
        .join_limit = INT64_MAX,
        .join_deadline_ns = INT64_MAX,
    };
}

void lgn_flow_free(struct lgn_flow *flow)
{
    free(flow->receivers);
    flow->receivers = NULL;
    flow->count = flow->capacity = 0;
}

static bool waits_for_receivers(const struct lgn_flow *flow)
{
    return flow->config.strategy == LGN_FLOW_MIN || flow->config.strategy == LGN_FLOW_TAGGED;
}

static bool has_minimum_size(const struct lgn_flow *flow)
{
    return !waits_for_receivers(flow) || flow->tracked_count >= flow->config.group_min_size;
}

static bool is_eligible(const struct lgn_flow *flow, const struct lgn_flow_report *report)
{
    if (flow->config.strategy == LGN_FLOW_TAGGED)
        return report->has_group_tag && report->group_tag == flow->config.group_tag;
    return flow->config.strategy == LGN_FLOW_MIN;
}

static struct lgn_flow_receiver *find_receiver(const struct lgn_flow *flow, int64_t id)
{
    for (int i = 0; i < flow->count; i++)
        if (flow->receivers[i].id == id)
            return &flow->receivers[i];
    return NULL;
}

static struct lgn_flow_receiver *add_receiver(struct lgn_flow *flow, int64_t id)
{
    if (flow->count == LGN_FLOW_RECEIVERS_MAX)
        return NULL;
    if (flow->count == flow->capacity) {
        const int capacity = flow->capacity ? flow->capacity * 2 : 2;
        void *grown = realloc(flow->receivers, (size_t)capacity * sizeof *flow->receivers);
        if (!grown)
            return NULL;
        flow->receivers = grown;
        flow->capacity = capacity;
    }
    flow->receivers[flow->count] =
        (struct lgn_flow_receiver){.id = id, .position = INT64_MIN, .gone_until_ns = INT64_MIN};
    return &flow->receivers[flow->count++];
}

/* INT64_MAX if nobody is tracked. */
static int64_t slowest_edge(const struct lgn_flow *flow)
{
    int64_t edge = INT64_MAX;
    for (int i = 0; i < flow->count; i++)
        if (flow->receivers[i].tracked)
            edge = lgn_min(edge, flow->receivers[i].edge);
    return edge;
}

static void follow_the_slowest(struct lgn_flow *flow)
{
    LGN_ASSERT(flow->live_count <= flow->count && flow->tracked_count <= flow->count);
    LGN_ASSERT(flow->tracked_count == 0 || waits_for_receivers(flow));
    if (flow->tracked_count > 0 && has_minimum_size(flow))
        flow->limit = lgn_min(slowest_edge(flow), flow->join_limit);
}

static void end_join(struct lgn_flow *flow)
{
    flow->join_limit = INT64_MAX;
    flow->join_deadline_ns = INT64_MAX;
}

static void set_live(struct lgn_flow *flow, struct lgn_flow_receiver *receiver, bool live)
{
    flow->live_count += live - receiver->live;
    receiver->live = live;
}

static void set_tracked(struct lgn_flow *flow, struct lgn_flow_receiver *receiver, bool tracked)
{
    flow->tracked_count += tracked - receiver->tracked;
    receiver->tracked = tracked;
}

static int64_t live_until(const struct lgn_flow *flow, const struct lgn_flow_receiver *receiver)
{
    return lgn_add_saturating(receiver->heard_ns, flow->config.connection_timeout_ns);
}

static int64_t tracked_until(const struct lgn_flow *flow, const struct lgn_flow_receiver *receiver)
{
    return lgn_add_saturating(receiver->heard_ns, flow->config.receiver_timeout_ns);
}

static void note_expiry(struct lgn_flow *flow, const struct lgn_flow_receiver *receiver)
{
    if (receiver->live)
        flow->next_expiry_ns = lgn_min(flow->next_expiry_ns, live_until(flow, receiver));
    if (receiver->tracked)
        flow->next_expiry_ns = lgn_min(flow->next_expiry_ns, tracked_until(flow, receiver));
}

/* A newcomer far behind the rest would stall them all, and may never catch up. */
static bool is_admissible(const struct lgn_flow *flow, const struct lgn_flow_report *report)
{
    const int64_t edge = report->position + report->window;
    return is_eligible(flow, report) &&
           (flow->tracked_count == 0 || edge >= slowest_edge(flow) - report->window);
}

void lgn_flow_on_status(struct lgn_flow *flow, const struct lgn_flow_report *report, int64_t now_ns)
{
    struct lgn_flow_receiver *receiver = find_receiver(flow, report->receiver_id);
    if (!receiver)
        receiver = add_receiver(flow, report->receiver_id);
    if (!receiver || now_ns < receiver->gone_until_ns)
        return;

    receiver->heard_ns = now_ns;
    set_live(flow, receiver, true);
    if (report->position >= receiver->position) { /* Otherwise a later message overtook it. */
        receiver->position = report->position;
        receiver->edge = report->position + report->window;
    }
    if (!receiver->tracked && is_admissible(flow, report)) {
        set_tracked(flow, receiver, true);
        end_join(flow);
    }
    note_expiry(flow, receiver);

    if (flow->tracked_count > 0)
        follow_the_slowest(flow);
    else if (has_minimum_size(flow))
        flow->limit = lgn_max(flow->limit, report->position + report->window);
}

/* Drops the receivers whose time is up, and finds the next time to look. */
static void sweep(struct lgn_flow *flow, int64_t now_ns)
{
    if (now_ns >= flow->join_deadline_ns)
        end_join(flow);
    flow->next_expiry_ns = flow->join_deadline_ns;

    for (int i = flow->count - 1; i >= 0; i--) {
        struct lgn_flow_receiver *receiver = &flow->receivers[i];
        if (now_ns >= live_until(flow, receiver))
            set_live(flow, receiver, false);
        if (now_ns >= tracked_until(flow, receiver))
            set_tracked(flow, receiver, false);
        note_expiry(flow, receiver);
        if (!receiver->live && !receiver->tracked && now_ns >= receiver->gone_until_ns)
            *receiver = flow->receivers[--flow->count];
    }
    follow_the_slowest(flow);
}

bool lgn_flow_on_leave(struct lgn_flow *flow, const struct lgn_flow_report *report, int64_t now_ns)
{
    struct lgn_flow_receiver *receiver = find_receiver(flow, report->receiver_id);
    if (!receiver)
        return false;
    const bool was_live = receiver->live;
    if (was_live)
        receiver->gone_until_ns = now_ns + STRAGGLER_NS;
    set_live(flow, receiver, false);
    if (is_eligible(flow, report))
        set_tracked(flow, receiver, false);
    sweep(flow, now_ns);
    return was_live;
}

void lgn_flow_on_elicit(struct lgn_flow *flow, const struct lgn_flow_report *report, int64_t now_ns)
{
    struct lgn_flow_receiver *receiver = find_receiver(flow, report->receiver_id);
    if (receiver)
        receiver->gone_until_ns = INT64_MIN; /* It is coming back. */
    if (!is_eligible(flow, report) || flow->tracked_count == 0 || flow->join_limit != INT64_MAX)
        return;
    /* A late copy of a member's request announces no newcomer, so nothing would lift the hold. */
    if (receiver && receiver->tracked)
        return;

    flow->join_limit = flow->limit;
    flow->join_deadline_ns = lgn_add_saturating(now_ns, flow->config.receiver_timeout_ns);
    flow->next_expiry_ns = lgn_min(flow->next_expiry_ns, flow->join_deadline_ns);
}

void lgn_flow_expire(struct lgn_flow *flow, int64_t now_ns)
{
    if (now_ns >= flow->next_expiry_ns)
        sweep(flow, now_ns);
}

void lgn_flow_skip_to(struct lgn_flow *flow, int64_t position)
{
    flow->limit = lgn_max(flow->limit, position);
}

bool lgn_flow_is_connected(const struct lgn_flow *flow)
{
    return flow->live_count > 0 && has_minimum_size(flow);
}

bool lgn_flow_all_live(const struct lgn_flow *flow, bool (*passes)(int64_t receiver_id))
{
    for (int i = 0; i < flow->count; i++)
        if (flow->receivers[i].live && !passes(flow->receivers[i].id))
            return false;
    return true;
}
