#include "sim/system/image.h"

#include <stdlib.h>

#include "store/format/checksum.h"
#include "store/format/names.h"
#include "store/gap_search.h"
#include "store/scan.h"
#include "store/view.h"

struct scanning {
    struct sim_image *image;
    struct sim_stored_recording *stored;
    const struct sim_message *last;
    int64_t next; /* Where the next fragment of the message must lie, or -1. */
    size_t length;
    char bytes[SIM_MESSAGE_MAX];
};

static void take_message(struct scanning *scanning, int64_t end)
{
    struct sim_message *message = sim_identify(&(struct lgn_message){
        .data = scanning->bytes, .length = scanning->length, .position = end});
    const struct sim_message *last = scanning->last, *previous = message->previous;
    const int64_t id = scanning->stored->entry.id;
    sim_require(!previous || previous == last || previous->end != sim_end_of(last),
                "host %d has spliced two histories of recording %" PRId64 " at %" PRId64,
                scanning->image->site->host->number, id, last->end);
    struct sim_stored_message *stored =
        lgn_list_push_new(&scanning->stored->messages, sizeof *stored);
    scanning->last = stored->message = message;
    scanning->image->ids[message->number] = id;
}

/* A recording can begin, end or have a gap in the midst of a message. */
static int take_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct scanning *scanning = context;
    const size_t length = frame->length - LGN_FRAME_HEADER;
    if (frame->flags & LGN_FRAME_BEGIN)
        scanning->length = 0;
    else if (position != scanning->next)
        return 0;
    sim_require(scanning->length + length <= sizeof scanning->bytes, "a message is too long");
    memcpy(scanning->bytes + scanning->length, frame + 1, length);
    scanning->length += length;
    scanning->next = position + lgn_frame_extent(frame->length);
    if (frame->flags & LGN_FRAME_END) {
        take_message(scanning, scanning->next);
        scanning->next = -1;
    }
    return 0;
}

static void read_messages(struct sim_image *image, const struct lgn_store *store,
                          const struct lgn_catalog_entry *entry,
                          struct sim_stored_recording *stored)
{
    static struct scanning scanning;
    scanning.image = image;
    scanning.stored = stored;
    scanning.last = NULL;
    scanning.next = -1;
    const int64_t stop = entry->stop_position;
    for (int64_t at = entry->start_position; at < stop;) {
        const int rc = lgn_store_scan(store, entry, &at, stop, take_frame, &scanning);
        if (rc == 0)
            return;
        sim_require(rc == -EBADMSG, "%s", lgn_errmsg());
        if (stored->damaged_at < 0)
            stored->damaged_at = at;
        at = lgn_store_seek_intact(store, entry, at + LGN_FRAME_HEADER, stop);
        sim_require(at >= 0, "%s", lgn_errmsg());
    }
}

static void read_times(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                       const struct sim_stored_recording *stored)
{
    struct sim_stored_message *timed = NULL;
    LGN_LIST_EACH (timed, &stored->messages) {
        struct lgn_arrival arrival;
        int64_t position = timed->message->end - LGN_FRAME_HEADER;
        if (lgn_store_arrivals(store, entry, entry->stop_position, &position, &arrival, 1) == 1 &&
            arrival.position < timed->message->end && !arrival.is_untimed)
            timed->time_ns = arrival.time_ns;
    }
}

static uint32_t digest_of(struct lgn_span text)
{
    return lgn_crc32c(text.bytes, text.length);
}

static void read_recordings(struct sim_image *image, const struct lgn_store *store, int flags)
{
    const struct lgn_catalog_entry *entry = NULL;
    for (int64_t i = 0; (entry = lgn_store_at(store, i)); i++) {
        struct sim_stored_recording *stored = lgn_list_push_new(&image->recordings, sizeof *stored);
        memcpy(&stored->entry, entry, LGN_ENTRY_FIXED);
        stored->strings_digest = digest_of(entry->original_channel) +
                                 3 * digest_of(entry->stripped_channel) +
                                 5 * digest_of(entry->source_identity);
        stored->damaged_at = stored->not_copied_from = -1;
        read_messages(image, store, entry, stored);
        if (flags & SIM_WITH_TIMES)
            read_times(store, entry, stored);
    }
    image->next_id = lgn_store_next_id(store);
}

static void load(struct sim_image *image, struct fake_disk *disk, int flags)
{
    struct lgn_store *store = NULL;
    const struct lgn_store_config config = {.disk = &disk->disk,
                                            .journal_length = image->site->host->journal_length};
    sim_require(lgn_store_open(&store, &config) == 0 &&
                    lgn_store_load(store, (struct lgn_time){.epoch_ns = lgn_epoch_ns()}) == 0,
                "host %d would not start: %s", image->site->host->number, lgn_errmsg());
    read_recordings(image, store, flags);
    lgn_store_close(store);
}

