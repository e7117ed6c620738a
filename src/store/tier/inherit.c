#include "store/tier/inherit.h"

#include "store/tier/survey.h"

struct inheritance {
    const struct lgn_tier_table *theirs;
    struct lgn_survey survey;
    struct lgn_tier_table *table;
};

static int cut_same(struct lgn_extents *rest, const struct lgn_extent *extent,
                    const struct lgn_extents *others)
{
    int rc = 0;
    LGN_EXTENTS_EACH (other, others, extent->id)
        if (rc == 0 && other->series == extent->series)
            rc = lgn_extents_cut(rest, extent->id, other->from, other->to, NULL);
    return rc;
}

int lgn_extent_less(struct lgn_extents *rest, const struct lgn_extent *extent,
                    const struct lgn_tier_table *table)
{
    *rest = (struct lgn_extents){0};
    int rc = lgn_extents_add(rest, extent);
    if (rc == 0)
        rc = cut_same(rest, extent, &table->uploaded);
    return rc < 0 ? rc : cut_same(rest, extent, &table->set_aside);
}

static int add_all(struct lgn_extents *to, const struct lgn_extents *from)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < from->count; i++)
        rc = lgn_extents_add(to, &from->items[i]);
    return rc;
}

/* Moves to the table those of `rest` that the recording needs, and has in no form. */
static int fill_holes(struct inheritance *inheritance, const struct lgn_catalog_entry *entry,
                      struct lgn_extents *rest)
{
    const struct lgn_segment_list *segments = &inheritance->survey.segments;
    const struct lgn_listed_segment *last = lgn_segment_list_last(segments, entry->id);
    const int64_t end = lgn_entry_is_active(entry) ? (last ? last->last : 0) : entry->stop_position;
    struct lgn_extents holes = {0};
    int rc = lgn_extents_copy(&holes, rest);
    if (rc == 0)
        rc = lgn_extents_cut(&holes, entry->id, end, INT64_MAX, NULL);
    LGN_SEGMENTS_EACH (listed, segments, entry->id)
        if (rc == 0)
            rc = lgn_extents_cut(&holes, entry->id, listed->base, listed->last + 1, NULL);
    LGN_EXTENTS_EACH (own, &inheritance->table->uploaded, entry->id)
        if (rc == 0)
            rc = lgn_extents_cut(&holes, entry->id, own->from, own->to, NULL);
    LGN_EXTENTS_EACH (hole, &holes, entry->id)
        if (rc == 0)
            rc = lgn_extents_cut(rest, entry->id, hole->from, hole->to, NULL);
    if (rc == 0)
        rc = add_all(&inheritance->table->uploaded, &holes);
    lgn_extents_free(&holes);
    return rc;
}

static int take(struct inheritance *inheritance, const struct lgn_extent *extent, bool was_live)
{
    const struct lgn_catalog *catalog = &inheritance->survey.catalog;
    const struct lgn_catalog_slot *slot = lgn_catalog_find(catalog, extent->id);
    const struct lgn_catalog_entry *entry = slot ? &slot->entry : NULL;
    if (!entry && was_live && extent->id < catalog->next_id)
        return 0;
    struct lgn_extents rest;
    int rc = lgn_extent_less(&rest, extent, inheritance->table);
    if (rc == 0 && entry && was_live && entry->segment_length == extent->segment_length &&
        (rc = lgn_extents_cut(&rest, entry->id, 0, lgn_segment_base(entry, entry->start_position),
                              NULL)) == 0)
        rc = fill_holes(inheritance, entry, &rest);
    if (rc == 0)
        rc = add_all(&inheritance->table->set_aside, &rest);
    lgn_extents_free(&rest);
    return rc;
}

/* The last owner may have deleted any object that its snapshot lacks, so those are sent again. */
static int doubt_own(struct inheritance *inheritance)
{
    const struct lgn_segment_list *segments = &inheritance->survey.segments;
    struct lgn_extents *own = &inheritance->table->uploaded;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < segments->count; i++) {
        const struct lgn_listed_segment *local = &segments->items[i];
        const struct lgn_extent *extent = local->form == LGN_FORM_REMOTE || local->is_leftover
                                              ? NULL
                                              : lgn_extents_find(own, local->id, local->base);
        if (!extent)
            continue;
        const struct lgn_extent one = lgn_extent_part(extent, local->base, local->base + 1);
        struct lgn_extents lacked;
        if ((rc = lgn_extent_less(&lacked, &one, inheritance->theirs)) == 0 && lacked.count > 0)
            rc = lgn_extents_cut(own, one.id, one.from, one.to, NULL);
        lgn_extents_free(&lacked);
    }
    return rc;
}

/* Likewise for objects from before an extension, which are then no longer to be had. */
static int doubt_extended(struct inheritance *inheritance)
{
    struct lgn_extents *own = &inheritance->table->set_aside;
    int rc = 0;
    for (size_t i = own->count; rc == 0 && i-- > 0;) {
        const struct lgn_extent one = own->items[i];
        struct lgn_extents lacked = {0};
        if (one.extended_at && (rc = lgn_extent_less(&lacked, &one, inheritance->theirs)) == 0 &&
            lacked.count > 0)
            rc = lgn_extents_cut_extended(own, one.id, one.from, one.to, NULL);
        i = (size_t)lgn_min((int64_t)i, (int64_t)own->count);
        lgn_extents_free(&lacked);
    }
    return rc;
}

static int edit(struct lgn_tier_table *table, struct lgn_extents *garbage, void *context)
{
    (void)garbage;
    struct inheritance *inheritance = context;
    const struct lgn_tier_table *theirs = inheritance->theirs;
    inheritance->table = table;
    int rc = doubt_own(inheritance);
    if (rc == 0)
        rc = doubt_extended(inheritance);
    for (size_t i = 0; rc == 0 && i < theirs->uploaded.count; i++)
        rc = take(inheritance, &theirs->uploaded.items[i], true);
    for (size_t i = 0; rc == 0 && i < theirs->set_aside.count; i++)
        rc = take(inheritance, &theirs->set_aside.items[i], false);
    return rc;
}

int lgn_inherit(struct lgn_disk *disk, const struct lgn_tier_table *theirs)
{
    struct inheritance inheritance = {.theirs = theirs, .survey.disk = disk};
    const struct lgn_catalog_slot *slot = NULL;
    int rc = lgn_segment_list_make(&inheritance.survey.segments, disk);
    if (rc >= 0 && (rc = lgn_survey_find(&inheritance.survey, 0, &slot)) >= 0)
        rc = lgn_registry_edit(disk, edit, &inheritance);
    lgn_survey_free(&inheritance.survey);
    return rc;
}
