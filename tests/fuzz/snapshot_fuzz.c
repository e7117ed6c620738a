/* A reader's snapshot, as a program gives it back. The first byte chooses the reader's flags. */
#include <string.h>

#include "fuzz/fuzz.h"
#include "reader/merge/snapshot.h"

enum { RECORDINGS = 4, START = 1024, STOP = 4096 };

static void check_gap(void *context, const struct lgn_gap *gap)
{
    (void)context;
    fuzz_check(gap->cause == LGN_GAP_PURGED && gap->from_position >= 0);
}

static void list(struct lgn_merge_snapshot *snapshot, const struct lgn_reader_options *options)
{
    struct lgn_recording_info info = {.start_position = START, .stop_position = STOP};
    lgn_merge_snapshot_note_purged(snapshot, &info);
    for (info.recording_id = 1; info.recording_id < RECORDINGS; info.recording_id++) {
        const int rc = lgn_merge_snapshot_admit(snapshot, options, &info, STOP);
        fuzz_check(rc == 0 || rc == 1 || rc == -ERANGE);
        fuzz_check(rc != 0 || !lgn_merge_snapshot_find(snapshot, info.recording_id));
    }
    const int rc = lgn_merge_snapshot_check_unlisted(snapshot, options);
    fuzz_check(rc == 0 || (rc == -ERANGE && !(options->flags & LGN_READER_SKIP_GAPS)));
}

void fuzz_one(struct lgn_span input)
{
    if (input.length == 0)
        return;
    struct lgn_merge_snapshot snapshot;
    const int rc =
        lgn_merge_snapshot_load(&snapshot, (struct lgn_bytes){input.bytes + 1, input.length - 1});
    fuzz_check(rc == 0 || rc == -EINVAL);
    if (rc == 0)
        list(&snapshot,
             LGN_READER_OPTIONS(.flags = (uint8_t)input.bytes[0], .on_missing = check_gap));
    lgn_merge_snapshot_free(&snapshot);
}

void fuzz_seeds(void)
{
    struct lgn_merge_snapshot snapshot = {0};
    struct lgn_merge_place *places = lgn_merge_snapshot_begin(&snapshot, RECORDINGS + 1, 0, 0);
    fuzz_check(places);
    for (int64_t id = 0; id <= RECORDINGS; id++)
        places[id] = (struct lgn_merge_place){.id = id, .from = id * 512, .to = STOP, .end = STOP};
    uint8_t seed[1024] = {LGN_READER_SKIP_GAPS};
    memcpy(seed + 1, snapshot.image, snapshot.length);
    fuzz_seed(seed, 1 + snapshot.length);
    lgn_merge_snapshot_free(&snapshot);
}
