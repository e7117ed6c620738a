/* Which handler serves each request of an open session. */
#pragma once

#include "archive/control/call.h"

/* Never NULL: a template without a handler gets one that refuses it. */
lgn_call_handler *lgn_handler_for(enum lgn_archive_template type);
