/* The driver's directory: taking it over, the files that are always in it, and leaving it.
 *
 * Invariant: the doorbell file is made before cnc.dat and removed after it, and a stock driver
 * empties the directory when it starts. So a cnc.dat beside a doorbell is Longeron's.
 * Thread: whichever opens or closes the driver.
 */
#pragma once

#include "driver/core/core.h"

#define LGN_PUBLICATIONS_FOLDER "publications"
#define LGN_IMAGES_FOLDER "images"
#define LGN_LOG_SUFFIX ".logbuffer"

/* Also chooses the lengths that the settings left open. cnc.dat is not yet published. */
int lgn_directory_take(struct lgn_driver *driver, struct lgn_time now);

/* Fine after a failure to take it, which then leaves nothing behind. */
void lgn_directory_leave(struct lgn_driver *driver);
