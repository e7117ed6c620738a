/* The state that the parts of one driver share, and the services that all of them use.
 *
 * Thread: the first group of fields never changes once the driver is open. Each station is its
 * agent's, and everything after them is the conductor's.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "base/random.h"
#include "base/worker.h"
#include "driver/core/cnc_faults.h"
#include "driver/core/station.h"
#include "shm/counter_allocator.h"
#include "shm/counter_types.h"
#include "shm/loss_report.h"
#include "wire/driver_message.h"

/* A failure's errno picks the code that the client gets. -EINVAL is an invalid channel, -ESRCH an
 * unknown registration, -ENOSPC a want of storage, -EAGAIN a passing condition, and anything else,
 * such as this, is generic. */
#define LGN_REFUSED (-EPERM)

/* A command's result when it must be tried again after the next errand or chore. */
#define LGN_NOT_YET 1

struct lgn_port_range {
    uint16_t low, high, next; /* All 0 leaves the choice to the system. */
};

/* The settings whose defaults follow the room in the directory. */
struct lgn_space_limits {
    int64_t term_length, ipc_term_length;
};

struct lgn_driver {
    struct lgn_driver_config config;
    char dir[PATH_MAX];
    int dir_lock;
    bool short_of_space;
    int32_t os_default_sndbuf, os_max_sndbuf, os_default_rcvbuf, os_max_rcvbuf;
    struct lgn_file_identity cnc_identity;
    struct lgn_cnc cnc;
    struct lgn_doorbell doorbell;
    struct lgn_mapping loss_file;
    void (*on_terminate)(void *context);
    void *terminate_context;

    struct lgn_station sender, receiver;
    struct lgn_loss_report losses; /* The receiver's. */
    struct lgn_station conductor;
    _Atomic int64_t image_bytes, image_bytes_limit, free_space; /* Any thread's. */

    struct lgn_cnc_copy cnc_copy;
    struct lgn_counter_allocator allocator;
    struct lgn_worker *worker;
    struct lgn_lookups *lookups;
    struct lgn_gossip *gossip; /* NULL unless it is on. */
    struct lgn_random random;
    struct lgn_list clients, subs;
    struct lgn_list pubs, images; /* Of struct lgn_stream. */
    struct lgn_list send_endpoints, receive_endpoints, watched_names;
    struct lgn_list lanes;
    struct lgn_map warned;
    struct lgn_port_range sender_ports, receiver_ports;
    int stock_clients, queued_tasks, open_chores, closing_sockets;
    struct lgn_space_limits limits;
    struct lgn_space_watch *space_watch;
    int32_t next_session_id;
    uint32_t next_receiver_number;
    int64_t tick_ns, ticked_ns, next_tick_ns, next_name_check_ns, next_stand_in_ns;
    int64_t ring_head, ring_stuck_ns;
    bool subs_lack_images, closing;
};

/* Any thread may call these four. */
static inline _Atomic int64_t *lgn_system_value(struct lgn_driver *driver,
                                                enum lgn_system_counter id)
{
    return lgn_counters_value(&driver->cnc.counters, (int32_t)id);
}

static inline void lgn_tally(struct lgn_driver *driver, enum lgn_system_counter id, int64_t amount)
{
    atomic_fetch_add_explicit(lgn_system_value(driver, id), amount, memory_order_relaxed);
}

/* Counts lgn_errmsg() and enters it in the error log. The first of its kind is also logged. */
void lgn_driver_report(struct lgn_driver *driver, const struct lgn_station *station);

#define lgn_driver_complain(driver, station, ...)                                                  \
    (lgn_set_errmsg(__VA_ARGS__), lgn_driver_report(driver, station))

/* The same, for what needs nobody's attention unless it lasts. Tools know it by stock's mark. */
void lgn_driver_report_warning(struct lgn_driver *driver, const struct lgn_station *station);

/* Logs a warning, unless this driver has logged the same one before. */
void lgn_driver_warn_once(struct lgn_driver *driver, const char *format, ...) LGN_PRINTF(2, 3);

void lgn_driver_respond(struct lgn_driver *driver, const struct lgn_response *response);

/* Tells a publication's clients, and the error log, that a subscriber has rejected its image. */
void lgn_driver_announce_rejection(struct lgn_driver *driver, const struct lgn_response *response);

/* Tells the client that its command worked. */
void lgn_driver_confirm(struct lgn_driver *driver, const struct lgn_command *command);

/* Slow work on files, which can fail. Embed it in state that lives until it is no longer `pending`.
 */
struct lgn_chore {
    struct lgn_job job;
    struct lgn_driver *driver;
    int (*run)(struct lgn_chore *chore);   /* On a worker. */
    void (*done)(struct lgn_chore *chore); /* On the conductor; may be NULL. */
    bool pending;
    int result;
    char error[LGN_ERROR_TEXT_MAX];
};

void lgn_chore_start(struct lgn_chore *chore, struct lgn_driver *driver,
                     int (*run)(struct lgn_chore *chore), void (*done)(struct lgn_chore *chore));

/* LGN_NOT_YET, or what `run` returned, with its text. */
int lgn_chore_result(const struct lgn_chore *chore);
