#include "shm/loss_report.h"

#include <assert.h>

#include "shm/atomic.h"

/* The channel and the source follow, each a 32-bit count and bytes, on a multiple of 4. */
struct lgn_loss_record {
    _Atomic int64_t observations; /* Stored last; 0 ends the list. */
    _Atomic int64_t bytes_lost;
    int64_t first_epoch_ms;
    _Atomic int64_t last_epoch_ms;
    int32_t session_id, stream_id;
};
static_assert(sizeof(struct lgn_loss_record) == 40, "loss report layout");

static size_t text_extent(struct lgn_span text)
{
    return sizeof(int32_t) + (size_t)lgn_align_up((int64_t)text.length, 4);
}

static size_t entry_extent(const struct lgn_loss_entry *entry)
{
    const size_t length =
        sizeof(struct lgn_loss_record) + text_extent(entry->channel) + text_extent(entry->source);
    return (size_t)lgn_align_up((int64_t)length, LGN_CACHE_LINE);
}

static uint8_t *put_text(uint8_t *at, struct lgn_span text)
{
    lgn_put_i32(at, (int32_t)text.length);
    if (text.length > 0)
        memcpy(at + sizeof(int32_t), text.bytes, text.length);
    return at + text_extent(text);
}

struct lgn_loss_record *lgn_loss_report_add(struct lgn_loss_report *report,
                                            const struct lgn_loss_entry *entry)
{
    if (entry_extent(entry) > report->length - report->used)
        return NULL;
    struct lgn_loss_record *record = (struct lgn_loss_record *)(report->bytes + report->used);
    report->used += entry_extent(entry);

    record->first_epoch_ms = entry->first_epoch_ms;
    record->session_id = entry->session_id;
    record->stream_id = entry->stream_id;
    put_text(put_text((uint8_t *)(record + 1), entry->channel), entry->source);
    lgn_loss_record_update(record, entry->bytes_lost, entry->first_epoch_ms);
    return record;
}

void lgn_loss_record_update(struct lgn_loss_record *record, int64_t bytes_lost, int64_t epoch_ms)
{
    lgn_release(&record->last_epoch_ms, epoch_ms);
    lgn_increase(&record->bytes_lost, bytes_lost);
    lgn_increase(&record->observations, 1);
}

static bool get_text(const struct lgn_loss_report *report, size_t *offset, struct lgn_span *text)
{
    const size_t start = *offset + sizeof(int32_t);
    if (start > report->length)
        return false;
    const int32_t count = lgn_get_i32(report->bytes + *offset);
    if (count < 0 || (size_t)count > report->length - start)
        return false;
    *text = (struct lgn_span){(const char *)report->bytes + start, (size_t)count};
    *offset += text_extent(*text);
    return true;
}

bool lgn_loss_report_next(const struct lgn_loss_report *report, size_t *offset,
                          struct lgn_loss_entry *entry)
{
    size_t text_offset = *offset + sizeof(struct lgn_loss_record);
    if (text_offset > report->length)
        return false;
    const struct lgn_loss_record *record = (const void *)(report->bytes + *offset);
    entry->observations = lgn_acquire(&record->observations);
    if (entry->observations <= 0 || !get_text(report, &text_offset, &entry->channel) ||
        !get_text(report, &text_offset, &entry->source))
        return false;

    entry->bytes_lost = lgn_acquire(&record->bytes_lost);
    entry->first_epoch_ms = record->first_epoch_ms;
    entry->last_epoch_ms = lgn_acquire(&record->last_epoch_ms);
    entry->session_id = record->session_id;
    entry->stream_id = record->stream_id;
    *offset += entry_extent(entry);
    return true;
}
