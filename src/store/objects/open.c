/* Chooses a store by its URL. Nothing else is here, so that a simulation can link its own. */
#include "base/clock.h"
#include "base/error.h"
#include "store/objects/file_store.h"
#include "store/objects/s3_store.h"

static const char *after(const char *scheme, const char *text)
{
    return strncmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : NULL;
}

bool lgn_is_object_url(const char *text)
{
    return text && (after("s3://", text) || after("file://", text));
}

int lgn_objects_open(struct lgn_objects **objects, const char *url,
                     const struct lgn_objects_options *options)
{
    struct lgn_objects_options chosen = options ? *options : (struct lgn_objects_options){0};
    if (chosen.timeout_ns <= 0)
        chosen.timeout_ns = 10 * LGN_SECOND;

    const char *path = after("file://", url);
    if (path)
        return lgn_file_store_open(objects, path, &chosen);
    const char *bucket = after("s3://", url);
    if (bucket)
        return lgn_s3_store_open(objects, bucket, &chosen);
    return lgn_fail(-EINVAL, "that is no object store; give s3://BUCKET/PREFIX or file://PATH");
}
