#include "fuzz/archive_image.h"

#include "store/io/io.h"
#include "store/scan.h"
#include "store/store_internal.h"
#include "unit/store/stand.h"

static struct stand stand_on(struct fake_disk *fake)
{
    return (struct stand){
        .config = {.disk = &fake->disk, .sync = LGN_SYNC_ALWAYS, .journal_length = 32 * LGN_KIB},
        .stream = {
            .seed = 1, .max_payload = 200, .entry = test_stream_entry(0), .is_sparse = true}};
}

static struct fake_disk *image;

static void kill_once(void *fake)
{
    if (!image)
        image = fake_disk_after_kill(fake, 1);
}

static void make_image(void)
{
    struct fake_disk *fake = fake_disk_new(1);
    struct stand stand = stand_on(fake);
    stand_open(&stand);
    stand_record(&stand, STAND_SEGMENT, 2 * STAND_SEGMENT + 1);
    stand_record(&stand, 0, STAND_SEGMENT);
    assert_ok(stand_change(&stand, (struct lgn_change){.kind = LGN_CHANGE_MIGRATE, .id = 1}));
    struct lgn_writer *writer = stand_begin(&stand, 0);
    stand_record(&stand, 0, STAND_SEGMENT + 1);
    for (int term = 1; term < 4; term++, stand.now.ns += LGN_SECOND)
        stand_write(&stand, writer, term * STAND_TERM + 1);
    while (stand.io->in_flight > 0 || lgn_store_io_poll(stand.io, stand.now) > 0)
        stand_poll(&stand);

    fake->at_io_point = kill_once;
    fake->context = fake;
    assert_ok(stand_change(
        &stand, (struct lgn_change){.kind = LGN_CHANGE_TRUNCATE, .id = 3, .position = STAND_TERM}));
    stand_stop(&stand, writer);
    stand_close(&stand);
    fake_disk_free(fake);
}

struct fake_disk *archive_image(void)
{
    if (!image)
        make_image();
    return fake_disk_after_kill(image, 1);
}

size_t archive_image_read(const char *name, uint8_t **bytes)
{
    struct fake_disk *fake = archive_image();
    int64_t length = lgn_file_read_all(&fake->disk, name, bytes);
    fake_disk_free(fake);
    fuzz_check(length >= 0);
    while (length > 0 && (*bytes)[length - 1] == 0)
        length--;
    return length;
}

void archive_image_write(struct fake_disk *fake, const char *name, int64_t offset,
                         struct lgn_span bytes, bool is_whole)
{
    struct lgn_file file;
    fuzz_check(lgn_file_open(&file, &fake->disk, name, LGN_DISK_WRITABLE) >= 0);
    if (lgn_file_write(&file, bytes.bytes, bytes.length, offset) >= 0 && is_whole)
        lgn_file_resize(&file, offset + bytes.length);
    lgn_file_close(&file);
}

static int ignore_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    return 0;
}

static void read_every_way(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    const int64_t stop = entry->stop_position;
    const int64_t found[] = {entry->start_position, lgn_store_seek_last(store, entry, stop, 5),
                             stand_seek_since(store, entry, stop, entry->start_timestamp),
                             stand_seek_until(store, entry, stop, entry->start_timestamp)};
    for (size_t i = 0; i < LGN_COUNT_OF(found); i++) {
        struct lgn_arrival arrivals[4];
        int64_t position = lgn_max(found[i], 0);
        fuzz_check(found[i] < 0 || (position >= entry->start_position && position <= stop));
        lgn_store_scan(store, entry, &position, stop, ignore_frame, NULL);
        position = lgn_max(found[i], 0);
        lgn_store_arrivals(store, entry, stop, &position, arrivals, LGN_COUNT_OF(arrivals));
    }
}

static void serve(struct fake_disk *fake)
{
    struct stand stand = stand_on(fake);
    if (stand_try_open(&stand) < 0)
        return;
    for (const struct lgn_catalog_entry *entry = NULL;
         (entry = lgn_store_at_or_after(stand.store, entry ? entry->id + 1 : 0));)
        read_every_way(stand.store, entry);
    const struct lgn_change changes[] = {
        {.kind = LGN_CHANGE_TRUNCATE, .position = test_stream_skip(&stand.stream, STAND_TERM, 1)},
        {.kind = LGN_CHANGE_PURGE_SEGMENTS, .id = 2, .position = STAND_SEGMENT},
        {.kind = LGN_CHANGE_ATTACH, .id = 2},
        {.kind = LGN_CHANGE_MIGRATE, .id = 3},
        {.kind = LGN_CHANGE_CREATE, .entry = stand.stream.entry}};
    for (size_t i = 0; i < LGN_COUNT_OF(changes); i++)
        lgn_store_submit(stand.store, &changes[i]);
    stand_close(&stand);
}

void archive_image_exercise(struct fake_disk *fake)
{
    struct fake_disk *copy = fake_disk_after_kill(fake, 2);
    struct lgn_verify_totals totals;
    lgn_store_verify(&(struct lgn_verify_options){.disk = &fake->disk, .id = -1}, &totals);
    serve(fake);
    if (lgn_store_verify(
            &(struct lgn_verify_options){.disk = &copy->disk, .id = -1, .repair = true}, &totals) >=
        0) {
        struct stand stand = stand_on(copy);
        fuzz_check(stand_try_open(&stand) >= 0);
        stand_close(&stand);
    }
    fuzz_check(fake_disk_open_handles(fake) + fake_disk_open_handles(copy) == 0);
    fake_disk_free(fake);
    fake_disk_free(copy);
}

static int check_frame(void *stream, const struct lgn_frame *frame, int64_t position)
{
    fuzz_check(test_stream_matches(stream, position, frame));
    return 0;
}

void archive_image_check_frames(struct fake_disk *fake)
{
    struct stand stand = stand_on(fake);
    struct lgn_store *store = NULL;
    fuzz_check(lgn_store_new(&store, &stand.config, 0) >= 0 && stand_read_catalog(store) >= 0);
    const struct lgn_catalog_entry *entry = lgn_store_find(store, 0);
    int64_t position = 0;
    lgn_store_scan(store, entry, &position, entry->stop_position, check_frame, &stand.stream);
    lgn_store_close(store);
}
