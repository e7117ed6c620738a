/* Says in plain words what is wrong with a server, and what to do about it. */
#pragma once

#include "monitor/diagnosis/findings.h"

/* Free the findings whatever the result. */
int lgn_diagnose(struct lgn_diagnosis *diagnosis);
