#include "archive/recording/admission.h"

#include <inttypes.h>

#include "store/directory.h"

static int64_t count_stopping(const struct lgn_recording_subscriptions *subscriptions)
{
    int64_t count = 0;
    const struct lgn_recording_subscription *subscription;
    LGN_LIST_EACH (subscription, &subscriptions->list) {
        const struct lgn_recording_session *recording;
        LGN_LIST_EACH (recording, &subscription->recordings)
            count += lgn_recording_session_is_stopping(recording);
    }
    return count;
}

int lgn_fail_at_recording_limit(const struct lgn_archive_config *config,
                                enum lgn_archive_error *error)
{
    *error = LGN_ARC_ERROR_MAX_RECORDINGS;
    return lgn_fail(-EMFILE,
                    "the archive is at its limit of %" PRId64 " recordings; stop some, or raise "
                    "aeron.archive.max.concurrent.recordings",
                    config->max_recordings);
}

static int check_limit(const struct lgn_recording_subscriptions *subscriptions,
                       enum lgn_archive_error *error)
{
    const struct lgn_archive_config *config = &subscriptions->sessions.archive->config;
    const int64_t excess = subscriptions->sessions.places - config->max_recordings;
    return excess < 0 || excess < count_stopping(subscriptions)
               ? 0
               : lgn_fail_at_recording_limit(config, error);
}

static int check_extension(const struct lgn_archive_catalog *catalog,
                           const struct lgn_recording_subscription_spec *spec,
                           enum lgn_archive_error *error)
{
    const struct lgn_catalog_entry *entry = lgn_require_entry(catalog, spec->extended_id, error);
    if (!entry)
        return -ENOENT;
    if (entry->stream_id != spec->stream_id) {
        *error = LGN_ARC_ERROR_UNKNOWN_RECORDING;
        return lgn_fail(-ENOENT,
                        "there is no recording %" PRId64 " of stream %" PRId32 " to extend",
                        spec->extended_id, spec->stream_id);
    }
    if (lgn_writing_session(catalog, entry->id)) {
        *error = LGN_ARC_ERROR_ACTIVE_RECORDING;
        return lgn_fail(-EBUSY, "recording %" PRId64 " is active; stop it before extending it",
                        entry->id);
    }
    return 0;
}

static int check_space(const struct lgn_archive_catalog *catalog, enum lgn_archive_error *error)
{
    const struct lgn_archive_config *config = &catalog->archive->config;
    const int64_t space = lgn_store_free_space(catalog->store);
    if (space < 0 || space > config->low_space_threshold)
        return (int)lgn_min(space, 0);
    *error = LGN_ARC_ERROR_STORAGE_SPACE;
    return lgn_fail(-ENOSPC,
                    "%s has %" PRId64 " bytes free, and recording needs more than %" PRId64
                    "; free some, or lower aeron.archive.low.storage.space.threshold",
                    config->dir, space, config->low_space_threshold);
}

int lgn_check_room_to_record(const struct lgn_recording_subscriptions *subscriptions,
                             enum lgn_archive_error *error)
{
    const int rc = check_limit(subscriptions, error);
    return rc < 0 ? rc : check_space(subscriptions->sessions.catalog, error);
}

int lgn_start_recording(struct lgn_recording_subscriptions *subscriptions,
                        struct lgn_recording_subscription **subscription,
                        const struct lgn_recording_subscription_spec *spec,
                        enum lgn_archive_error *error)
{
    const struct lgn_archive_catalog *catalog = subscriptions->sessions.catalog;
    int rc = check_limit(subscriptions, error);
    if (rc < 0 || (spec->extends && (rc = check_extension(catalog, spec, error)) < 0) ||
        (rc = check_space(catalog, error)) < 0)
        return rc;
    return lgn_recording_subscription_open(subscriptions, subscription, spec, error);
}
