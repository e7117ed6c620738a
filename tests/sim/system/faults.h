/* The faults. Each strikes just after some client has begun to do something, and they overlap. */
#pragma once

#include "sim/system/world.h"

struct sim_fault {
    const char *name;
    void (*strike)(struct sim_site *site, int64_t duration_ns);
    int weight;
    bool is_no_excuse; /* Everything must go on working through it. */
};

/* For servers that stand alone. Each such table ends with a fault that has no name. */
extern const struct sim_fault sim_lone_faults[];

/* These strike along with those that suit any scenario. */
void sim_faults_start(const struct sim_fault *more);

/* Around anything else that excuses a failure. */
void sim_trouble_begin(void);
void sim_trouble_end(void);

/* No more begin. Returns once those under way have passed, and the system has had time to mend. */
void sim_faults_stop(void);

void sim_cut_power(struct sim_site *site);
