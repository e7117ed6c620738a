#include "archive/standing/standings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "archive/recording/admission.h"
#include "archive/standing/file.h"
#include "archive/standing/history.h"
#include "base/log.h"
#include "shm/counter_types.h"

enum stage { SETTLED, SUBSCRIBING, SAVING, REMOVING };

struct entry {
    struct lgn_standing standing;
    struct lgn_standings *standings;
    enum stage stage; /* Of the request under way. */
    struct lgn_requester requester;
    struct lgn_job job;
    struct lgn_outcome outcome;
    struct lgn_standing_definition asked; /* As its file has it, while it `is_asked`. */
};
static_assert(offsetof(struct entry, standing) == 0, "listed as its standing recording");

static struct lgn_archive_catalog *catalog_of(const struct lgn_standings *standings)
{
    return standings->subscriptions->sessions.catalog;
}

static struct lgn_disk *disk_of(const struct lgn_standings *standings)
{
    return lgn_store_disk(catalog_of(standings)->store);
}

struct lgn_standing *lgn_standing_find(const struct lgn_standings *standings, const char *key)
{
    struct lgn_standing *standing;
    LGN_LIST_EACH (standing, &standings->list)
        if (strcmp(standing->definition.key, key) == 0)
            break;
    return standing;
}

static struct entry *find(const struct lgn_standings *standings, const char *key)
{
    return (struct entry *)lgn_standing_find(standings, key);
}

/* It has a copy of the definition. NULL, with the message set, if there is no room. */
static struct entry *add(struct lgn_standings *standings,
                         const struct lgn_standing_definition *given)
{
    if (standings->list.count >= LGN_STANDING_MAX) {
        lgn_set_errmsg("the archive is at its limit of %d standing recordings; stop some",
                       LGN_STANDING_MAX);
        return NULL;
    }
    struct lgn_standing_definition definition;
    if (lgn_standing_definition_init(&definition, lgn_span_of(given->channel), given->stream_id,
                                     given->is_remote) < 0)
        return NULL;
    struct entry *entry = lgn_list_push_new(&standings->list, sizeof *entry);
    if (!entry) {
        lgn_standing_definition_free(&definition);
        return NULL;
    }
    lgn_standing_init(&entry->standing, standings->subscriptions, standings->sessions, &definition,
                      &standings->task);
    entry->standing.serial = standings->next_serial++;
    entry->standings = standings;
    return entry;
}

static void discard(struct lgn_standings *standings, struct entry *entry)
{
    lgn_list_remove(&standings->list, entry);
    lgn_standing_close(&entry->standing);
    lgn_standing_definition_free(&entry->asked);
    free(entry);
}

/* ---- Requests ---- */

static void change_file(struct lgn_job *job)
{
    struct entry *entry = LGN_CONTAINER_OF(job, struct entry, job);
    struct lgn_disk *disk = disk_of(entry->standings);
    entry->outcome.error = 0;
    lgn_outcome_note(&entry->outcome, entry->stage == SAVING
                                          ? lgn_standing_file_write(disk, &entry->asked, false)
                                          : lgn_standing_file_remove(disk, &entry->asked, false));
}

static int fail_declared(const struct lgn_standing *standing)
{
    return lgn_fail(-EPERM,
                    "stream %" PRId32 " of %s is declared in the server's settings, by %s; take "
                    "that out, and restart the server",
                    standing->definition.stream_id, standing->definition.channel, standing->name);
}

static int64_t subscription_id_of(const struct lgn_standing *standing)
{
    return standing->is_subscribed ? standing->subscription->params.subscription_id : -1;
}

static int64_t count_shared(const struct lgn_standing *standing)
{
    int64_t count = 0;
    const struct lgn_standing_image *image;
    LGN_LIST_EACH (image, &standing->images)
        count += lgn_attachments_want(&standing->attachments, image);
    return count;
}

/* `rc` is a failure with lgn_errmsg(), or 0. */
static void end_request(struct entry *entry, int rc)
{
    struct lgn_standing *standing = &entry->standing;
    if (rc < 0)
        lgn_reply_error(&entry->requester,
                        rc == -ENOSPC ? LGN_ARC_ERROR_STORAGE_SPACE : LGN_ARC_ERROR_GENERIC);
    else
        lgn_reply_ok(&entry->requester, entry->stage == SAVING ? subscription_id_of(standing)
                                                               : count_shared(standing));
    entry->stage = SETTLED;
    if (!standing->is_asked)
        lgn_standing_definition_free(&entry->asked);
    if (!standing->is_asked && !standing->name)
        lgn_standing_retire(standing);
    else if (lgn_archive_is_leaving(entry->standings->archive))
        lgn_standing_leave(standing, false);
}

static void on_file_changed(struct lgn_job *job)
{
    struct entry *entry = LGN_CONTAINER_OF(job, struct entry, job);
    struct lgn_standing *standing = &entry->standing;
    int rc = lgn_outcome_raise(&entry->outcome);
    entry->standings->file_changes++;
    if (rc == 0) {
        standing->is_asked = entry->stage == SAVING;
        lgn_log(LGN_LOG_INFO, "archive: a request has %s stream %" PRId32 " of %s",
                standing->is_asked ? "made a standing recording of"
                                   : "ended the standing recording of",
                standing->definition.stream_id, standing->definition.channel);
    }
    if (rc == 0 && !standing->is_asked && standing->name)
        rc = fail_declared(standing);
    end_request(entry, rc);
}

