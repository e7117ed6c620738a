/* Looks for damage at every start, at a cost that does not grow with the data: it reads the notes,
 * compares the listing with the catalog, and samples the newest files. Verify reads the rest. */
#include "store/check/start.h"

#include <inttypes.h>

#include "base/log.h"
#include "store/format/damage.h"
#include "store/read/scanner.h"

enum { LINES_MAX = 20, FILES_PROBED = 256, ENDS_CHECKED = 32, END_LENGTH = 128 * 1024 };
enum { END_MAX = 1024 * 1024 };

struct check {
    const struct lgn_catalog *catalog;
    struct lgn_disk *disk;
    const struct lgn_segment_list *segments;
    int probes_left;
    int64_t count;
    int64_t told[LINES_MAX]; /* Recordings. */
};

/* A start never waits for the object store. */
static bool is_remote(const struct check *check, const struct lgn_catalog_entry *entry,
                      int64_t from, int64_t to)
{
    LGN_SEGMENTS_EACH (listed, check->segments, entry->id)
        if (listed->form == LGN_FORM_REMOTE &&
            lgn_listed_count(listed, lgn_segment_base(entry, from), to) > 0)
            return true;
    return false;
}

/* Logs lgn_errmsg(). */
static void tell(struct check *check, int64_t id)
{
    if (check->count < LINES_MAX) {
        check->told[check->count] = id;
        lgn_log(LGN_LOG_WARNING, "%s", lgn_errmsg());
    }
    check->count++;
}

/* The note makes it a gap. It names a frame, so that the next start can read from there. */
static void put_on_record(const struct check *check, int64_t id, int64_t position)
{
    if (check->count <= LINES_MAX)
        (void)lgn_damage_note_write(check->disk, &(struct lgn_damage_note){id, position, -1},
                                    false);
}

static void record_first_damage(const struct check *check, const struct lgn_catalog_entry *entry,
                                int64_t base)
{
    if (check->count > LINES_MAX)
        return;
    const int64_t from = lgn_max(base, entry->start_position);
    const int64_t to = lgn_min(base + entry->segment_length, entry->stop_position);
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, check->disk, entry, from);
    if (lgn_scanner_walk(&scanner, to, NULL, NULL) == -EBADMSG)
        put_on_record(check, entry->id, scanner.position);
    lgn_scanner_close(&scanner);
}

static bool was_told(const struct check *check, int64_t id)
{
    for (int64_t i = 0; i < lgn_min(check->count, LINES_MAX); i++)
        if (check->told[i] == id)
            return true;
    return false;
}

/* Reads a recording from a frame's position, and returns the failure, if any. */
static int tell_if_unreadable(struct check *check, struct lgn_scanner *scanner, int64_t from,
                              int64_t to)
{
    lgn_scanner_move(scanner, from);
    const int rc = lgn_scanner_walk(scanner, to, NULL, NULL);
    if (rc < 0)
        tell(check, scanner->entry.id);
    return rc;
}

static bool tell_of_note(struct check *check, const struct lgn_damage_note *note,
                         const struct lgn_catalog_entry *entry)
{
    if (note->end >= 0) {
        lgn_set_errmsg("recording %" PRId64 " has lost what was recorded from position %" PRId64
                       " to %" PRId64 "; once you have taken note, delete %s/%s",
                       note->id, note->position, note->end, check->disk->path,
                       lgn_damage_note_name(note).text);
        tell(check, note->id);
        return true;
    }
    if (is_remote(check, entry, note->position, note->position + LGN_READ_CAPACITY)) {
        lgn_set_errmsg("recording %" PRId64 " was found damaged at position %" PRId64 ", in the "
                       "object store; once longeron verify passes it, delete %s/%s",
                       note->id, note->position, check->disk->path,
                       lgn_damage_note_name(note).text);
        tell(check, note->id);
        return true;
    }
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, check->disk, entry, note->position);
    const bool is_damaged =
        tell_if_unreadable(check, &scanner, note->position,
                           lgn_min(entry->stop_position, note->position + LGN_READ_CAPACITY)) < 0;
    lgn_scanner_close(&scanner);
    return is_damaged;
}

static int on_note(void *context, const struct lgn_damage_note *note)
{
    struct check *check = context;
    const struct lgn_catalog_slot *slot = lgn_catalog_find(check->catalog, note->id);
    if (!slot || !lgn_damage_note_applies(note, &slot->entry) ||
        !tell_of_note(check, note, &slot->entry))
        lgn_disk_remove(check->disk, lgn_damage_note_name(note).text);
    return 0;
}

static void check_files(struct check *check, const struct lgn_catalog_entry *entry,
                        const struct lgn_segment_list *segments)
{
    int64_t base = lgn_segment_base(entry, entry->start_position);
    LGN_SEGMENTS_EACH (listed, segments, entry->id)
        if (lgn_listed_count(listed, base, base + 1) > 0 && !listed->is_leftover)
            base = listed->last + entry->segment_length;
    const int64_t position = lgn_max(base, entry->start_position);
    if (position >= entry->stop_position || was_told(check, entry->id))
        return;
    if (check->count < LINES_MAX)
        lgn_set_errmsg("recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64 ": %s/%s is missing; "
                       "restore it from a copy",
                       entry->id, position, check->disk->path,
                       lgn_segment_label(entry->id, base).text);
    tell(check, entry->id);
    put_on_record(check, entry->id, position);
}

