/* Names the host's settings that lengthen the slowest messages. None of them breaks a promise. */
#pragma once

#include "monitor/diagnosis/findings.h"

/* `root` holds proc and sys, and is empty but in tests. It needs no running driver. */
void lgn_diagnose_latency(struct lgn_diagnosis *diagnosis, const char *root);
