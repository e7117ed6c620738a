#include "store/tier/offload.h"

#include "base/log.h"
#include "base/random.h"
#include "store/segments/forms.h"

#define RUN_MASK UINT64_C(0xFFFFFFFF00000000)

/* A compressed file, under a claim. */
struct local {
    struct lgn_offload *offload;
    struct lgn_disk *disk;
    struct lgn_segment_claim claim;
    bool is_claimed;
    struct lgn_compressed *file;
    const struct lgn_compressed_head *head;
    bool is_uploaded;
    struct lgn_extent extent; /* If so. */
};

/* Returns 1, or 0 if it is not to be had. It is to be closed whatever the result. */
static int open_local(struct local *local, struct lgn_offload *offload, int64_t id, int64_t base)
{
    *local = (struct local){.offload = offload, .disk = offload->state->disk};
    lgn_tier_note_step(offload->state, LGN_UPLOADER_BEGINS);
    if (!(local->is_claimed = lgn_segment_try_claim(local->disk, &local->claim, id, base)))
        return 0;
    int rc = lgn_segment_open_compressed_file(&local->file, local->disk, id, base);
    if (rc < 0 || (rc = lgn_compressed_head(local->file, &local->head)) < 0 ||
        (rc = lgn_registry_find(local->disk, id, base, &local->extent)) < 0)
        return rc == -ENOENT ? 0 : rc;
    local->is_uploaded = rc > 0;
    return 1;
}

static int close_local(struct local *local, int result)
{
    const struct lgn_segment_claim *claim = &local->claim;
    if (result < 0 && claim->is_spoiled)
        result = 0;
    /* With no head, its length is not known, and it counts as the least. */
    if (result == -EBADMSG)
        result = lgn_tier_note_damage(local->offload->state, claim->id, claim->from,
                                      lgn_compressed_head(local->file, &local->head) < 0
                                          ? LGN_TERM_LENGTH_MIN
                                          : local->head->segment_length,
                                      -1);
    lgn_compressed_close(local->file);
    if (local->is_claimed)
        lgn_claim_release(local->disk, &local->claim);
    return result;
}

static int last_run(struct lgn_compressed *compressed, const struct lgn_compressed_head *head,
                    uint64_t *run)
{
    const struct lgn_block *block = NULL;
    const int rc =
        head->block_count ? lgn_compressed_blocks(compressed, head->block_count - 1, &block) : 0;
    *run = rc > 0 ? block->run_id : 0;
    return rc;
}

/* Two servers can each record the same bytes of a stream, with times of their own. */
static int is_of_same_run(const struct local *local, struct lgn_compressed *object,
                          const struct lgn_compressed_head *head)
{
    uint64_t own = 0, other = 0;
    int rc = last_run(local->file, local->head, &own);
    if (rc >= 0)
        rc = last_run(object, head, &other);
    return rc < 0 ? rc : own == other;
}

/* Returns 1 if the store now has that object with the local file's plain bytes, and 0 if not. It
 * gives the extent of just that object. */
static int matches(const struct local *local, const struct lgn_extent *extent, bool with_times,
                   struct lgn_extent *one)
{
    const int64_t base = local->claim.from;
    struct lgn_object_cache *cache = NULL;
    struct lgn_compressed *object = NULL;
    const struct lgn_compressed_head *head = NULL;
    int rc = lgn_registry_connect(local->disk, NULL, &cache);
    if (rc >= 0)
        lgn_object_cache_forget(cache, extent, base);
    if (rc >= 0 && (rc = lgn_compressed_open_object(&object, local->disk, extent, base)) >= 0 &&
        (rc = lgn_compressed_head(object, &head)) >= 0) {
        rc = head->digest == local->head->digest && head->data_end == local->head->data_end &&
             head->segment_length == local->head->segment_length;
        *one = lgn_extent_part(extent, base, base + 1);
        one->extended_at = 0;
        one->first_slot = head->first_slot;
        one->end_slot = head->first_slot + head->block_count;
        if (rc > 0 && with_times)
            rc = is_of_same_run(local, object, head);
    }
    lgn_compressed_close(object);
    return rc == -EBADMSG ? 0 : rc;
}

