/* Every client can write to all of cnc.dat. The driver keeps its own copy of the words that all of
 * them depend on, and puts those back, so that one stray store does not outlast its client.
 *
 * Thread: the conductor's.
 */
#pragma once

#include "shm/cnc.h"

struct lgn_driver;

struct lgn_cnc_copy {
    struct lgn_cnc_header header;
    int64_t command_head, response_tail, next_id;
};

/* Just before cnc.dat is published. */
void lgn_cnc_faults_start(struct lgn_driver *driver);

/* Before the driver reads commands, and before it writes a response. */
void lgn_cnc_faults_check_commands(struct lgn_driver *driver);
void lgn_cnc_faults_check_responses(struct lgn_driver *driver);

void lgn_cnc_faults_tick(struct lgn_driver *driver);
