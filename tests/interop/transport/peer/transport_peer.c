/* A Longeron client under remote control. peers.py describes the commands; Peer.java is its twin.
 *
 * Invariant: each line of input gets one line of JSON, and closing a client closes its handles.
 * Thread: the main thread obeys commands and, between them, polls every subscription. Each `send`
 * has a thread of its own.
 */
#include "pattern.h"

#include <errno.h>
#include <jansson.h>
#include <longeron/longeron.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_WORDS = 16, MAX_WRITERS = 16, FRAME_HEADER = 32 };

struct writer {
    struct handle *publisher;
    struct writer *next;
    pthread_t thread;
    int64_t id, first, count, min_length, max_length;
};

struct tally {
    int64_t first, next, count, reordered;
};

/* Anything that a command can address by number. One of the four library pointers is set. */
struct handle {
    struct handle *next, *owner;
    int64_t id;

    struct lgn_client *client;
    pthread_mutex_t lock; /* Guards what the client's callbacks report. */
    json_t *reports;

    struct lgn_publication *publication;
    struct writer *writers;
    _Atomic int64_t sent, last_result;
    atomic_bool closing;
    bool revoke;

    struct lgn_subscription *subscription;
    struct tally tallies[MAX_WRITERS];
    int64_t damaged, stamps[3];
    bool paused;

    struct lgn_counter *counter;
};

static struct handle *handles;

static json_int_t number(const char *word)
{
    return strtoll(word, NULL, 10);
}

static json_t *outcome(int64_t rc)
{
    return rc < 0 ? json_pack("{ss}", "error", lgn_errmsg()) : json_object();
}

static struct handle *new_handle(struct handle *owner)
{
    static int64_t last_id;
    struct handle *handle = calloc(1, sizeof *handle);
    if (!handle)
        abort();
    handle->id = ++last_id;
    handle->owner = owner;
    handle->next = handles;
    handle->reports =
        json_pack("{s[]s[]s[]s[]}", "errors", "publication_errors", "counter_events", "departed");
    pthread_mutex_init(&handle->lock, NULL);
    return handles = handle;
}

static void free_handle(struct handle *handle)
{
    atomic_store(&handle->closing, true);
    while (handle->writers) {
        struct writer *writer = handle->writers;
        handle->writers = writer->next;
        pthread_join(writer->thread, NULL);
        free(writer);
    }
    (handle->revoke ? lgn_publication_revoke : lgn_publication_close)(handle->publication);
    lgn_subscription_close(handle->subscription);
    lgn_counter_close(handle->counter);
    lgn_disconnect(handle->client);
    json_decref(handle->reports);
    free(handle);
}

/* The list is newest first, so a client's handles go before it does. NULL closes everything. */
static json_t *close_handle(struct handle *target, char **arguments)
{
    (void)arguments;
    for (struct handle **link = &handles; *link;) {
        struct handle *handle = *link;
        const bool is_target = handle == target;
        if (target && !is_target && handle->owner != target) {
            link = &handle->next;
            continue;
        }
        *link = handle->next;
        free_handle(handle);
        if (is_target)
            break;
    }
    return json_object();
}

static json_t *announce(struct handle *handle, int rc)
{
    if (rc >= 0)
        return json_pack("{sI}", "handle", (json_int_t)handle->id);
    json_t *failure = outcome(rc);
    json_decref(close_handle(handle, NULL));
    return failure;
}

static void report(struct handle *handle, const char *list, json_t *event)
{
    pthread_mutex_lock(&handle->lock);
    json_array_append_new(json_object_get(handle->reports, list), event);
    pthread_mutex_unlock(&handle->lock);
}

/* ---- Clients and counters ---- */

static void on_error(void *handle, int code, const char *text)
{
    (void)code;
    report(handle, "errors", json_string(text));
}

static void on_publication_error(void *handle, const struct lgn_publication_error *error)
{
    report(handle, "publication_errors",
           json_pack("{sIsIsisIsiss}", "stream_registration_id", error->stream_registration_id,
                     "destination_id", error->destination_id, "session_id", error->session_id,
                     "group_tag", error->group_tag, "code", error->code, "reason", error->reason));
}

static void on_counter(void *handle, int64_t registration_id, int32_t id, bool available)
{
    (void)registration_id;
    report(handle, "counter_events", json_pack("[ib]", id, available));
}