/* Returns 1 if a segment is shorter than its part of the recording, or lacks its first frame. */
static int probe(struct lgn_disk *disk, const struct lgn_catalog_entry *entry, int64_t base)
{
    const int64_t position = lgn_max(base, entry->start_position);
    const struct lgn_frame_place place = lgn_frame_place_of(entry, position);
    struct lgn_frame header = {0};
    struct lgn_segment segment;
    int64_t rc = lgn_segment_open(&segment, disk, entry->id, base, LGN_SEGMENT_READ);
    if (rc >= 0 && (rc = lgn_segment_read(&segment, &header, sizeof header, position - base)) >= 0)
        rc = lgn_segment_length(&segment);
    lgn_segment_close(&segment);
    if (rc < 0)
        return (int)rc;
    const bool has_frame = lgn_frame_fits(&header, &place, 0);
    if (has_frame && rc >= lgn_min(entry->stop_position - base, entry->segment_length))
        return 0;
    lgn_set_errmsg("recording %" PRId64 LGN_DAMAGE_WORDS "%" PRId64 ": %s/%s %s; restore it from a "
                   "copy",
                   entry->id, has_frame ? lgn_max(base + rc, position) : position, disk->path,
                   lgn_segment_label(entry->id, base).text,
                   has_frame ? "is cut short" : "lacks its first frame");
    return 1;
}

static void probe_files(struct check *check, const struct lgn_catalog_entry *entry)
{
    const int64_t first = lgn_segment_base(entry, entry->start_position);
    for (int64_t base = lgn_segment_base(entry, entry->stop_position - 1);
         base >= first && check->probes_left > 0 && !was_told(check, entry->id);
         base -= entry->segment_length, check->probes_left--) {
        if (is_remote(check, entry, base, base + 1))
            return;
        if (probe(check->disk, entry, base) != 0) {
            tell(check, entry->id);
            record_first_damage(check, entry, base);
            return;
        }
    }
}

/* A catalog that was copied after the segments can hold a stop that they never reached. */
static void check_end(struct check *check, const struct lgn_catalog_entry *entry)
{
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, check->disk, entry, entry->start_position);
    /* With no block to begin at, a frame is known to begin only where a term does. */
    const int64_t wanted = lgn_max(entry->stop_position - END_LENGTH, entry->start_position);
    int64_t from = lgn_align_down(wanted, entry->term_length);
    int64_t slot = 0;
    struct lgn_block block;
    int rc = lgn_scanner_open_index(&scanner);
    if (rc >= 0 && (rc = lgn_index_seek(&scanner.index, wanted, &slot)) >= 0 &&
        (rc = lgn_index_get(&scanner.index, slot, &block)) > 0)
        from = block.position;
    from = lgn_max(from, entry->start_position);
    if (rc < 0)
        tell(check, entry->id);
    else if (entry->stop_position - from <= END_MAX &&
             !is_remote(check, entry, from, entry->stop_position) &&
             tell_if_unreadable(check, &scanner, from, entry->stop_position) == -EBADMSG)
        put_on_record(check, entry->id, scanner.position);
    if (rc >= 0 && scanner.index.standing == LGN_INDEX_DAMAGED && !was_told(check, entry->id)) {
        lgn_set_errmsg("%s/%s is damaged; stop the server and run longeron verify --repair",
                       check->disk->path, scanner.index.file.name.text);
        tell(check, entry->id);
    }
    lgn_scanner_close(&scanner);
}

/* Keeps the entries that stopped last, the earliest of them first. */
static void keep_if_recent(const struct lgn_catalog_entry *recent[ENDS_CHECKED],
                           const struct lgn_catalog_entry *entry)
{
    for (int i = 0; i < ENDS_CHECKED; i++) {
        if (recent[i] && recent[i]->stop_timestamp > entry->stop_timestamp)
            return;
        if (i > 0)
            recent[i - 1] = recent[i];
        recent[i] = entry;
    }
}

void lgn_check_at_start(struct lgn_disk *disk, const struct lgn_catalog *catalog,
                        struct lgn_segment_list *segments)
{
    struct check check = {
        .catalog = catalog, .disk = disk, .segments = segments, .probes_left = FILES_PROBED};
    if (lgn_segment_list_make(segments, check.disk) < 0 ||
        lgn_damage_notes_visit(check.disk, on_note, &check) < 0) {
        lgn_log(LGN_LOG_WARNING, "cannot look for damage: %s", lgn_errmsg());
        return;
    }
    const struct lgn_catalog_entry *recent[ENDS_CHECKED] = {0};
    const struct lgn_catalog_slot *slot = NULL;
    LGN_LIST_EACH_REVERSE (slot, &catalog->slots) {
        const struct lgn_catalog_entry *entry = &slot->entry;
        check_files(&check, entry, segments);
        if (entry->stop_position <= entry->start_position)
            continue;
        probe_files(&check, entry);
        keep_if_recent(recent, entry);
    }
    for (int i = 0; i < ENDS_CHECKED; i++)
        if (recent[i] && !was_told(&check, recent[i]->id))
            check_end(&check, recent[i]);
    if (check.count > LINES_MAX)
        lgn_log(LGN_LOG_WARNING, "there is damage in %" PRId64 " more places; run longeron verify",
                check.count - LINES_MAX);
}