static int enter(struct local *local, const struct lgn_extent *extent)
{
    if (!lgn_claim_commit(local->disk, &local->claim))
        return 0;
    const int rc = lgn_registry_add(local->disk, extent);
    return rc < 0 ? rc : 1;
}

int lgn_offload_adopt(struct lgn_offload *offload, const struct lgn_extents *offered, int64_t id,
                      int64_t base)
{
    const struct lgn_extent *extent = lgn_extents_find(offered, id, base);
    const struct lgn_extent *refused = lgn_extents_find(&offload->mismatched, id, base);
    if (!extent || (refused && refused->series == extent->series))
        return 0;
    struct local local;
    struct lgn_extent one;
    int rc = open_local(&local, offload, id, base);
    if (rc <= 0 || local.is_uploaded)
        return close_local(&local, (int)lgn_min(rc, 0));
    /* A standby reads times from its own index, but the owner's go into the bucket's. */
    const bool is_owner = offered == &offload->bucket->table.set_aside;
    if ((rc = matches(&local, extent, is_owner, &one)) > 0) {
        rc = enter(&local, &one);
    } else if (rc == 0 &&
               (rc = lgn_extents_cut(&offload->mismatched, id, base, base + 1, NULL)) == 0) {
        one = lgn_extent_part(extent, base, base + 1);
        rc = lgn_extents_add(&offload->mismatched, &one);
    }
    return close_local(&local, rc);
}

/* ---- Uploading ---- */

static int read_file(void *context, void *bytes, int64_t length, int64_t offset)
{
    struct local *local = context;
    lgn_tier_note_step(local->offload->state, LGN_UPLOADER_MOVES);
    return local->claim.is_spoiled ? lgn_fail(-ECANCELED, "the segment has changed")
                                   : lgn_compressed_read_stored(local->file, bytes, length, offset);
}

static int64_t time_of_block(const struct local *local, int64_t index, int64_t otherwise_ms)
{
    const struct lgn_block *block = NULL;
    return local->head->block_count > 0 && lgn_compressed_blocks(local->file, index, &block) > 0 &&
                   block->time.time_ns > 0
               ? block->time.time_ns / LGN_MS
               : otherwise_ms;
}

/* A lock cannot be taken back, so a time from a clock that was ahead does not lengthen it. */
static int64_t locked_until_ms(const struct local *local, const struct lgn_hold *hold)
{
    if (!lgn_hold_is_set(hold) || hold->is_unknown)
        return 0;
    const struct lgn_compressed_head *head = local->head;
    const int64_t now_ms = lgn_epoch_ns() / LGN_MS;
    const int64_t last_ms =
        lgn_min(lgn_max(time_of_block(local, head->block_count - 1, 0), head->modified_ms), now_ms);
    const int64_t until_ms =
        lgn_hold_until_epoch_ms(hold, lgn_min(time_of_block(local, 0, 0), last_ms), last_ms);
    return until_ms > now_ms + 1000 ? until_ms : 0;
}

/* It goes on with the series of the segment before, unless a key there may have had other bytes. A
 * new series follows from the file, so that each try is for the same key. */
static int choose_extent(const struct local *local, bool may_go_on, struct lgn_extent *extent)
{
    const struct lgn_compressed_head *head = local->head;
    const uint64_t run = local->offload->run;
    const int64_t id = local->claim.id;
    struct lgn_extent before;
    const int rc = lgn_registry_find(local->disk, id, head->base - head->segment_length, &before);
    const bool goes_on = rc > 0 && may_go_on && before.to == head->base && before.key_id == id &&
                         before.end_slot == head->first_slot &&
                         (before.series & RUN_MASK) == (run & RUN_MASK);
    /* The same file comes again after a thaw, and a deletion of its old key may yet take effect. */
    const uint64_t rewrites = (uint64_t)local->offload->bucket->table.rewrites;
    const uint64_t own =
        lgn_random_next(&(struct lgn_random){(run + rewrites) ^ (uint64_t)id << 32 ^ head->crc});
    *extent = (struct lgn_extent){.id = id,
                                  .from = head->base,
                                  .to = head->base + head->segment_length,
                                  .series = goes_on ? before.series : (run & RUN_MASK) | own >> 32,
                                  .key_id = id,
                                  .first_slot = head->first_slot,
                                  .end_slot = head->first_slot + head->block_count,
                                  .segment_length = head->segment_length};
    return rc;
}

