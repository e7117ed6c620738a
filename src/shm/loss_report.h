/* loss-report.dat: one entry for each image that has seen a gap.
 *
 * Thread: one thread of the driver writes; any process reads.
 */
#pragma once

#include "base/span.h"

#define LGN_LOSS_REPORT_FILE "loss-report.dat"

struct lgn_loss_report {
    uint8_t *bytes;
    size_t length, used;
};

struct lgn_loss_record;

struct lgn_loss_entry {
    int64_t observations, bytes_lost, first_epoch_ms, last_epoch_ms;
    int32_t session_id, stream_id;
    struct lgn_span channel, source;
};

/* Adds an image's first loss, from the entry's bytes_lost and first_epoch_ms. NULL when full. */
struct lgn_loss_record *lgn_loss_report_add(struct lgn_loss_report *report,
                                            const struct lgn_loss_entry *entry);
void lgn_loss_record_update(struct lgn_loss_record *record, int64_t bytes_lost, int64_t epoch_ms);

/* Reads the entry at `*offset`, which starts at 0, and moves past it. False at the end. */
bool lgn_loss_report_next(const struct lgn_loss_report *report, size_t *offset,
                          struct lgn_loss_entry *entry);
