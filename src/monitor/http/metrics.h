/* The latest look at a server, in Prometheus's text format. Names and labels can only be added. */
#pragma once

#include <stdio.h>

#include "monitor/watch.h"

void lgn_metrics_write(const struct lgn_watch *watch, FILE *out);
