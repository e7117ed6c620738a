/* While no other thread may run, requests take no time and meet no fault, for the sake of checks.
 */
#include "sim/system/machine/objects.h"

#include <stdlib.h>

#define TIMEOUT_NS (2 * LGN_SECOND)

struct client {
    struct lgn_objects objects;
    struct sim_bucket *bucket;
    bool is_interrupted;
};

/* With no bytes, it is a deletion. */
struct write {
    struct sim_bucket *bucket;
    struct sim_object object;
};

struct sim_object_store sim_objects;

struct sim_bucket *sim_bucket_at(const char *url)
{
    struct sim_bucket *bucket = sim_objects.buckets;
    while (*bucket->url && strcmp(bucket->url, url) != 0)
        sim_require(++bucket < sim_objects.buckets + SIM_HOSTS_MAX, "no room for %s", url);
    lgn_span_copy(lgn_span_of(url), bucket->url, sizeof bucket->url);
    return bucket;
}

struct sim_object *sim_object_find(const struct sim_bucket *bucket, const char *key)
{
    struct sim_object *object = NULL;
    LGN_LIST_EACH (object, &bucket->objects)
        if (!object->is_deleted && strcmp(object->key, key) == 0)
            break;
    return object;
}

static struct client *client_of(struct lgn_objects *objects)
{
    return LGN_CONTAINER_OF(objects, struct client, objects);
}

/* ---- The way there and back ---- */

static bool strikes(int64_t one_in)
{
    return one_in > 0 && sim_one_in(one_in);
}

static int wait_for(struct client *client, int64_t duration_ns)
{
    if (!client->is_interrupted)
        sim_wait(client, sim.now_ns + duration_ns);
    return client->is_interrupted ? lgn_fail(-ECANCELED, "the request was interrupted") : 0;
}

static int travel(struct client *client)
{
    const int64_t deadline_ns = sim.now_ns + TIMEOUT_NS;
    int rc = sim_is_held() ? 0 : wait_for(client, sim_between(100 * LGN_US, 8 * LGN_MS));
    while (rc == 0 && sim_objects.is_stalled && !sim_is_held())
        rc = sim.now_ns < deadline_ns ? wait_for(client, 100 * LGN_MS)
                                      : lgn_fail(-ETIMEDOUT, "the store does not answer");
    return rc;
}

static int send_request(struct client *client)
{
    if (sim_is_held())
        return 0;
    sim_objects.on_request();
    const int rc = travel(client);
    if (rc == 0 && sim_objects.is_down)
        return lgn_fail(-EHOSTUNREACH, "the store is down");
    return rc == 0 && strikes(sim_objects.fail_one_in)
               ? lgn_fail(SIM_ONE_OF(int, -EIO, -EACCES), "the store refuses")
               : rc;
}

/* ---- Reading ---- */

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    struct client *client = client_of(objects);
    int rc = send_request(client);
    const struct sim_object *object = sim_object_find(client->bucket, key);
    if (rc < 0 || (rc = travel(client)) < 0)
        return rc;
    if (!object)
        return lgn_fail(-ENOENT, "%s/%s is missing", objects->url, key);
    length = lgn_max(lgn_min(length, object->length - offset), 0);
    if (length > 0)
        memcpy(bytes, object->bytes + offset, length);
    return length;
}

static int list(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    struct client *client = client_of(objects);
    struct lgn_list found = {0};
    int rc = send_request(client);
    struct sim_object *object = NULL;
    LGN_LIST_EACH (object, &client->bucket->objects)
        if (!object->is_deleted && strncmp(object->key, prefix, strlen(prefix)) == 0 &&
            strcmp(object->key, after) > 0 && (int)found.count < limit)
            lgn_list_push(&found, object);
    rc = rc < 0 ? rc : travel(client);
    LGN_LIST_EACH (object, &found)
        rc = rc < 0 ? rc : visit(context, object->key, object->length);
    rc = rc < 0 ? rc : (int)found.count;
    lgn_list_free(&found);
    return rc;
}

/* ---- Writing ---- */

static void insert(struct sim_bucket *bucket, struct sim_object *object)
{
    struct lgn_list *objects = &bucket->objects;
    lgn_list_push(objects, object);
    for (size_t i = objects->count - 1;
         i > 0 && strcmp(((struct sim_object *)objects->items[i - 1])->key, object->key) > 0; i--) {
        objects->items[i] = objects->items[i - 1];
        objects->items[i - 1] = object;
    }
}

static int apply(struct write *write)
{
    struct sim_object *new = &write->object, *old = sim_object_find(write->bucket, new->key);
    if (new->bytes && old)
        return old->length == new->length &&memcmp(old->bytes, new->bytes, new->length) == 0
                   ? 0
                   : lgn_fail(-EEXIST, "%s has other bytes", new->key);
    if (!new->bytes && !old)
        return 0;
    sim_trace("%s %s/%s", old ? "deletes" : "puts", write->bucket->url, new->key);
    if (!old)
        insert(write->bucket, new);
    sim_hold();
    sim_objects.on_write(write->bucket, old ? old : new, old != NULL);
    sim_release();
    if (old)
        old->is_deleted = true;
    return 0;
}

static void apply_late(void *write)
{
    sim_sleep(sim_between(10 * LGN_MS, 4 * LGN_SECOND));
    apply(write);
    sim_objects.late_writes--;
}

static int send_write(struct client *client, const char *key, uint8_t *bytes, int64_t length)
{
    struct write *write = malloc(sizeof *write);
    *write = (struct write){client->bucket, {.bytes = bytes, .length = length}};
    lgn_span_copy(lgn_span_of(key), write->object.key, sizeof write->object.key);
    int rc = send_request(client);
    if (rc < 0)
        return rc;
    if (!strikes(sim_objects.lose_one_in)) {
        rc = apply(write);
        const int answer = travel(client);
        return answer < 0 ? answer : rc;
    }
    if (sim_one_in(2)) {
        apply(write);
    } else {
        sim_objects.late_writes++;
        sim_spawn(NULL, "store", apply_late, write);
    }
    return lgn_fail(-ETIMEDOUT, "the store's answer is lost");
}

static int put(struct lgn_objects *objects, const struct lgn_object_upload *upload)
{
    uint8_t *bytes = malloc(upload->length);
    const int rc = upload->read(upload->context, bytes, upload->length, 0);
    return rc < 0 ? rc : send_write(client_of(objects), upload->key, bytes, upload->length);
}

static int remove_key(struct lgn_objects *objects, const char *key)
{
    return send_write(client_of(objects), key, NULL, 0);
}

/* ---- A client ---- */

static int prepare(struct lgn_objects *objects)
{
    return send_request(client_of(objects));
}

static void interrupt(struct lgn_objects *objects)
{
    client_of(objects)->is_interrupted = true;
    sim_wake_all(client_of(objects));
}

static void close_client(struct lgn_objects *objects)
{
    free(client_of(objects));
}

REPLACE(lgn_objects_open);
int INSTEAD_OF(lgn_objects_open)(struct lgn_objects **objects, const char *url,
                                 const struct lgn_objects_options *options)
{
    struct sim_bucket *bucket = sim_bucket_at(url);
    struct client *client = malloc(sizeof *client);
    *client = (struct client){
        .objects = {get, put, remove_key, list, prepare, interrupt, close_client, bucket->url},
        .bucket = bucket};
    *objects = &client->objects;
    return 0;
}
