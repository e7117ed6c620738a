#include "shm/error_log.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "shm/atomic.h"

struct record {
    _Atomic int32_t length; /* With this header, without alignment. */
    _Atomic int32_t count;
    _Atomic int64_t last_epoch_ms;
    int64_t first_epoch_ms;
    char text[];
};
static_assert(offsetof(struct record, text) == 24, "error log layout");

void lgn_error_log_init(struct lgn_error_log *log, void *bytes, size_t length)
{
    *log = (struct lgn_error_log){bytes, length & ~(size_t)7, PTHREAD_MUTEX_INITIALIZER};
}

static struct record *record_at(const struct lgn_error_log *log, size_t offset)
{
    return (struct record *)(log->bytes + offset);
}

bool lgn_error_log_next(const struct lgn_error_log *log, size_t *offset,
                        struct lgn_error_entry *entry)
{
    if (*offset + sizeof(struct record) > log->length)
        return false;
    const struct record *record = record_at(log, *offset);
    /* Pairs with the release in append: whoever sees the length sees the text. */
    const int32_t length = atomic_load_explicit(&record->length, memory_order_acquire);
    if (length < (int32_t)sizeof *record || (size_t)length > log->length - *offset)
        return false;

    *entry = (struct lgn_error_entry){.count = atomic_load(&record->count),
                                      .first_epoch_ms = record->first_epoch_ms,
                                      .last_epoch_ms = lgn_acquire(&record->last_epoch_ms),
                                      .text = {record->text, (size_t)length - sizeof *record}};
    *offset += (size_t)lgn_align_up(length, 8);
    return true;
}

static void observe(struct record *record, int64_t epoch_ms)
{
    atomic_fetch_add(&record->count, 1);
    lgn_release(&record->last_epoch_ms, epoch_ms);
}

static void append(struct lgn_error_log *log, size_t offset, struct lgn_span text, int64_t epoch_ms)
{
    const size_t length = sizeof(struct record) + text.length;
    if (length > log->length - offset)
        return;
    struct record *record = record_at(log, offset);
    memcpy(record->text, text.bytes, text.length);
    record->first_epoch_ms = epoch_ms;
    observe(record, epoch_ms);
    atomic_store_explicit(&record->length, (int32_t)length, memory_order_release);
}

bool lgn_error_log_record(struct lgn_error_log *log, const char *text, int64_t epoch_ms)
{
    const struct lgn_span wanted = {text, strlen(text)};
    struct lgn_error_entry entry;
    size_t offset = 0, next = 0;
    bool is_new = true;

    pthread_mutex_lock(&log->writing);
    while (is_new && lgn_error_log_next(log, &next, &entry)) {
        is_new = !lgn_span_equals(entry.text, wanted);
        if (is_new)
            offset = next;
    }
    if (is_new)
        append(log, offset, wanted, epoch_ms);
    else
        observe(record_at(log, offset), epoch_ms);
    pthread_mutex_unlock(&log->writing);
    return is_new;
}

static int fail_to_save(const char *path)
{
    return lgn_fail(lgn_errno(), "cannot save earlier errors in %s: %s; check its directory", path,
                    strerror(errno));
}

int lgn_error_log_save(const struct lgn_error_log *log, const char *path)
{
    struct lgn_error_entry entry;
    size_t offset = 0;
    if (!lgn_error_log_next(log, &offset, &entry))
        return 0;
    FILE *file = fopen(path, "wxe");
    if (!file)
        return fail_to_save(path);

    int count = 0;
    do {
        (void)fprintf(file, "%d times from %" PRId64 " to %" PRId64 " (epoch ms):\n%.*s\n\n",
                      entry.count, entry.first_epoch_ms, entry.last_epoch_ms,
                      LGN_SPAN_ARGS(entry.text));
        count++;
    } while (lgn_error_log_next(log, &offset, &entry));
    const bool written = !ferror(file);
    return fclose(file) == 0 && written ? count : fail_to_save(path);
}