static json_t *connect_client(struct handle *none, char **arguments)
{
    struct handle *handle = new_handle(none);
    const struct lgn_client_options *options =
        LGN_CLIENT_OPTIONS(.dir = arguments[0], .timeout_ns = number(arguments[1]) * 1000000,
                           .context = handle, .on_error = on_error,
                           .on_publication_error = on_publication_error, .on_counter = on_counter);
    return announce(handle, lgn_connect(&handle->client, options));
}

static json_t *terminate(struct handle *none, char **arguments)
{
    (void)none;
    return outcome(lgn_terminate_driver(arguments[0], arguments[1], strlen(arguments[1])));
}

static json_t *add_counter(struct handle *owner, char **arguments)
{
    struct handle *handle = new_handle(owner);
    const struct lgn_counter_options *options =
        LGN_COUNTER_OPTIONS(.type_id = number(arguments[0]), .label = arguments[1],
                            .flags = arguments[2] ? LGN_COUNTER_STATIC : 0,
                            .registration_id = arguments[2] ? number(arguments[2]) : 0);
    return announce(handle, lgn_add_counter(owner->client, options, &handle->counter));
}

static json_t *set_counter(struct handle *handle, char **arguments)
{
    lgn_counter_set(handle->counter, number(arguments[0]));
    return json_object();
}

static json_t *list_counters(struct handle *handle, char **arguments)
{
    (void)arguments;
    json_t *all = json_array();
    struct lgn_counter_snapshot c;
    for (int id = 0, rc = 0; rc == 0 || rc == -ENOENT; id++) {
        rc = lgn_read_counter(handle->client, id, &c);
        if (rc == 0)
            json_array_append_new(all, json_pack("{sisisssIsIsI}", "id", id, "type_id", c.type_id,
                                                 "label", c.label, "value", c.value, "owner_id",
                                                 c.owner_id, "registration_id", c.registration_id));
    }
    return json_pack("{so}", "counters", all);
}

/* ---- Publications ---- */

static json_t *publish(struct handle *owner, char **arguments)
{
    struct handle *handle = new_handle(owner);
    const bool exclusive = strcmp(arguments[2], "exclusive") == 0;
    return announce(handle, (exclusive ? lgn_add_exclusive_publication : lgn_add_publication)(
                                owner->client, arguments[0], (int32_t)number(arguments[1]),
                                &handle->publication));
}

/* Takes turns among the three ways to append. */
static int64_t append(struct lgn_publication *to, uint8_t *message, size_t length, int64_t sequence)
{
    if (sequence % 3 == 0) {
        const size_t head = offsetof(struct pattern_header, stamps);
        const struct iovec parts[] = {{message, head}, {message + head, length - head}};
        return lgn_offerv(to, parts, 2, sequence);
    }
    if (sequence % 3 == 1 || length + FRAME_HEADER > (size_t)lgn_publication_info(to)->mtu)
        return lgn_offer(to, message, length);
    struct lgn_claim claim;
    const int64_t result = lgn_claim(to, length, &claim);
    if (result > 0) {
        memcpy(claim.data, message, length);
        lgn_commit(&claim);
    }
    return result;
}

static void *write_messages(void *argument)
{
    const struct writer *writer = argument;
    struct handle *handle = writer->publisher;
    uint8_t *message = malloc((size_t)writer->max_length);
    for (int64_t i = writer->first; message && i < writer->first + writer->count; i++) {
        const size_t length = pattern_length(i, writer->min_length, writer->max_length);
        pattern_write(message, length, (int32_t)writer->id, i);
        int64_t result = 0;
        while (result <= 0 && !atomic_load(&handle->closing)) {
            result = append(handle->publication, message, length, i);
            atomic_store(&handle->last_result, result);
            if (result <= 0 && lgn_publication_wait(handle->publication, 20000000) == -EPIPE)
                usleep(1000);
        }
        if (result <= 0)
            break;
        atomic_fetch_add(&handle->sent, 1);
    }
    free(message);
    return NULL;
}

static json_t *send_messages(struct handle *handle, char **arguments)
{
    struct writer *writer = malloc(sizeof *writer);
    if (!writer)
        abort();
    *writer = (struct writer){.publisher = handle,
                              .next = handle->writers,
                              .id = number(arguments[0]),
                              .first = number(arguments[1]),
                              .count = number(arguments[2]),
                              .min_length = number(arguments[3]),
                              .max_length = number(arguments[4])};
    handle->writers = writer;
    if (pthread_create(&writer->thread, NULL, write_messages, writer) != 0)
        abort();
    return json_object();
}

