/* The driver's directory: taking it over, the files that are always in it, and leaving it.
 *
 * Invariant: the doorbell file is made before cnc.dat and removed after it, and a stock driver
 * empties the directory when it starts. So a cnc.dat beside a doorbell is Longeron's.
 * Thread: whichever opens or closes the driver.
 */
#pragma once

#include "base/clock.h"
#include "driver/config.h"
#include "shm/cnc.h"
#include "shm/doorbell.h"
#include "shm/loss_report.h"

#define LGN_PUBLICATIONS_FOLDER "publications"
#define LGN_IMAGES_FOLDER "images"
#define LGN_LOG_SUFFIX ".logbuffer"

/* Clients that still map a dead driver's files keep their memory. Nobody maps this one. */
#define LGN_RESERVE_FILE "longeron-reserve.dat"

/* Set `config`, and `lock` to -1. */
struct lgn_directory {
    const struct lgn_driver_config *config;
    int lock;
    int64_t first_start_ns; /* As in the doorbell. */
    char path[PATH_MAX];
    struct lgn_file_identity cnc_identity;
    struct lgn_cnc cnc;
    struct lgn_doorbell doorbell;
    struct lgn_mapping loss_file;
    struct lgn_loss_report losses; /* The receiver's. */
};

/* Locks it, and empties it of a dead driver's files, but for the logs that were being recorded. */
int lgn_directory_take(struct lgn_directory *directory, struct lgn_time now);

/* cnc.dat is not yet published afterwards. */
int lgn_directory_create_files(struct lgn_directory *directory, struct lgn_time now);

/* As lgn_driver_check_directory(). */
int lgn_directory_check(const struct lgn_directory *directory);

/* Fine after a failure to take it, which then leaves nothing behind. */
void lgn_directory_leave(struct lgn_directory *directory);
