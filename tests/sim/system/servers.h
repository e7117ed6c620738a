/* Each site's server: its settings, which the seed picks, and the supervisor that keeps it up. */
#pragma once

#include "sim/system/world.h"

void sim_site_start(struct sim_site *site, const char *root, int number);
void sim_site_await_ready(struct sim_site *site);

/* Asks the server to stop, and waits until it has. It starts again unless the site is off. */
void sim_site_stop(struct sim_site *site);

/* Starts another server in the same directories, and waits until it has been refused. */
void sim_site_start_second(struct sim_site *site);

void sim_site_switch_on(struct sim_site *site);

/* While it is off. The disk becomes the host's, as a directory of its own. */
void sim_site_replace_disk(struct sim_site *site, struct fake_disk *disk);

/* Checks the archive's files as `longeron verify` does. Returns what it left unrepaired, or -1. */
int64_t sim_site_verify(struct sim_site *site, bool repairs);

/* Adds a setting, before the site's first server has run. */
void sim_site_set(struct sim_site *site, const char *setting);
