/* Puts the archive's refusals into errno values and words. */
#pragma once

#include "wire/archive_message.h"

/* `recording_id` is the request's. */
int lgn_archive_refusal(bool is_longeron, const struct lgn_archive_message *response,
                        int64_t recording_id);
int lgn_archive_fail_unknown_recording(int64_t recording_id);
int lgn_archive_fail_not_durable(bool is_longeron);
int lgn_archive_fail_no_index(void);
int lgn_archive_fail_no_times(int64_t recording_id);
