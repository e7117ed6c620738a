/* A backup's origin in a running archive. */
#include <stdlib.h>

#include "archive/backup/origin.h"
#include "archive/copy/source.h"

struct remote {
    struct lgn_origin origin;
    struct lgn_copy_source source;
};

static struct lgn_copy_source *source_of(struct lgn_origin *origin)
{
    return &LGN_CONTAINER_OF(origin, struct remote, origin)->source;
}

static int exchange(struct lgn_origin *origin, struct lgn_copy_queue *outbox, struct lgn_time now)
{
    const int work = lgn_copy_source_poll(source_of(origin), outbox, now.ns);
    return work < 0 ? lgn_fail(work, "cannot copy the archive: %s", lgn_errmsg()) : work;
}

static int deliver(struct lgn_origin *origin, struct lgn_intake *intake, struct lgn_store_io *io,
                   struct lgn_time now)
{
    struct lgn_image *image = source_of(origin)->image;
    return image ? lgn_parcels_poll(image, intake, io, now) : 0;
}

static void close_origin(struct lgn_origin *origin)
{
    lgn_copy_source_leave(source_of(origin));
    lgn_copy_source_close(source_of(origin));
    free(LGN_CONTAINER_OF(origin, struct remote, origin));
}

int lgn_origin_open_archive(struct lgn_origin **origin, struct lgn_archive *archive,
                            const struct lgn_greeting *own)
{
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return lgn_fail_no_memory();
    remote->origin =
        (struct lgn_origin){&remote->source.inbox, exchange, deliver, NULL, close_origin};
    *origin = &remote->origin;
    struct lgn_uri control, response;
    char channel[LGN_URI_MAX + 1];
    memcpy(channel, archive->response_channel, sizeof channel);
    int rc = lgn_uri_parse(&response, lgn_span_of(archive->response_channel));
    if (rc == 0 && lgn_uri_is_response_mode(&response) &&
        (rc = lgn_uri_parse(&control, lgn_span_of(archive->control_channel))) == 0)
        rc = lgn_channel_facing(channel, &control);
    struct lgn_clock *clock = lgn_system_clock();
    return rc < 0
               ? rc
               : lgn_copy_source_open(&remote->source, archive, channel, own, clock->now(clock).ns);
}
