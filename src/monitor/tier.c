#include "monitor/tier.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/text.h"

static const char *const jobs[LGN_SEEN_TIER_JOBS] = {"compression", "upload", "deletion"};

static const char *text_of(const struct lgn_counter_snapshot *counter)
{
    const char *mark = strstr(counter->label, ": ");
    return mark ? mark + strlen(": ") : "";
}

bool lgn_seen_tier_read(const struct lgn_snapshot *snapshot, const struct lgn_seen_counter *counter,
                        struct lgn_seen_tier *tier)
{
    const struct lgn_counter_snapshot *own = &counter->is;
    if (own->type_id != LGN_TYPE_TIER || !(own->value & LGN_TIER_IS_SHOWN))
        return false;
    *tier = (struct lgn_seen_tier){.url = text_of(own)};
    memcpy(&tier->key, own->key, sizeof tier->key);
    for (int i = 0; i < LGN_SEEN_TIER_JOBS; i++)
        tier->problems[i] = (struct lgn_seen_tier_problem){jobs[i], 0, ""};
    const struct lgn_seen_counter *other;
    LGN_LIST_EACH (other, &snapshot->counters) {
        const int64_t which = (int64_t)other->is.type_id - LGN_TYPE_TIER;
        if (which < 0 || which >= LGN_TIER_COUNTERS || other->is.owner_id != own->owner_id)
            continue;
        tier->values[which] = lgn_max(other->is.value, 0);
        const int64_t job = which - LGN_TIER_COMPRESSION_ERROR;
        if (job >= 0 && other->is.value > 0)
            tier->problems[job] = (struct lgn_seen_tier_problem){
                jobs[job], (int)lgn_min(other->is.value, INT_MAX), text_of(&other->is)};
    }
    return true;
}

bool lgn_seen_tier_find(const struct lgn_snapshot *snapshot, const char *archive_dir,
                        struct lgn_seen_tier *tier)
{
    struct stat directory;
    if (stat(archive_dir, &directory) < 0)
        return false;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &snapshot->counters)
        if (lgn_seen_tier_read(snapshot, counter, tier) && tier->key.device == directory.st_dev &&
            tier->key.inode == directory.st_ino)
            return true;
    return false;
}

bool lgn_seen_tier_is_held_up(const struct lgn_seen_tier *tier)
{
    return tier->values[LGN_TIER_UPLOAD_ERROR] > 0 ||
           tier->values[LGN_TIER_FLAGS] & LGN_TIER_IS_UNANSWERED;
}

const char *lgn_seen_forms_text(const struct lgn_seen_tier *tier, char text[LGN_TIER_TEXT_MAX])
{
    const int64_t *values = tier->values;
    char remote[40] = "";
    if (*tier->url)
        lgn_format(remote, sizeof remote, ", %" PRId64 " remote", values[LGN_TIER_REMOTE]);
    lgn_format(text, LGN_TIER_TEXT_MAX, "%" PRId64 " plain, %" PRId64 " compressed%s",
               values[LGN_TIER_PLAIN], values[LGN_TIER_COMPRESSED], remote);
    return text;
}

const char *lgn_seen_backlog_text(const struct lgn_seen_tier *tier, char text[LGN_TIER_TEXT_MAX])
{
    const int64_t count = tier->values[LGN_TIER_BACKLOG];
    const int64_t seconds = tier->values[LGN_TIER_STILL_SECONDS];
    char still[80] = "";
    if (count > 0 && seconds > 0)
        lgn_format(still, sizeof still, ", and none has been sent for %" PRId64 " %s",
                   seconds < 120 ? seconds : seconds / 60, seconds < 120 ? "s" : "min");
    lgn_format(text, LGN_TIER_TEXT_MAX, "%" PRId64 " segment%s for upload%s", count,
               count == 1 ? " waits" : "s wait", still);
    return text;
}
