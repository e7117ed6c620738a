#include "store/objects/s3_store.h"

#include <stdlib.h>

#include "base/error.h"
#include "store/objects/key.h"
#include "store/objects/s3_bucket.h"
#include "store/objects/s3_upload.h"

struct s3_store {
    struct lgn_objects objects;
    struct lgn_s3_client client;
    struct lgn_s3_abilities abilities;
};

static struct s3_store *store_of(struct lgn_objects *objects)
{
    return LGN_CONTAINER_OF(objects, struct s3_store, objects);
}

static int begin(struct lgn_s3_call *call, struct lgn_objects *objects, const char *key)
{
    *call = (struct lgn_s3_call){.client = &store_of(objects)->client};
    if (lgn_http_pool_is_interrupted(&call->client->pool))
        return lgn_fail(-ECANCELED, "the call to %s was interrupted", objects->url);
    return key ? lgn_object_key_check(objects, key) : 0;
}

static int64_t end(struct lgn_s3_call *call, int64_t result)
{
    lgn_s3_answer_free(&call->answer);
    return result;
}

static int64_t get(struct lgn_objects *objects, const char *key, void *bytes, int64_t length,
                   int64_t offset)
{
    struct lgn_s3_call call;
    const int rc = begin(&call, objects, key);
    return rc < 0 ? rc : end(&call, lgn_s3_get(&call, key, bytes, length, offset));
}

static int put(struct lgn_objects *objects, const struct lgn_object_upload *upload)
{
    struct lgn_s3_call call;
    const int rc = begin(&call, objects, upload->key);
    return rc < 0 ? rc : (int)end(&call, lgn_s3_put(&call, &store_of(objects)->abilities, upload));
}

static int remove_object(struct lgn_objects *objects, const char *key)
{
    struct lgn_s3_call call;
    const int rc = begin(&call, objects, key);
    return rc < 0 ? rc : (int)end(&call, lgn_s3_remove(&call, key));
}

static int list(struct lgn_objects *objects, const char *prefix, const char *after, int limit,
                lgn_object_visitor *visit, void *context)
{
    struct lgn_s3_call call;
    const int rc = begin(&call, objects, NULL);
    return rc < 0 ? rc : (int)end(&call, lgn_s3_list(&call, prefix, after, limit, visit, context));
}

/* An upload is one PUT, so one that was cut off has left nothing to clear away. */
static int prepare(struct lgn_objects *objects)
{
    struct lgn_s3_call call;
    const int rc = begin(&call, objects, NULL);
    return rc < 0 ? rc : (int)end(&call, lgn_s3_prepare(&call, &store_of(objects)->abilities));
}

static void interrupt(struct lgn_objects *objects)
{
    lgn_http_pool_interrupt(&store_of(objects)->client.pool);
}

static void close_store(struct lgn_objects *objects)
{
    lgn_s3_client_close(&store_of(objects)->client);
    free(store_of(objects));
}

int lgn_s3_store_open(struct lgn_objects **objects, const char *location,
                      const struct lgn_objects_options *options)
{
    struct s3_store *store = calloc(1, sizeof *store);
    if (!store)
        return lgn_fail_no_memory();
    store->objects = (struct lgn_objects){.get = get,
                                          .put = put,
                                          .remove = remove_object,
                                          .list = list,
                                          .prepare = prepare,
                                          .interrupt = interrupt,
                                          .close = close_store,
                                          .url = store->client.url};
    const int rc = lgn_s3_client_init(&store->client, location, options);
    if (rc < 0)
        close_store(&store->objects);
    else
        *objects = &store->objects;
    return rc;
}
