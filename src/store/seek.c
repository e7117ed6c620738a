/* Finds positions by count of messages, and the bounds of a message, through the index. */
#include "store/seek.h"

#include "store/read/scanner.h"
#include "store/scan.h"
#include "wire/archive_message.h"

struct counting {
    int64_t seen, wanted; /* The walk ends at the message with this index. */
    int64_t position;
    bool is_open;   /* The last one seen has yet to end. */
    bool is_padded; /* It never will, since padding stands for a fragment of it. */
};

/* A message that another cuts short is never delivered, so the other takes its number. */
static int count_message(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct counting *counting = context;
    counting->position = position;
    const bool is_padding = frame->type == LGN_FRAME_PAD, was_open = counting->is_open;
    const bool begins = !is_padding && frame->flags & LGN_FRAME_BEGIN;
    counting->is_padded = was_open && !begins && (is_padding || counting->is_padded);
    counting->is_open = counting->is_padded ||
                        (!is_padding && (begins || was_open) && !(frame->flags & LGN_FRAME_END));
    return begins && !was_open && counting->seen++ == counting->wanted;
}

static int count_messages(struct lgn_scanner *scanner, int64_t from, int64_t to,
                          struct counting *counting)
{
    lgn_scanner_move(scanner, from);
    return lgn_scanner_walk(scanner, to, count_message, counting);
}

/* A stretch that ends where the last one began, and that can be walked from its start. */
struct stretch {
    int64_t slot, position;
    int64_t messages;  /* -1 if no block says. */
    int32_t fragments; /* Its flags of LGN_BLOCK_FRAGMENTS, or the worst that they could be. */
};

static int step_back(const struct lgn_index *index, struct stretch *stretch)
{
    const int64_t end = stretch->position;
    struct lgn_block block = {0};
    int rc = 0;
    for (; stretch->slot >= index->state.first; stretch->slot--)
        if ((rc = lgn_index_get(index, stretch->slot, &block)) < 0 ||
            (rc > 0 && block.position < end))
            break;
    const bool has_block = rc > 0 && block.position < end;
    const int64_t block_end = has_block ? lgn_block_end(&block) : 0;
    const int64_t term = lgn_align_down(end - 1, index->entry.term_length);
    stretch->position = lgn_max(block_end >= end ? block.position : lgn_max(block_end, term),
                                index->entry.start_position);
    stretch->messages =
        block_end == end && stretch->position == block.position ? block.messages : -1;
    /* An index of version 1, whose times are in milliseconds, has no such flags. */
    const bool knows_fragments = stretch->messages >= 0 && !(block.flags & LGN_BLOCK_MILLISECONDS);
    stretch->fragments =
        knows_fragments ? block.flags & LGN_BLOCK_FRAGMENTS : LGN_BLOCK_OPEN | LGN_BLOCK_CUTS;
    return rc;
}

/* What can be counted of a stretch. */
struct sound_messages {
    int64_t count;
    int64_t damage_start;           /* Or -1. */
    int64_t tail_start, tail_count; /* Of what follows the last damage. */
    bool is_open, is_padded;        /* Of the last, as in struct counting. */
};

static int count_sound(struct lgn_scanner *scanner, int64_t from, int64_t to,
                       struct sound_messages *sound)
{
    *sound = (struct sound_messages){.damage_start = -1, .tail_start = from};
    for (;;) {
        struct counting counting = {.wanted = -1};
        int rc = count_messages(scanner, sound->tail_start, to, &counting);
        sound->count += sound->tail_count = counting.seen;
        sound->is_open = counting.is_open;
        sound->is_padded = counting.is_padded;
        if (rc != -EBADMSG)
            return rc;
        if (sound->damage_start < 0)
            sound->damage_start = scanner->position;
        if ((rc = lgn_scanner_skip_damage(scanner, to)) < 0)
            return rc;
        sound->tail_start = scanner->position;
    }
}

/* Where the `count`-th last of the stretch's messages begins, or the damage that hides it. */
static int64_t find_in(struct lgn_scanner *scanner, const struct stretch *stretch, int64_t end,
                       int64_t count)
{
    struct counting counting = {.wanted = stretch->messages - count};
    int rc = count_messages(scanner, stretch->position, end, &counting);
    struct sound_messages sound;
    if (rc != -EBADMSG || (rc = count_sound(scanner, stretch->position, end, &sound)) < 0)
        return rc < 0 ? rc : counting.position;
    if (sound.tail_count < count)
        return lgn_max(sound.damage_start, stretch->position);
    counting = (struct counting){.wanted = sound.tail_count - count};
    rc = count_messages(scanner, sound.tail_start, end, &counting);
    return rc < 0 ? rc : counting.position;
}

struct fragments {
    int64_t end; /* Past the last one seen. */
    bool is_whole;
};

static int follow_fragments(void *context, const struct lgn_frame *frame, int64_t position)
{
    struct fragments *fragments = context;
    if (frame->flags & LGN_FRAME_BEGIN || frame->type == LGN_FRAME_PAD)
        return 1;
    fragments->end = position + lgn_frame_extent(frame->length);
    return fragments->is_whole = frame->flags & LGN_FRAME_END;
}

/* Damage just ends the search: the replay will meet it, and say so. */
static int follow_message(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                          int64_t limit, struct fragments *fragments)
{
    int64_t position = fragments->end;
    const int rc = lgn_store_scan(store, entry, &position, limit, follow_fragments, fragments);
    return rc == -EBADMSG ? 0 : rc;
}

