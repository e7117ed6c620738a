/* The bare loops of `longeron bench`, for the floor beside each latency row. It prints the
 * percentiles of one as a JSON object.
 *
 *     bench_floor LOOP DIRECTORY SECONDS RATE yield|spin
 */
#include <stdio.h>
#include <stdlib.h>

#include "flow.h"

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        lgn_bench_measure *measure;
        int64_t rest_ns;
    } loops[] = {
        {"paced", lgn_bench_bare_paced, 0},
        {"paced-writing", lgn_bench_bare_paced_writing, 0},
        {"paced-syncing", lgn_bench_bare_paced_syncing, 0},
        {"round-trip", lgn_bench_bare_round_trip, 0},
        {"durable", lgn_bench_bare_sync, 0},
        {"wake", lgn_bench_bare_wake, QUIET_NS},
    };
    for (size_t i = 0; argc == 6 && i < LGN_COUNT_OF(loops); i++) {
        if (strcmp(argv[1], loops[i].name) != 0)
            continue;
        struct lgn_bench bench = {.disk = argv[2],
                                  .duration_ns = strtoll(argv[3], NULL, 10) * LGN_SECOND,
                                  .max_bytes = 4 * LGN_GIB,
                                  .rest_ns = loops[i].rest_ns,
                                  .messages_a_second = strtoll(argv[4], NULL, 10),
                                  .spins = strcmp(argv[5], "spin") == 0};
        double median_us = 0;
        check(loops[i].measure(&bench, &median_us));
        report_percentiles(&bench);
        report_end();
        return 0;
    }
    (void)fprintf(stderr, "usage: %s LOOP DIRECTORY SECONDS RATE yield|spin\n", argv[0]);
    return 2;
}