static json_t *abandon_claim(struct handle *handle, char **arguments)
{
    (void)arguments;
    struct lgn_claim claim;
    const int64_t result = lgn_claim(handle->publication, sizeof(struct pattern_header), &claim);
    return json_pack("{sb}", "claimed", result > 0);
}

static json_t *revoke_on_close(struct handle *handle, char **arguments)
{
    (void)arguments;
    handle->revoke = true;
    return json_object();
}

static json_t *publication_status(struct handle *handle)
{
    const struct lgn_publication *publication = handle->publication;
    const struct lgn_publication_info *info = lgn_publication_info(publication);
    const int64_t result = atomic_load(&handle->last_result);
    const char *refusal = result >= 0           ? NULL
                          : result == -ENOTCONN ? "not connected"
                          : result == -EAGAIN   ? "back pressure"
                                                : "ended";
    char address[64];
    const bool bound = lgn_publication_address(publication, address, sizeof address) >= 0;
    const int64_t sent = atomic_load(&handle->sent); /* Read first: the position covers it. */
    return json_pack("{sIsIsisisisIsIsbss?ss?}", "registration_id", info->registration_id,
                     "stream_registration_id", info->stream_registration_id, "session_id",
                     info->session_id, "initial_term_id", info->initial_term_id, "term_length",
                     info->term_length, "sent", sent, "position",
                     lgn_publication_position(publication), "connected",
                     lgn_publication_is_connected(publication), "refusal", refusal, "address",
                     bound ? address : NULL);
}

/* ---- Subscriptions ---- */

static json_t *describe_image(const struct lgn_image *image)
{
    const struct lgn_image_info *info = lgn_image_info(image);
    return json_pack("{sIsisisisisssIsIsbsbsi}", "correlation_id", info->correlation_id,
                     "session_id", info->session_id, "initial_term_id", info->initial_term_id,
                     "term_length", info->term_length, "mtu", info->mtu, "source", info->source,
                     "join_position", info->join_position, "position", lgn_image_position(image),
                     "at_end", lgn_image_is_at_end(image), "revoked", lgn_image_is_revoked(image),
                     "transports", lgn_image_transport_count(image));
}

static void on_image_unavailable(void *handle, struct lgn_image *image)
{
    report(handle, "departed", describe_image(image));
}

static void on_message(void *context, const struct lgn_message *message)
{
    struct handle *handle = context;
    struct pattern_header header;
    if (!pattern_read(message->data, message->length, &header) ||
        (uint32_t)header.writer >= MAX_WRITERS) {
        handle->damaged++;
        return;
    }
    struct tally *tally = &handle->tallies[header.writer];
    if (tally->count++ == 0)
        tally->first = header.sequence;
    tally->reordered += header.sequence < tally->next;
    tally->next = header.sequence + 1;
    handle->stamps[0] = message->reserved_value;
    memcpy(&handle->stamps[1], header.stamps, sizeof header.stamps);
}

static json_t *subscribe(struct handle *owner, char **arguments)
{
    struct handle *handle = new_handle(owner);
    const struct lgn_subscription_options *options =
        LGN_SUBSCRIPTION_OPTIONS(.context = handle, .on_image_unavailable = on_image_unavailable);
    return announce(handle,
                    lgn_add_subscription(owner->client, arguments[0], (int32_t)number(arguments[1]),
                                         options, &handle->subscription));
}

static json_t *set_paused(struct handle *handle, char **arguments)
{
    handle->paused = number(arguments[0]) != 0;
    return json_object();
}

static json_t *reject(struct handle *handle, char **arguments)
{
    return outcome(lgn_image_reject(lgn_next_image(handle->subscription, NULL), arguments[0]));
}

static json_t *subscription_status(struct handle *handle)
{
    struct lgn_subscription *subscription = handle->subscription;
    json_t *images = json_array(), *writers = json_array();
    for (struct lgn_image *image = NULL; (image = lgn_next_image(subscription, image));)
        json_array_append_new(images, describe_image(image));
    for (const struct tally *t = handle->tallies; t < handle->tallies + MAX_WRITERS; t++) {
        if (t->count > 0)
            json_array_append_new(writers,
                                  json_pack("{sisIsIsIsI}", "id", (int)(t - handle->tallies),
                                            "first", t->first, "next", t->next, "count", t->count,
                                            "reordered", t->reordered));
    }
    char address[64];
    const bool bound = lgn_subscription_address(subscription, address, sizeof address) >= 0;
    return json_pack("{sIsosOsosIs[III]ss?}", "registration_id", lgn_subscription_id(subscription),
                     "images", images, "departed", json_object_get(handle->reports, "departed"),
                     "writers", writers, "damaged", handle->damaged, "stamps", handle->stamps[0],
                     handle->stamps[1], handle->stamps[2], "address", bound ? address : NULL);
}