static int put(struct local *local, const struct lgn_hold *hold, struct lgn_extent *extent)
{
    struct lgn_objects *objects = local->offload->bucket->objects;
    int rc = -EEXIST;
    for (int tries = 0; rc == -EEXIST && tries < 2; tries++) {
        if ((rc = choose_extent(local, tries == 0, extent)) < 0)
            break;
        const struct lgn_object_key key = lgn_extent_key(extent, extent->from);
        rc = objects->put(objects,
                          &(struct lgn_object_upload){key.text, local->head->file_length, read_file,
                                                      local, locked_until_ms(local, hold)});
    }
    if (rc == -EEXIST) /* The object that has that key is damaged. */
        local->offload->run = lgn_random_seed();
    return rc;
}

int lgn_offload_upload(struct lgn_offload *offload, const struct lgn_hold *hold, int64_t id,
                       int64_t base)
{
    struct local local;
    struct lgn_extent extent;
    int rc = open_local(&local, offload, id, base);
    if (rc <= 0 || local.is_uploaded)
        return close_local(&local, (int)lgn_min(rc, 0));
    if ((rc = lgn_compressed_check(local.file)) >= 0 && (rc = put(&local, hold, &extent)) >= 0) {
        lgn_tier_count(offload->state, &offload->state->status.uploaded_bytes,
                       local.head->file_length);
        rc = enter(&local, &extent);
    }
    return close_local(&local, rc);
}

/* ---- The local copy ---- */

static int evict(struct local *local)
{
    const int64_t id = local->claim.id, base = local->claim.from;
    const struct lgn_bucket *bucket = local->offload->bucket;
    const struct lgn_extent *published = lgn_extents_find(&bucket->table.uploaded, id, base);
    if (!local->is_uploaded || !published || published->series != local->extent.series)
        return 0;
    struct lgn_extent one;
    const int rc = matches(local, &local->extent, false, &one);
    if (rc != 0)
        return rc < 0 ? rc : lgn_segment_evict(local->disk, &local->claim);
    if (!lgn_claim_commit(local->disk, &local->claim))
        return 0;
    lgn_log(LGN_LOG_WARNING, "archive: %s/%s is missing or has changed, so the local copy stays",
            bucket->objects->url, lgn_extent_key(&local->extent, base).text);
    return lgn_segment_forget_object(local->disk, id, base);
}

int lgn_offload_evict(struct lgn_offload *offload, int64_t id, int64_t base)
{
    struct local local;
    int rc = open_local(&local, offload, id, base);
    /* A standby's uploads are in memory alone, until they are needed. */
    if (rc > 0 && (rc = lgn_registry_save(local.disk)) >= 0)
        rc = evict(&local);
    return close_local(&local, rc);
}

int lgn_offload_recall(struct lgn_offload *offload, int64_t id, int64_t base)
{
    struct lgn_disk *disk = offload->state->disk;
    struct lgn_segment_claim claim;
    lgn_tier_note_step(offload->state, LGN_UPLOADER_BEGINS);
    if (!lgn_segment_try_claim(disk, &claim, id, base))
        return 0;
    const int rc = lgn_segment_download(disk, &claim);
    const bool is_overtaken = claim.is_spoiled || rc == -ENOENT;
    lgn_claim_release(disk, &claim);
    return is_overtaken ? 0 : rc < 0 ? rc : 1;
}
