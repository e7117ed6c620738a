#include "store/tier.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/text.h"
#include "base/ticker.h"
#include "store/catalog/cursor.h"
#include "store/tier/compressor.h"
#include "store/tier/inherit.h"
#include "store/tier/uploader.h"

#define TICK_NS (200 * LGN_MS)

/* Beside a thread that moves messages, each then gets a thirtieth of a core. */
enum { NICE = 15 };

struct lgn_tier {
    struct lgn_tier_state state;
    struct lgn_compressor compressor;
    struct lgn_uploader uploader;
    struct lgn_ticker *compressing, *uploading;
};

static void compress(void *compressor)
{
    (void)setpriority(PRIO_PROCESS, 0, NICE); /* On Linux that is this thread's. */
    lgn_compressor_run(compressor);
}

static void upload(void *uploader)
{
    (void)setpriority(PRIO_PROCESS, 0, NICE);
    lgn_uploader_run(uploader);
}

/* ---- The URL ---- */

static int set_url(struct lgn_tier_table *table, struct lgn_extents *garbage, void *url)
{
    (void)garbage;
    lgn_format(table->url, sizeof table->url, "%s", (const char *)url);
    return 0;
}

static int check_move(struct lgn_objects *objects, const struct lgn_tier_table *table)
{
    if (table->uploaded.count == 0)
        return 0;
    const struct lgn_extent *first = &table->uploaded.items[0];
    const struct lgn_extent *last = &table->uploaded.items[table->uploaded.count - 1];
    char byte = 0;
    int64_t rc = objects->get(objects, lgn_extent_key(first, first->from).text, &byte, 1, 0);
    if (rc >= 0)
        rc = objects->get(objects, lgn_extent_key(last, last->to - last->segment_length).text,
                          &byte, 1, 0);
    if (rc < 0)
        return lgn_fail((int)rc,
                        "this archive has segments in %s, and --tier names %s; leave it out, copy "
                        "all the objects there first, or run `longeron thaw`. %s",
                        table->url, objects->url, rc == -ENOENT ? "" : lgn_errmsg());
    lgn_log(LGN_LOG_INFO, "archive: its tier has moved from %s to %s", table->url, objects->url);
    return 0;
}

/* Gives NULL if there is no tier. */
static int connect_to_store(struct lgn_disk *disk, const struct lgn_tier_config *config,
                            struct lgn_objects **objects)
{
    struct lgn_tier_table table;
    int rc = lgn_registry_copy(disk, &table);
    const char *url = config->url ? config->url : table.url;
    const struct lgn_objects_options options = {.uses_metadata = config->uses_metadata};
    if (rc >= 0 && *url && (rc = lgn_objects_open(objects, url, &options)) >= 0 &&
        (rc = lgn_registry_use(disk, *objects)) >= 0 && strcmp((*objects)->url, table.url) != 0 &&
        (rc = check_move(*objects, &table)) >= 0)
        rc = lgn_registry_edit(disk, set_url, (void *)(*objects)->url);
    lgn_tier_table_free(&table);
    return rc;
}

/* ---- A lost table ---- */

static bool may_have_had_tier(struct lgn_disk *disk)
{
    struct lgn_catalog_cursor cursor = {.disk = disk};
    const bool is_marked = lgn_catalog_cursor_open(&cursor) >= 0 &&
                           cursor.header.version == LGN_CATALOG_VERSION_COMPRESSED;
    lgn_catalog_cursor_close(&cursor);
    return is_marked;
}

int lgn_tier_find_table(struct lgn_disk *disk, const struct lgn_tier_config *config)
{
    struct lgn_membership own;
    if (!config->url || lgn_tier_is_kept(disk) != 0 || !may_have_had_tier(disk) ||
        lgn_membership_load(&own, disk) <= 0 || !own.archive_id)
        return 0;
    struct lgn_bucket bucket = {.disk = disk};
    int rc =
        lgn_objects_open(&bucket.objects, config->url,
                         &(struct lgn_objects_options){.uses_metadata = config->uses_metadata});
    if (rc < 0)
        return rc;
    if (lgn_bucket_look(&bucket, &own) >= 0 && bucket.head.sequence > 0 &&
        (rc = lgn_inherit(disk, &bucket.table)) >= 0 &&
        (rc = lgn_registry_edit(disk, set_url, (void *)bucket.objects->url)) >= 0)
        lgn_log(LGN_LOG_INFO, "archive: it has made " LGN_TIER_NAME " from %s",
                bucket.objects->url);
    lgn_bucket_free(&bucket);
    bucket.objects->close(bucket.objects);
    return rc;
}

/* ---- The whole ---- */

int lgn_tier_open(struct lgn_tier **opened, struct lgn_disk *disk,
                  const struct lgn_tier_config *config)
{
    struct lgn_objects *objects = NULL;
    *opened = NULL;
    int rc = connect_to_store(disk, config, &objects);
    if (rc >= 0 && !objects && (config->tier_after_ms >= 0 || config->takes_over))
        return lgn_fail(-EINVAL, "--tier-%s needs a tier; give --tier too",
                        config->takes_over ? "take-over" : "after");
    if (rc < 0 || (!objects && config->compress_after_ms < 0))
        return rc;
    struct lgn_tier *tier = calloc(1, sizeof *tier);
    if (!tier)
        return lgn_fail_no_memory();
    tier->state.disk = disk;
    tier->state.config = *config;
    tier->state.config.compress_after_ms = lgn_max(config->compress_after_ms, 0);
    tier->state.status.has_tier = objects != NULL;
    pthread_mutex_init(&tier->state.lock, NULL);
    tier->compressor.state = &tier->state;
    lgn_uploader_init(&tier->uploader, &tier->state, objects);
    rc = lgn_ticker_start(&tier->compressing, "compressor", TICK_NS, compress, &tier->compressor);
    if (rc >= 0 && objects)
        rc = lgn_ticker_start(&tier->uploading, "uploader", TICK_NS, upload, &tier->uploader);
    if (rc < 0)
        lgn_tier_close(tier);
    else
        *opened = tier;
    return rc;
}

const char *lgn_tier_url(const struct lgn_tier *tier)
{
    return tier->uploader.bucket.objects ? tier->uploader.bucket.objects->url : "";
}

void lgn_tier_update(struct lgn_tier *tier, const struct lgn_tier_situation *situation,
                     struct lgn_tier_status *status)
{
    struct lgn_tier_state *state = &tier->state;
    pthread_mutex_lock(&state->lock);
    state->situation = *situation;
    state->has_situation = true;
    *status = state->status;
    state->status.found_count = 0;
    pthread_mutex_unlock(&state->lock);
}

void lgn_tier_stop(struct lgn_tier *tier)
{
    if (!tier)
        return;
    tier->state.is_closing = true;
    lgn_claims_stop(tier->state.disk);
    lgn_registry_interrupt(tier->state.disk);
}

void lgn_tier_close(struct lgn_tier *tier)
{
    if (!tier)
        return;
    lgn_tier_stop(tier);
    lgn_ticker_stop(tier->compressing);
    lgn_ticker_stop(tier->uploading);
    /* Or the next start would upload them again. */
    if (tier->uploading)
        (void)lgn_registry_save(tier->state.disk);
    lgn_uploader_free(&tier->uploader);
    pthread_mutex_destroy(&tier->state.lock);
    free(tier);
}

int lgn_tier_is_kept(struct lgn_disk *disk)
{
    struct lgn_tier_table table;
    const int rc = lgn_registry_copy(disk, &table);
    const bool is_kept = *table.url;
    lgn_tier_table_free(&table);
    return rc < 0 ? rc : is_kept;
}
