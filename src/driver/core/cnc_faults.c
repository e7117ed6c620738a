#include "driver/core/cnc_faults.h"

#include "driver/core/core.h"

/* Far more ids than clients can take between two ticks. */
#define ID_LEAP (INT64_C(1) << 30)

static void complain(struct lgn_driver *driver, const char *what)
{
    lgn_driver_complain(driver, &driver->conductor,
                        "a client overwrote %s in " LGN_CNC_FILE
                        ", which the driver has put back; fix that client",
                        what);
}

void lgn_cnc_faults_start(struct lgn_driver *driver)
{
    memcpy(&driver->cnc_copy.header, driver->cnc.header, sizeof driver->cnc_copy.header);
    driver->cnc_copy.header.version = LGN_CNC_VERSION;
    driver->cnc_copy.next_id = lgn_acquire(&driver->cnc.commands.trailer->next_id);
}

void lgn_cnc_faults_check_commands(struct lgn_driver *driver)
{
    if (lgn_ring_restore(&driver->cnc.commands, driver->cnc_copy.command_head))
        complain(driver, "the command ring's head or tail");
}

void lgn_cnc_faults_check_responses(struct lgn_driver *driver)
{
    struct lgn_broadcast_trailer *trailer = driver->cnc.responses.trailer;
    const int64_t tail = driver->cnc_copy.response_tail;
    if (lgn_acquire(&trailer->tail) == tail && lgn_acquire(&trailer->tail_intent) == tail)
        return;
    lgn_release(&trailer->tail_intent, tail);
    lgn_release(&trailer->tail, tail);
    complain(driver, "the tail of the responses");
}

static void check_next_id(struct lgn_driver *driver)
{
    _Atomic int64_t *shared = &driver->cnc.commands.trailer->next_id;
    int64_t *known = &driver->cnc_copy.next_id;
    const int64_t id = lgn_acquire(shared);
    if (id >= *known && id - *known < ID_LEAP) {
        *known = id;
        return;
    }
    *known += ID_LEAP;
    lgn_release(shared, *known);
    complain(driver, "the next id");
}

void lgn_cnc_faults_tick(struct lgn_driver *driver)
{
    const size_t length = offsetof(struct lgn_cnc_header, page_size) + sizeof(int32_t);
    if (memcmp(driver->cnc.mapping.bytes, &driver->cnc_copy.header, length) != 0) {
        memcpy(driver->cnc.mapping.bytes, &driver->cnc_copy.header, length);
        complain(driver, "the header");
    }
    check_next_id(driver);
    lgn_cnc_faults_check_responses(driver);
}