static void begin_changing_file(struct entry *entry, enum stage stage)
{
    entry->stage = stage;
    entry->job = (struct lgn_job){.run = change_file, .done = on_file_changed};
    lgn_worker_submit(entry->standings->worker, &entry->job);
}

static int fail_other_side(const struct lgn_standing *standing)
{
    return lgn_fail(
        -EEXIST, "stream %" PRId32 " of %s has a standing recording already, %s; stop that first",
        standing->definition.stream_id, standing->definition.channel,
        standing->definition.is_remote ? "from the network" : "of this driver's publishers");
}

static int ask_again(struct entry *entry, const struct lgn_standing_definition *definition,
                     struct lgn_control_request *request)
{
    if (entry->stage != SETTLED || entry->standing.is_leaving)
        return LGN_REQUEST_LATER;
    if (entry->standing.definition.is_remote == definition->is_remote)
        return 0;
    request->error = LGN_ARC_ERROR_ACTIVE_SUBSCRIPTION;
    return fail_other_side(&entry->standing);
}

int lgn_standings_add(struct lgn_standings *standings, struct lgn_standing_definition *definition,
                      struct lgn_control_request *request)
{
    struct entry *entry = find(standings, definition->key);
    int rc = entry ? ask_again(entry, definition, request)
                   : lgn_check_room_to_record(standings->subscriptions, &request->error);
    if (rc == 0 && !entry && !(entry = add(standings, definition)))
        rc = -EMFILE;
    if (rc != 0 || entry->standing.is_asked) {
        lgn_standing_definition_free(definition);
        return rc != 0 ? rc
                       : lgn_reply_ok(&request->requester, subscription_id_of(&entry->standing));
    }
    entry->asked = *definition;
    entry->requester = request->requester;
    lgn_standing_recall(&entry->standing);
    if (entry->standing.name && !entry->standing.is_subscribed)
        begin_changing_file(entry, SAVING);
    else
        entry->stage = SUBSCRIBING;
    lgn_task_wake(&standings->archive->tasks, &standings->task);
    return 0;
}

int lgn_standings_remove(struct lgn_standings *standings, struct lgn_standing *standing,
                         struct lgn_control_request *request)
{
    struct entry *entry = find(standings, standing->definition.key);
    if (entry->stage != SETTLED || standing->is_leaving)
        return LGN_REQUEST_LATER;
    if (!standing->is_asked)
        return fail_declared(standing);
    entry->requester = request->requester;
    begin_changing_file(entry, REMOVING);
    return 0;
}

/* Until it is, a power cut would leave nothing to show that messages could have been missed. */
static bool is_listening_on_record(const struct lgn_standings *standings)
{
    return lgn_store_has_synced_events(catalog_of(standings)->store);
}

/* A request for what cannot be subscribed to fails, since someone is there to put it right. */
static int step(struct lgn_task *task)
{
    struct lgn_standings *standings = LGN_CONTAINER_OF(task, struct lgn_standings, task);
    if (!is_listening_on_record(standings))
        return 0;
    lgn_task_rest(&standings->archive->tasks, task);
    struct entry *entry;
    LGN_LIST_EACH_REVERSE (entry, &standings->list) {
        if (entry->stage == SUBSCRIBING && entry->standing.is_subscribed)
            begin_changing_file(entry, SAVING);
        else if (entry->stage == SUBSCRIBING && entry->standing.has_tried)
            end_request(entry, lgn_outcome_raise(&entry->standing.refusal));
        if (entry->stage == SETTLED && lgn_standing_has_left(&entry->standing))
            discard(standings, entry);
    }
    return 1;
}

/* ---- Opening ---- */

static int declare(struct lgn_standings *standings, const struct lgn_declared_recording *declared)
{
    struct lgn_standing_definition definition;
    int rc = lgn_standing_definition_parse(&definition, lgn_span_of(declared->text));
    if (rc < 0)
        return lgn_fail(rc, "%s: %s", declared->name, lgn_errmsg());
    struct entry *entry = find(standings, definition.key);
    if (entry && entry->standing.definition.is_remote != definition.is_remote)
        rc = lgn_fail(-EINVAL, "%s and %s name one stream, but only one as remote; take one out",
                      entry->standing.name, declared->name);
    else if (!entry && (entry = add(standings, &definition)))
        entry->standing.name = declared->name;
    lgn_standing_definition_free(&definition);
    return entry ? rc : -EMFILE;
}

/* The settings have the say where the two differ. */
static int restore_asked(struct lgn_standings *standings,
                         struct lgn_standing_definition *definition)
{
    struct entry *entry = find(standings, definition->key);
    if (!entry && !(entry = add(standings, definition)))
        return -EMFILE;
    if (strcmp(entry->standing.definition.stripped_channel, definition->stripped_channel) != 0)
        lgn_standing_note_removal(catalog_of(standings), definition);
    if (entry->standing.is_asked)
        return lgn_standing_file_remove(disk_of(standings), definition, false);
    entry->standing.is_asked = true;
    entry->asked = *definition;
    *definition = (struct lgn_standing_definition){0};
    return 0;
}

