/* A planner for each kind of change. Each is given the slot of `change.id`, if its kind has one. */
#pragma once

#include "store/change/plan.h"

typedef int lgn_planner(struct lgn_planning *planning, struct lgn_change_request *request,
                        struct lgn_catalog_slot *slot);
lgn_planner lgn_plan_extend, lgn_plan_stop, lgn_plan_create, lgn_plan_replace,
    lgn_plan_update_channel, lgn_plan_truncate, lgn_plan_purge, lgn_plan_detach,
    lgn_plan_delete_detached, lgn_plan_attach, lgn_plan_migrate, lgn_plan_adopt, lgn_plan_insert,
    lgn_plan_rewind, lgn_plan_write_earlier, lgn_plan_attach_earlier;
