#include "sim/system/pair/ledger.h"

#include <stdlib.h>

#include "archive/copy/intake.h"

enum debt { NOTHING, KEPT /* In a recording, or set aside. */, RECORDED };

struct account {
    const struct sim_message *message;
    enum debt debts[SIM_HOSTS_MAX];
    int64_t owed_ns[SIM_HOSTS_MAX];
    int64_t confirmed_id; /* The recording in which it was called replicated, or -1. */
    bool is_released;
};

static struct lgn_list accounts; /* By message number. Those that nobody owes have no message. */
static const struct sim_site *damaged_site;
static int64_t damaged_ns;

static struct account *account_of(const struct sim_message *message)
{
    while ((int64_t)accounts.count <= message->number)
        ((struct account *)lgn_list_push_new(&accounts, sizeof(struct account)))->confirmed_id = -1;
    struct account *account = accounts.items[message->number];
    account->message = message;
    return account;
}

static void owe(const struct sim_site *site, const struct sim_message *message, enum debt debt)
{
    struct account *account = account_of(message);
    if (account->debts[sim_index_of(site)] >= debt)
        return;
    account->debts[sim_index_of(site)] = debt;
    account->owed_ns[sim_index_of(site)] = sim.now_ns;
}

/* ---- Excuses ---- */

static bool may_have_expired(const struct sim_message *message)
{
    const struct sim_site *a = &sim_world.sites[0], *b = &sim_world.sites[1];
    return (a->retain_bytes && a->recorded_bytes + b->recorded_bytes > a->retain_bytes) ||
           (a->retain_age_ns &&
            sim.now_ns - message->offered_ns > a->retain_age_ns - 10 * LGN_MS) ||
           (a->keeps_room && (a->was_full || b->was_full));
}

static bool may_be_deleted(const struct account *account)
{
    return account->is_released || may_have_expired(account->message);
}

/* Damage on one disk must not cost another the copy that it had. */
static bool may_be_damaged(const struct account *account, const struct sim_site *site)
{
    return account->message->origin->damaged &&
           (site == damaged_site || account->owed_ns[sim_index_of(site)] >= damaged_ns);
}

static enum debt debt_of(const struct account *account, const struct sim_site *site)
{
    const enum debt debt = account->debts[sim_index_of(site)];
    if (debt == NOTHING || may_be_damaged(account, site))
        return NOTHING;
    if (site != sim_third_site())
        return may_be_deleted(account) ? NOTHING : debt;
    /* A backup that prunes also drops what its source never had, along with the rest. */
    const struct sim_recording *origin = account->message->origin;
    if (!sim_pair.backup_prunes)
        return may_be_deleted(account) ? KEPT : debt;
    return may_be_deleted(account) || (debt == KEPT && origin->cuts > 0) ? NOTHING : debt;
}

static bool is_confirmed(const struct account *account)
{
    return account->confirmed_id >= 0 && !may_be_deleted(account) &&
           !account->message->origin->damaged;
}

bool sim_is_owed(const struct sim_site *site, const struct sim_message *message)
{
    return debt_of(account_of(message), site) == RECORDED;
}

void sim_release_range(const struct sim_site *site, const struct sim_recording *recording,
                       int64_t from, int64_t to)
{
    struct sim_image image;
    sim_image_take(&image, site, 0);
    /* Not what only the other server has: this one cannot mean that. */
    for (int64_t number = 0; number < image.count; number++) {
        const struct sim_message *message = sim_message_numbered(number);
        if (message->origin == recording && message->end > from && message->end <= to &&
            (sim_image_has(&image, message) || recording->damaged))
            account_of(message)->is_released = true;
    }
    sim_image_free(&image);
}

void sim_note_new_disk(const struct sim_site *site, const struct sim_site *like)
{
    sim_pair.replaced_ns[sim_index_of(site)] = sim.now_ns;
    struct account *account = NULL;
    LGN_LIST_EACH (account, &accounts) {
        const bool is_there = like && account->message && debt_of(account, like) == RECORDED;
        account->debts[sim_index_of(site)] = is_there ? RECORDED : NOTHING;
        account->owed_ns[sim_index_of(site)] = sim.now_ns;
    }
}

void sim_note_damage(const struct sim_site *site, const struct sim_message *message)
{
    message->origin->damaged = message;
    sim_world.has_damage_in_pair = true;
    damaged_site = site;
    damaged_ns = sim.now_ns;
}

bool sim_is_damage_done(void)
{
    return damaged_site != NULL;
}

/* ---- Checks ---- */

/* Its messages can change recordings. */
static bool may_move(const struct sim_message *message)
{
    const struct sim_stream *stream = message->origin->stream;
    return stream->is_migrated || stream->id == SIM_FEED_STREAM;
}

static void check_account(const struct sim_image *image, const struct account *account,
                          enum debt debt)
{
    const struct sim_message *message = account->message;
    const int host = image->site->host->number;
    sim_require(debt != KEPT || sim_image_has(image, message) ||
                    image->is_set_aside[message->number],
                "host %d has destroyed the message up to %" PRId64 " of recording %" PRId64
                ", which was durable there",
                host, message->end, message->origin->id);
    sim_require(debt != RECORDED || sim_image_has(image, message),
                "host %d lacks the message up to %" PRId64 " of recording %" PRId64
                ", which was confirmed as replicated",
                host, message->end, account->confirmed_id);
    sim_require(debt != RECORDED || may_move(message) ||
                    image->ids[message->number] == account->confirmed_id,
                "host %d has recording %" PRId64 " under the id %" PRId64, host,
                account->confirmed_id, image->ids[message->number]);
}