/* Returns whether the settings still declare it, in just those words. */
static bool review_declared(struct lgn_standings *standings,
                            const struct lgn_standing_definition *definition)
{
    const struct lgn_standing *standing = lgn_standing_find(standings, definition->key);
    if (standing && standing->name && standing->definition.is_remote == definition->is_remote &&
        strcmp(standing->definition.channel, definition->channel) == 0)
        return true;
    lgn_standing_note_removal(catalog_of(standings), definition);
    (void)lgn_standing_file_remove(disk_of(standings), definition, true); /* Else the next start. */
    return false;
}

static int read_file(struct lgn_standings *standings, const char *name, struct lgn_list *filed)
{
    struct lgn_standing_definition definition;
    bool is_declared = false;
    int rc = lgn_standing_file_read(disk_of(standings), name, &definition, &is_declared);
    if (rc == -EBADMSG) {
        lgn_log(LGN_LOG_ERROR, "archive: %s", lgn_errmsg());
        standings->has_damaged_file = true;
        return 0;
    }
    if (rc < 0)
        return rc;
    if (!is_declared)
        rc = restore_asked(standings, &definition);
    else if (review_declared(standings, &definition))
        rc = lgn_list_push(filed, lgn_standing_find(standings, definition.key));
    lgn_standing_definition_free(&definition);
    return rc;
}

static bool is_standing(void *context, int32_t stream_id, const char *stripped_channel)
{
    const struct lgn_standings *standings = context;
    const struct lgn_standing *standing;
    LGN_LIST_EACH (standing, &standings->list)
        if (standing->definition.stream_id == stream_id &&
            strcmp(standing->definition.stripped_channel, stripped_channel) == 0)
            return true;
    return standings->has_damaged_file;
}

int lgn_standings_check(const struct lgn_archive_config *config)
{
    for (size_t i = 0; i < config->declared_count; i++) {
        struct lgn_standing_definition definition;
        const int rc =
            lgn_standing_definition_parse(&definition, lgn_span_of(config->declared[i].text));
        if (rc < 0)
            return lgn_fail(rc, "%s: %s", config->declared[i].name, lgn_errmsg());
        lgn_standing_definition_free(&definition);
    }
    return 0;
}

int lgn_standings_open(struct lgn_standings *standings, struct lgn_worker *worker)
{
    const struct lgn_archive_config *config = &standings->archive->config;
    standings->worker = worker;
    standings->task.step = step;
    standings->has_damaged_file = false;
    standings->file_changes++;
    struct lgn_list names = {0}, filed = {0};
    int rc = lgn_standing_files_list(disk_of(standings), &names);
    for (size_t i = 0; rc >= 0 && i < config->declared_count; i++)
        rc = declare(standings, &config->declared[i]);
    for (size_t i = 0; rc >= 0 && i < names.count; i++)
        rc = read_file(standings, names.items[i], &filed);
    for (size_t i = 0; rc >= 0 && i < standings->list.count; i++) {
        struct lgn_standing *standing = standings->list.items[i];
        standing->status.data_epoch_ms =
            lgn_standing_last_arrival(catalog_of(standings)->store, &standing->definition);
        /* It is recorded without its file, so a full disk does not stop the start. */
        if (standing->name && !lgn_list_remove(&filed, standing))
            (void)lgn_standing_file_write(disk_of(standings), &standing->definition, true);
    }
    /* A crash may have come between a file's removal and the record of that. */
    if (rc >= 0)
        lgn_store_end_outages(catalog_of(standings)->store, is_standing, standings,
                              lgn_epoch_ms(standings->archive->now));
    lgn_list_free_all(&names);
    lgn_list_free(&filed);
    return rc;
}

bool lgn_standings_are_in_place(const struct lgn_standings *standings)
{
    const struct lgn_standing *standing;
    LGN_LIST_EACH (standing, &standings->list)
        if (!standing->has_tried || standing->status.adding)
            return false;
    return standings->list.count == 0 || is_listening_on_record(standings);
}

/* ---- Running and closing ---- */

int64_t lgn_standings_look(struct lgn_standings *standings)
{
    struct lgn_standing *standing;
    LGN_LIST_EACH (standing, &standings->list)
        lgn_standing_look(standing);
    return standings->has_damaged_file ? LGN_HEALTH_STANDING_FILE : 0;
}

void lgn_standings_stop(struct lgn_standings *standings)
{
    struct entry *entry;
    LGN_LIST_EACH (entry, &standings->list)
        if (entry->stage == SETTLED)
            lgn_standing_leave(&entry->standing, false);
}

void lgn_standings_close(struct lgn_standings *standings)
{
    struct entry *entry;
    LGN_LIST_EACH_REVERSE (entry, &standings->list)
        discard(standings, entry);
    lgn_list_free(&standings->list);
}
