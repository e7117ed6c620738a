#include "store/segments/local.h"

static _Thread_local bool stays_local, has_met_remote;

void lgn_segments_stay_local(void)
{
    stays_local = true;
    has_met_remote = false;
}

bool lgn_segments_end_local(void)
{
    stays_local = false;
    return has_met_remote;
}

bool lgn_segments_may_go_remote(void)
{
    has_met_remote |= stays_local;
    return !stays_local;
}
