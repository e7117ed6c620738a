/* The archive's conductor: polls what can bring work, and runs the timers. */
#pragma once

#include "archive/archive.h"

struct lgn_agent lgn_archive_conductor_agent(struct lgn_archive_server *server);
