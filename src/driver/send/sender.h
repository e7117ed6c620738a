/* The sender: it steps the network publications, and reads what their receivers send back. */
#pragma once

#include "driver/core/agent_context.h"

int lgn_sender_open(struct lgn_agent_context *sender);
