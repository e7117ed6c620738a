#include "archive_client/replay/range.h"

#include <inttypes.h>

#include "base/error.h"

static int choose_by_position(struct lgn_range_search *search, struct lgn_replay_source *source,
                              const struct lgn_replay_options *options)
{
    const struct lgn_replay_extent *extent = &search->extent;
    const int rc = source->ops->find_extent(source, &search->extent);
    if (rc < 0)
        return rc;
    const int64_t start = options->position ? options->position : extent->start;
    if (start < extent->start || start > extent->recorded || start % LGN_FRAME_HEADER != 0)
        return lgn_fail(-ERANGE,
                        "recording %" PRId64 " has no message at position %" PRId64
                        "; it runs from %" PRId64 " to %" PRId64 ", in multiples of 32",
                        source->recording_id, start, extent->start, extent->recorded);

    const bool is_bounded = options->flags & LGN_REPLAY_BOUNDED;
    const bool grows = extent->is_active && !options->until_epoch_ms &&
                       (is_bounded || options->length > 0 || options->flags & LGN_REPLAY_FOLLOW);
    const int64_t end = options->length ? lgn_add_saturating(start, options->length) : INT64_MAX;
    search->range = (struct lgn_replay_range){start, grows ? end : lgn_min(end, extent->recorded),
                                              .may_end_early = grows || is_bounded};
    return 0;
}

static int narrow(struct lgn_range_search *search, struct lgn_replay_source *source,
                  const struct lgn_replay_options *options, enum lgn_seek_kind kind)
{
    struct lgn_replay_range *range = &search->range;
    const struct lgn_seek seek = {kind, options->since_epoch_ms, options->until_epoch_ms,
                                  options->last, lgn_min(range->end, search->extent.recorded)};
    const int64_t position = source->ops->seek(source, &seek);
    if (position < 0)
        return (int)position;
    if (kind == LGN_SEEK_UNTIL)
        range->end = lgn_min(range->end, position);
    else
        range->start = lgn_max(range->start, position);
    return 0;
}

int lgn_range_search_step(struct lgn_range_search *search, struct lgn_replay_source *source,
                          const struct lgn_replay_options *options)
{
    const struct {
        enum lgn_seek_kind kind;
        bool is_wanted;
    } seeks[] = {
        {LGN_SEEK_UNTIL, options->until_epoch_ms != 0},
        /* Since 0 only shows that there are times to pace by. */
        {LGN_SEEK_SINCE,
         options->since_epoch_ms || (options->speed > 0 && !options->until_epoch_ms)},
        {LGN_SEEK_LAST, options->last != 0},
    };
    for (; search->step <= LGN_COUNT_OF(seeks); search->step++) {
        int rc = 0;
        if (search->step == 0)
            rc = choose_by_position(search, source, options);
        else if (seeks[search->step - 1].is_wanted)
            rc = narrow(search, source, options, seeks[search->step - 1].kind);
        if (rc < 0)
            return rc;
    }
    return 0;
}
