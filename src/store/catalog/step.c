#include "store/catalog/step.h"

#include <stdlib.h>

struct lgn_step *lgn_step_new(const struct lgn_catalog_entry *entry, enum lgn_entry_state state,
                              enum lgn_checksum checksum, int64_t offset, int32_t size)
{
    struct lgn_step *step = malloc(sizeof *step + (size_t)size);
    if (!step)
        return NULL;
    *step = (struct lgn_step){.record = {.size = size, .offset = offset, .donor_spare_base = -1}};
    lgn_entry_encode(entry, state, checksum, step->image, size);
    lgn_entry_decode(&step->entry, &step->state, step->image, size);
    return step;
}

void lgn_steps_free(struct lgn_list *steps)
{
    struct lgn_step *step = NULL;
    LGN_LIST_EACH (step, steps)
        free(step);
    lgn_list_free(steps);
}
