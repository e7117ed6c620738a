#include "driver/core/core.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"

enum { DISTINCT_WARNINGS_MAX = 1024 };

void lgn_driver_report(struct lgn_driver *driver, const struct lgn_station *station)
{
    lgn_tally(driver, LGN_SYS_ERRORS, 1);
    if (lgn_error_log_record(&driver->cnc.errors, lgn_errmsg(), lgn_epoch_ms(station->now)))
        lgn_log(LGN_LOG_WARNING, "driver: %s", lgn_errmsg());
}

void lgn_driver_report_warning(struct lgn_driver *driver, const struct lgn_station *station)
{
    lgn_tally(driver, LGN_SYS_ERRORS, 1);
    if (lgn_error_log_record_warning(&driver->cnc.errors, lgn_errmsg(), lgn_epoch_ms(station->now)))
        lgn_log(LGN_LOG_WARNING, "driver: %s", lgn_errmsg());
}

static int64_t fnv1a(const char *text)
{
    uint64_t hash = UINT64_C(0xCBF29CE484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001B3);
    return (int64_t)hash;
}

void lgn_driver_warn_once(struct lgn_driver *driver, const char *format, ...)
{
    char text[LGN_ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    const int64_t key = fnv1a(text);
    if (lgn_map_get(&driver->warned, key) || driver->warned.count >= DISTINCT_WARNINGS_MAX)
        return;
    (void)lgn_map_put(&driver->warned, key, driver); /* Without memory, it is merely repeated. */
    lgn_log(LGN_LOG_WARNING, "driver: %s", text);
}

void lgn_driver_respond(struct lgn_driver *driver, const struct lgn_response *response)
{
    if (driver->closing)
        return;
    _Alignas(int64_t) uint8_t bytes[LGN_DRIVER_MESSAGE_MAX];
    lgn_cnc_faults_check_responses(driver);
    const int length = lgn_response_encode(response, bytes, sizeof bytes);
    if (length < 0 ||
        lgn_broadcast_write(&driver->cnc.responses, response->type, bytes, (size_t)length) < 0) {
        lgn_driver_complain(
            driver, &driver->conductor,
            "a response of type 0x%X is too long; raise aeron.clients.buffer.length",
            (unsigned)response->type);
        return;
    }
    driver->cnc_copy.response_tail = lgn_acquire(&driver->cnc.responses.trailer->tail);
    lgn_doorbell_ring(&driver->doorbell, lgn_named_topic(&driver->doorbell, LGN_TOPIC_RESPONSES));
}

void lgn_driver_announce_rejection(struct lgn_driver *driver, const struct lgn_response *response)
{
    lgn_set_errmsg("a subscriber rejected its image of stream %d, session %d, with error code "
                   "%d and this reason: %.*s",
                   response->stream_id, response->session_id, response->code,
                   LGN_SPAN_ARGS(response->text));
    lgn_driver_report_warning(driver, &driver->conductor);
    lgn_driver_respond(driver, response);
}

void lgn_driver_confirm(struct lgn_driver *driver, const struct lgn_command *command)
{
    lgn_driver_respond(driver, &(struct lgn_response){.type = LGN_ON_OPERATION_SUCCESS,
                                                      .correlation_id = command->correlation_id});
}

static void run_chore(struct lgn_job *job)
{
    struct lgn_chore *chore = LGN_CONTAINER_OF(job, struct lgn_chore, job);
    chore->result = chore->run(chore);
    if (chore->result < 0)
        lgn_format(chore->error, sizeof chore->error, "%s", lgn_errmsg());
}

static void finish_chore(struct lgn_job *job)
{
    struct lgn_chore *chore = LGN_CONTAINER_OF(job, struct lgn_chore, job);
    chore->pending = false;
    chore->driver->open_chores--;
    if (chore->done)
        chore->done(chore);
}

void lgn_chore_start(struct lgn_chore *chore, struct lgn_driver *driver,
                     int (*run)(struct lgn_chore *chore), void (*done)(struct lgn_chore *chore))
{
    chore->job = (struct lgn_job){.run = run_chore, .done = finish_chore};
    chore->driver = driver;
    chore->run = run;
    chore->done = done;
    chore->pending = true;
    driver->open_chores++;
    lgn_worker_submit(driver->worker, &chore->job);
}

int lgn_chore_result(const struct lgn_chore *chore)
{
    if (chore->pending)
        return LGN_NOT_YET;
    return chore->result < 0 ? lgn_fail(chore->result, "%s", chore->error) : 0;
}
