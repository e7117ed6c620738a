/* The receiver: it reads the subscriptions' sockets, and steps the images and their endpoints. */
#pragma once

#include "driver/core/agent_context.h"

int lgn_receiver_open(struct lgn_agent_context *receiver);