/* Each file there begins with a frame, and so keeps their alignment. */
/* A fork can come between a message's fragments. Then the first ones stay in the recording. */
static void note_divided(struct sim_image *image, const char *path)
{
    char *rest = NULL;
    const int64_t id = strtoll(strrchr(path, '/') + 1, &rest, 10);
    if (*rest != '-' || !strstr(rest, ".rec@"))
        return;
    const int64_t position = strtoll(rest + 1, NULL, 10) + strtoll(strchr(rest, '@') + 1, NULL, 10);
    for (int64_t number = 0; number < image->count; number++) {
        const struct sim_message *message = sim_message_numbered(number);
        if (message->origin->id == id && message->end > position &&
            message->end - position < message->length)
            image->is_set_aside[number] = true;
    }
}

static void read_set_aside(struct sim_image *image, const struct fake_disk *disk)
{
    for (const struct fake_name *name = disk->names.names;
         name < disk->names.names + disk->names.count; name++) {
        if (!strstr(name->text, LGN_SET_ASIDE_DIRECTORY "/"))
            continue;
        note_divided(image, name->text);
        const struct fake_inode *inode = disk->inodes.items[name->inode];
        for (int64_t at = 0; at + SIM_MESSAGE_MARK <= inode->length; at += LGN_FRAME_HEADER) {
            uint8_t mark[SIM_MESSAGE_MARK];
            fake_inode_read(inode, at, mark, sizeof mark);
            const struct sim_message *message = sim_message_beginning(mark);
            /* A fork can lie between two fragments, and the recording then has the earlier. */
            if (!message && at == LGN_FRAME_HEADER)
                message = sim_message_continuing(mark);
            if (message)
                image->is_set_aside[message->number] = true;
        }
    }
}

static struct fake_disk *copy_disk(const struct sim_site *site, int flags)
{
    struct fake_disk *disk =
        (flags & SIM_AFTER_POWER_CUT ? fake_disk_after_power_cut : fake_disk_after_kill)(
            site->host->disk, lgn_random_next(&sim.random));
    disk->max_files = FAKE_FILES;
    return disk;
}

static struct lgn_membership membership_on(struct fake_disk *disk, const struct sim_site *site)
{
    struct lgn_membership membership;
    sim_require(lgn_membership_load(&membership, &disk->disk) >= 0 || site->is_harmed,
                "host %d would not know its part: %s", site->host->number, lgn_errmsg());
    return membership;
}

struct lgn_membership sim_durable_membership(const struct sim_site *site)
{
    struct fake_disk *disk = copy_disk(site, SIM_AFTER_POWER_CUT);
    const struct lgn_membership membership = membership_on(disk, site);
    fake_disk_free(disk);
    return membership;
}

static void begin(struct sim_image *image, const struct sim_site *site)
{
    const int64_t count = sim_message_count();
    *image = (struct sim_image){.site = site,
                                .ids = malloc((count + 1) * sizeof *image->ids),
                                .is_set_aside = calloc(count + 1, sizeof(bool)),
                                .count = count};
    memset(image->ids, -1, count * sizeof *image->ids);
    sim_hold();
    sim.is_log_muted = true;
}

static void end(void)
{
    sim.is_log_muted = false;
    sim_release();
}

void sim_image_take(struct sim_image *image, const struct sim_site *site, int flags)
{
    begin(image, site);
    struct fake_disk *disk = copy_disk(site, flags);
    image->membership = membership_on(disk, site);
    load(image, disk, flags);
    read_set_aside(image, disk);
    fake_disk_free(disk);
    end();
}

static void take_gap(void *image, const struct lgn_gap *gap)
{
    /* One gap stands for all copies of a session, and what a power cut lost there keeps its cause.
     */
    struct sim_stored_recording *stored = NULL;
    LGN_LIST_EACH (stored, &((struct sim_image *)image)->recordings)
        if ((gap->cause == LGN_GAP_NOT_COPIED || gap->cause == LGN_GAP_POWER_CUT) &&
            gap->stream_id == stored->entry.stream_id &&
            gap->session_id == stored->entry.session_id &&
            gap->from_position == stored->entry.stop_position)
            stored->not_copied_from = gap->from_position;
}

void sim_image_take_bucket(struct sim_image *image, const struct sim_site *site)
{
    begin(image, site);
    struct lgn_store *store = NULL, *view = NULL;
    sim_require(lgn_store_open_read_only(&store, site->tier_url) >= 0, "%s", lgn_errmsg());
    read_recordings(image, store, SIM_WITH_TIMES);
    sim_require(
        lgn_store_open_view(&view, &(struct lgn_view_options){.directory = site->tier_url}) >= 0 &&
            lgn_store_list_gaps(view, false, LGN_GAP_OPTIONS(), take_gap, image) >= 0,
        "%s", lgn_errmsg());
    lgn_store_close(view);
    lgn_store_close(store);
    end();
}

void sim_image_free(struct sim_image *image)
{
    struct sim_stored_recording *stored = NULL;
    LGN_LIST_EACH (stored, &image->recordings)
        lgn_list_free_all(&stored->messages);
    lgn_list_free_all(&image->recordings);
    free(image->ids);
    free(image->is_set_aside);
}

const struct sim_stored_recording *sim_image_find(const struct sim_image *image, int64_t id)
{
    const struct sim_stored_recording *stored = NULL;
    LGN_LIST_EACH (stored, &image->recordings)
        if (stored->entry.id == id)
            break;
    return stored;
}
