/* Tells a client which runs wrote a recording.
 *
 * Thread: the conductor, but the index is read on a worker.
 */
#pragma once

#include "archive/control/call.h"
#include "base/worker.h"

int lgn_on_list_runs(struct lgn_call *call);

/* Gives a job to the threads that search recordings, and starts them if need be. */
int lgn_submit_search(struct lgn_archive_server *server, struct lgn_job *job);