/* Returns 1 if the message that is open at `position` does not end by `limit`. */
static int is_cut_short(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                        int64_t position, int64_t limit)
{
    struct fragments rest = {.end = position};
    const int rc = follow_message(store, entry, limit, &rest);
    return rc < 0 ? rc : !rest.is_whole;
}

/* Whether a message that is open at the end of a stretch may be cut short. `later_may` is the
 * answer for the stretch after it. */
static bool may_leave_one_cut(const struct stretch *stretch, const struct stretch *later,
                              bool later_may)
{
    const bool goes_on = (later->fragments & ~LGN_BLOCK_OPEN) == LGN_BLOCK_CONTINUES &&
                         !(later_may && later->messages == 0);
    return stretch->fragments & LGN_BLOCK_CUTS || (stretch->fragments & LGN_BLOCK_OPEN && !goes_on);
}

/* Where the `count`-th last message to begin before `position` does; else the recording's start.
 * Damaged ones count only if the index knows of them. With `only_whole`, neither does one that is
 * cut short, if only by `position`. */
static int64_t messages_back(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                             int64_t position, int64_t count, bool only_whole)
{
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, lgn_store_disk(store), entry, position);
    struct stretch stretch = {.position = position};
    bool may_be_cut = false; /* The message that is open at the end of the stretch. */
    int rc = lgn_scanner_open_index(&scanner);
    if (rc >= 0)
        rc = lgn_index_seek(&scanner.index, position, &stretch.slot);
    while (rc >= 0 && count > 0 && stretch.position > entry->start_position) {
        const struct stretch later = stretch;
        const int64_t end = later.position;
        rc = step_back(&scanner.index, &stretch);
        const bool is_indexed = stretch.messages >= 0;
        const bool cuts = stretch.fragments & LGN_BLOCK_CUTS;
        may_be_cut = only_whole && may_leave_one_cut(&stretch, &later, may_be_cut);
        struct sound_messages sound = {.damage_start = -1};
        if (rc >= 0 && (cuts || may_be_cut))
            rc = count_sound(&scanner, stretch.position, end, &sound);
        /* A damaged stop position can imply more terms than could be tried one by one. */
        if (rc < 0 || (!is_indexed && sound.count == 0 && sound.damage_start == stretch.position))
            break;
        if (!is_indexed || (cuts && sound.damage_start < 0))
            stretch.messages = sound.count;
        if (may_be_cut && sound.is_open &&
            (sound.is_padded || (rc = is_cut_short(store, entry, end, position)) > 0))
            count = lgn_add_saturating(count, 1);
        if (count <= stretch.messages)
            stretch.position = find_in(&scanner, &stretch, end, count);
        count -= stretch.messages;
    }
    lgn_scanner_close(&scanner);
    return rc < 0 ? rc : stretch.position;
}

static int64_t past_last_fragment(const struct lgn_store *store,
                                  const struct lgn_catalog_entry *entry, int64_t position,
                                  int64_t limit)
{
    struct fragments fragments = {.end = position};
    const int rc = follow_message(store, entry, limit, &fragments);
    return rc < 0 ? rc : fragments.end;
}

int64_t lgn_seek_first_fragment(const struct lgn_store *store,
                                const struct lgn_catalog_entry *entry, int64_t position,
                                int64_t limit)
{
    const int64_t past = past_last_fragment(store, entry, position, limit);
    if (past <= position)
        return past;
    const int64_t first = messages_back(store, entry, position, 1, false);
    if (first < 0)
        return first;
    /* Where damage has taken its beginning, that is another message's. */
    int64_t reached = first;
    const int rc = lgn_store_scan(store, entry, &reached, position, NULL, NULL);
    return rc == -EBADMSG ? position : rc < 0 ? rc : first;
}

int64_t lgn_store_seek_last(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                            int64_t limit, int64_t count)
{
    return messages_back(store, entry, limit, count, true);
}

static int stop_at_frame(void *context, const struct lgn_frame *frame, int64_t position)
{
    (void)context, (void)frame, (void)position;
    return 1;
}

int64_t lgn_store_seek_intact(const struct lgn_store *store, const struct lgn_catalog_entry *entry,
                              int64_t position, int64_t limit)
{
    struct lgn_scanner scanner;
    lgn_scanner_init(&scanner, lgn_store_disk(store), entry, position);
    lgn_scanner_move(&scanner, position);
    int rc;
    while ((rc = lgn_scanner_walk(&scanner, limit, stop_at_frame, NULL)) == -EBADMSG &&
           (rc = lgn_scanner_skip_damage(&scanner, limit)) == 0)
        position = scanner.position;
    lgn_scanner_close(&scanner);
    return rc < 0 ? rc : position;
}

int lgn_store_is_trimmed(const struct lgn_store *store, const struct lgn_catalog_entry *entry)
{
    struct lgn_index index;
    int rc = lgn_index_open(&index, lgn_store_disk(store), entry, 0);
    if (rc < 0)
        return rc;
    /* Purging gives up the first blocks, and detaching leaves them before the start. */
    struct lgn_block first = {0};
    rc = lgn_index_get(&index, index.state.first, &first);
    const bool is_trimmed =
        index.state.first > 0 || (rc > 0 && first.position < entry->start_position);
    const bool saw_the_start =
        rc > 0 ? !(first.flags & LGN_BLOCK_UNTIMED) : index.state.count == LGN_INDEX_GROWING;
    lgn_index_close(&index);
    if (rc < 0)
        return rc;
    return is_trimmed ? LGN_TRIMMED : saw_the_start ? LGN_NOT_TRIMMED : LGN_MAYBE_TRIMMED;
}