static void check_image(const struct sim_image *image, bool is_primary)
{
    const struct account *account = NULL;
    LGN_LIST_EACH (account, &accounts)
        if (account->message)
            check_account(image, account,
                          is_primary && is_confirmed(account) ? RECORDED
                                                              : debt_of(account, image->site));
}

void sim_check_disk(const struct sim_site *site, bool is_primary)
{
    struct sim_image image;
    sim_image_take(&image, site, SIM_AFTER_POWER_CUT);
    check_image(&image, is_primary);
    sim_image_free(&image);
}

/* A standby is never sent what it is known to have. */
static void check_news(const struct lgn_parcel *parcel)
{
    for (int32_t at = 0; at < parcel->length;) {
        const struct lgn_frame *frame = lgn_parcel_frames(parcel) + at / LGN_FRAME_HEADER;
        const bool begins = frame->type == LGN_FRAME_DATA && frame->flags & LGN_FRAME_BEGIN;
        const struct sim_message *message = begins ? sim_message_beginning(frame + 1) : NULL;
        sim_require(!message || may_move(message) || message->origin->damaged ||
                        !sim_is_owed(sim_site_here(), message),
                    "the message up to %" PRId64 " of recording %" PRId64 " is copied again",
                    message->end, message->origin->id);
        at += lgn_frame_extent(frame->length);
    }
}

REPLACE(lgn_intake_take);
bool INSTEAD_OF(lgn_intake_take)(struct lgn_intake *intake, const void *bytes, size_t length,
                                 struct lgn_store_io *io, struct lgn_time now)
{
    if (!intake->has_begun_parcel && lgn_parcel_check(bytes, length) == 0)
        check_news(bytes);
    return REAL(lgn_intake_take)(intake, bytes, length, io, now);
}

/* ---- Promises ---- */

/* An answer can outlast the disk that it was about. */
static bool is_about_this_disk(const struct sim_site *site, const struct sim_message *message)
{
    return message->offered_ns > sim_pair.replaced_ns[sim_index_of(site)];
}

void sim_owe_durable(const struct sim_site *site, const struct sim_message *message)
{
    if (is_about_this_disk(site, message))
        owe(site, message, KEPT);
}

static int64_t start_of(const struct sim_message *message)
{
    return message->end - LGN_FRAME_HEADER - lgn_align_up(message->length, LGN_FRAME_HEADER);
}

static void confirm(const struct sim_message *message, int64_t id)
{
    struct account *account = account_of(message), *other = NULL;
    if (account->confirmed_id >= 0)
        return;
    LGN_LIST_EACH (other, &accounts)
        sim_require(other->confirmed_id != id || other->message->end <= start_of(message) ||
                        start_of(other->message) >= message->end || may_be_deleted(other) ||
                        may_be_deleted(account),
                    "two messages are confirmed at position %" PRId64 " of recording %" PRId64,
                    lgn_min(message->end, other->message->end), id);
    account->confirmed_id = id;
}

/* What the confirming server has before it in the recording, and what was published before it. */
static struct lgn_list covered_by(const struct sim_image *image, int64_t id,
                                  const struct sim_message *last)
{
    struct lgn_list covered = {0};
    const bool may_have_joined_late = last->origin->stream->id == SIM_FEED_STREAM;
    for (const struct sim_message *message = last; message;
         message = may_have_joined_late ? NULL : message->previous)
        lgn_list_push(&covered, (void *)message);
    const struct sim_stored_recording *stored = sim_image_find(image, id);
    const struct sim_stored_message *held = NULL;
    if (stored && sim_image_has(image, last) && image->ids[last->number] == id)
        LGN_LIST_EACH (held, &stored->messages)
            if (held->message->end < last->end)
                lgn_list_push(&covered, held->message);
    return covered;
}

void sim_owe_replicated(const struct sim_site *site, int64_t id, const struct sim_message *last)
{
    const int64_t deposed_ns = sim_pair.deposed_ns[sim_index_of(site)];
    sim_require(deposed_ns == 0 || last->offered_ns < deposed_ns,
                "host %d confirms what was published after the other had taken over",
                site->host->number);
    struct sim_image images[2];
    for (int i = 0; i < 2; i++)
        sim_image_take(&images[i], &sim_world.sites[i], SIM_AFTER_POWER_CUT);
    struct lgn_list covered = covered_by(&images[sim_index_of(site)], id, last);
    const struct sim_message *message = NULL;
    LGN_LIST_EACH (message, &covered)
        confirm(message, id);
    for (int i = 0; i < 2; i++) {
        LGN_LIST_EACH (message, &covered)
            if (is_about_this_disk(images[i].site, last))
                owe(images[i].site, message, RECORDED);
        check_image(&images[i], false);
        sim_image_free(&images[i]);
    }
    lgn_list_free(&covered);
}

struct lgn_list sim_confirmed_at(const struct sim_site *site)
{
    struct lgn_list confirmed = {0};
    const struct account *account = NULL;
    LGN_LIST_EACH (account, &accounts)
        if (account->message && debt_of(account, site) == RECORDED)
            lgn_list_push(&confirmed, (void *)account->message);
    return confirmed;
}

void sim_owe_backup(const struct lgn_list *confirmed)
{
    const struct sim_site *site = sim_third_site();
    const struct sim_message *message = NULL;
    LGN_LIST_EACH (message, confirmed)
        if (!may_be_deleted(account_of(message)))
            owe(site, message, RECORDED);
    struct sim_image image;
    sim_image_take(&image, site, 0);
    const struct sim_stored_recording *stored = NULL;
    const struct sim_stored_message *held = NULL;
    LGN_LIST_EACH (stored, &image.recordings)
        LGN_LIST_EACH (held, &stored->messages)
            owe(site, held->message, KEPT);
    sim_image_free(&image);
    sim_check_disk(site, false);
}
