#include "monitor/diagnosis/findings.h"

#include "base/text.h"

void lgn_diagnosis_add(struct lgn_diagnosis *diagnosis, const char *kind, const char *remedy,
                       const char *format, ...)
{
    struct lgn_finding *finding = lgn_list_push_new(&diagnosis->findings, sizeof *finding);
    if (!finding) {
        diagnosis->is_incomplete = true;
        return;
    }
    finding->kind = kind;
    lgn_format(finding->remedy, sizeof finding->remedy, "%s", remedy);
    LGN_FORMAT_ARGUMENTS(finding->problem, format);
}

bool lgn_diagnosis_has(const struct lgn_diagnosis *diagnosis, const char *kind)
{
    const struct lgn_finding *finding;
    LGN_LIST_EACH (finding, &diagnosis->findings)
        if (strcmp(finding->kind, kind) == 0)
            return true;
    return false;
}

int64_t lgn_diagnosis_health(const struct lgn_diagnosis *diagnosis)
{
    int64_t flags = 0;
    const struct lgn_seen_counter *counter;
    LGN_LIST_EACH (counter, &diagnosis->watch->now.counters)
        if (counter->is.type_id == LGN_TYPE_ARCHIVE_HEALTH)
            flags |= counter->is.value ^ LGN_HEALTH_OPEN;
    return flags ^ LGN_HEALTH_OPEN;
}
