#include "store/disk/sync_set.h"

#include <stdlib.h>

#include "base/clock.h"

/* A few files sync sooner one by one than a queue can start; too many use up descriptors. */
enum { WORTH_A_QUEUE = 8, MEMBERS_MAX = 256, THREADS = 8 };

struct member {
    struct lgn_disk_op op;
    struct lgn_file file;
    struct lgn_outcome *outcome;
};

void lgn_sync_set_add(struct lgn_sync_set *set, struct lgn_file *file,
                      enum lgn_sync_purpose purpose, struct lgn_outcome *outcome)
{
    struct member *member = set->disabled ? NULL : malloc(sizeof *member);
    if (!member || lgn_list_push(&set->members, member) < 0) {
        free(member);
        if (!set->disabled)
            lgn_outcome_note(outcome, lgn_file_sync(file, purpose));
        lgn_file_close(file);
        return;
    }
    *member = (struct member){
        {.verb = LGN_DISK_SYNC, .handle = file->handle, .purpose = purpose}, *file, outcome};
    file->disk = NULL;
    if (set->members.count == MEMBERS_MAX || set->disk->is_scarce(set->disk, file->handle))
        lgn_sync_set_flush(set);
}

static void count_down(struct lgn_disk_op *op)
{
    --*(size_t *)op->context;
}

static bool sync_together(struct lgn_sync_set *set)
{
    struct lgn_disk_queue *queue = NULL;
    if (set->members.count < WORTH_A_QUEUE || set->disk->open_queue(set->disk, THREADS, &queue) < 0)
        return false;
    size_t pending = set->members.count;
    struct member *member = NULL;
    LGN_LIST_EACH (member, &set->members) {
        member->op.done = count_down;
        member->op.context = &pending;
        queue->submit(queue, &member->op);
    }
    while (pending > 0)
        queue->wait(queue, LGN_SECOND);
    queue->close(queue);
    return true;
}

void lgn_sync_set_flush(struct lgn_sync_set *set)
{
    const bool synced = sync_together(set);
    struct member *member = NULL;
    LGN_LIST_EACH (member, &set->members) {
        const int64_t result =
            synced ? member->op.result : set->disk->execute(set->disk, &member->op);
        if (result < 0)
            lgn_outcome_note(member->outcome,
                             lgn_disk_fail(set->disk, result, "sync", member->file.name.text));
        lgn_file_close(&member->file);
        free(member);
    }
    lgn_list_free(&set->members);
}