/* ---- Commands for more than one kind of handle ---- */

static json_t *add_destination(struct handle *handle, char **arguments)
{
    if (handle->subscription)
        return outcome(lgn_subscription_add_destination(handle->subscription, arguments[0]));
    int64_t id = 0;
    const int rc = lgn_publication_add_destination(handle->publication, arguments[0], &id);
    return rc < 0 ? outcome(rc) : json_pack("{sI}", "id", id);
}

static json_t *remove_destination(struct handle *handle, char **arguments)
{
    if (handle->subscription)
        return outcome(lgn_subscription_remove_destination(handle->subscription, arguments[0]));
    return outcome(lgn_publication_remove_destination(handle->publication, arguments[0], 0));
}

static json_t *remove_destination_by_id(struct handle *handle, char **arguments)
{
    return outcome(
        lgn_publication_remove_destination(handle->publication, NULL, number(arguments[0])));
}

static json_t *status(struct handle *handle, char **arguments)
{
    (void)arguments;
    if (handle->publication)
        return publication_status(handle);
    if (handle->subscription)
        return subscription_status(handle);
    if (handle->counter)
        return json_pack("{sisI}", "id", lgn_counter_id(handle->counter), "value",
                         lgn_counter_get(handle->counter));
    pthread_mutex_lock(&handle->lock);
    json_t *reply = json_deep_copy(handle->reports);
    pthread_mutex_unlock(&handle->lock);
    json_object_set_new(reply, "id", json_integer(lgn_client_id(handle->client)));
    json_object_set_new(reply, "closed", json_boolean(lgn_client_status(handle->client) < 0));
    return reply;
}

static const struct {
    const char *verb;
    json_t *(*run)(struct handle *handle, char **arguments);
} commands[] = {
    {"connect", connect_client},
    {"terminate", terminate},
    {"close", close_handle},
    {"status", status},
    {"counters", list_counters},
    {"add-counter", add_counter},
    {"set", set_counter},
    {"publish", publish},
    {"send", send_messages},
    {"claim", abandon_claim},
    {"revoke-on-close", revoke_on_close},
    {"subscribe", subscribe},
    {"pause", set_paused},
    {"reject", reject},
    {"add-destination", add_destination},
    {"add-destination-for-id", add_destination},
    {"remove-destination", remove_destination},
    {"remove-destination-by-id", remove_destination_by_id},
};

static json_t *obey(char *line)
{
    char *words[MAX_WORDS + 1] = {NULL};
    for (size_t i = 0; i < MAX_WORDS; i++)
        words[i] = strsep(&line, " ");
    const int64_t id = words[1] ? number(words[1]) : -1;
    struct handle *handle = handles;
    while (handle && handle->id != id)
        handle = handle->next;
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if ((handle || id == 0) && strcmp(words[0], commands[i].verb) == 0)
            return commands[i].run(handle, words + 2);
    }
    return json_pack("{ss}", "error", "unknown command or handle");
}

static bool poll_subscriptions(void)
{
    bool busy = false;
    for (struct handle *handle = handles; handle; handle = handle->next) {
        if (handle->subscription && !handle->paused)
            busy |= lgn_poll(handle->subscription, on_message, handle, 256) > 0;
    }
    return busy;
}

int main(void)
{
    char line[8192];
    for (;;) {
        /* A test awaits each reply, so no second command can hide in stdio's buffer. */
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&input, 1, !handles ? -1 : poll_subscriptions() ? 0 : 1) <= 0)
            continue;
        if (!fgets(line, sizeof line, stdin))
            break;
        line[strcspn(line, "\n")] = '\0';
        json_t *reply = obey(line);
        json_dumpf(reply, stdout, JSON_COMPACT);
        json_decref(reply);
        if (putchar('\n') == EOF || fflush(stdout) != 0)
            break;
    }
    json_decref(close_handle(NULL, NULL));
    return 0;
}
