#include "sbe/decoder.h"

#include <stdlib.h>

#include "sbe/fill.h"
#include "sbe/walk.h"

/* Each column reads the same messages again, so they must stay in the nearest cache. */
enum { PASS_MESSAGES = 256 };

static int choose(struct lgn_decoder *decoder, const int *fields, size_t count)
{
    const struct lgn_sbe_field *block = decoder->block.field;
    const size_t total = block->children.count;
    bool *is_chosen = calloc(total + 1, sizeof *is_chosen);
    int rc = is_chosen ? 0 : lgn_fail_no_memory();
    for (size_t i = 0; rc == 0 && i < (fields ? count : total); i++) {
        const size_t index = fields ? (size_t)fields[i] : i;
        if (index >= total || is_chosen[index]) {
            rc = lgn_fail(-EINVAL, "%s has %zu fields; choose each at most once, counting from 0",
                          block->name, total);
        } else {
            is_chosen[index] = true;
            rc = lgn_list_push(&decoder->chosen, &decoder->block.children[index]);
        }
    }
    for (size_t i = block->fixed_count; rc == 0 && i < total; i++)
        if (!is_chosen[i])
            rc = lgn_list_push(&decoder->others, &decoder->block.children[i]);
    free(is_chosen);
    return rc;
}

int lgn_decoder_open(struct lgn_decoder **opened, const struct lgn_schema *schema, int type,
                     const int *fields, size_t field_count)
{
    *opened = NULL;
    const struct lgn_sbe_type *found = lgn_list_at(&schema->types, (size_t)type);
    if (!found)
        return lgn_fail(-EINVAL, "there is no type %d; the schema's %zu count from 0", type,
                        schema->types.count);
    struct lgn_decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder)
        return lgn_fail_no_memory();
    decoder->schema = schema;
    int rc = lgn_sbe_column_init(&decoder->block, found->block);
    if (rc == 0)
        rc = choose(decoder, fields, field_count);
    if (rc < 0)
        lgn_decoder_close(decoder);
    else
        *opened = decoder;
    return rc;
}

void lgn_decoder_close(struct lgn_decoder *decoder)
{
    if (!decoder)
        return;
    lgn_sbe_column_free(&decoder->block);
    lgn_list_free(&decoder->chosen);
    lgn_list_free(&decoder->others);
    free(decoder);
}

/* Returns how many it added. If one does not fit, it adds none. */
static int add_in_one_pass(struct lgn_decoder *decoder, const struct lgn_recorded_message *messages,
                           int count, int64_t *weight)
{
    struct lgn_sbe_column *block = &decoder->block, *column;
    int64_t total = *weight;
    int rc = 0, added = 0;
    for (; rc == 0 && added < count && total < LGN_SBE_WEIGHT_MAX; added++) {
        const int64_t result = lgn_sbe_walk(decoder->schema, block, &messages[added]);
        if (result < 0)
            rc = (int)result;
        total += result;
    }
    for (size_t i = 0; rc == 0 && i < decoder->chosen.count; i++)
        rc = lgn_sbe_fill(decoder->chosen.items[i], (const struct lgn_sbe_row *)block->rows.bytes,
                          (size_t)added);
    if (rc < 0) {
        lgn_sbe_column_truncate(block, block->length);
        return rc;
    }
    LGN_LIST_EACH (column, &decoder->others)
        lgn_sbe_column_truncate(column, 0);
    block->rows.length = 0;
    block->length += (size_t)added;
    *weight = total;
    return added;
}

int lgn_decoder_add(struct lgn_decoder *decoder, const struct lgn_recorded_message *messages,
                    int count)
{
    int64_t weight = 0;
    int added = 0;
    for (int most = PASS_MESSAGES; added < count && weight < LGN_SBE_WEIGHT_MAX;) {
        const int step = (int)lgn_min(most, count - added);
        const int rc = add_in_one_pass(decoder, messages + added, step, &weight);
        if (rc >= 0)
            added += rc;
        else if (step > 1)
            most = 1; /* A column does not know which message a value came from. */
        else
            return added > 0 ? added : lgn_sbe_blame(rc, messages, decoder->block.field->name);
    }
    return added;
}

size_t lgn_decoder_size(const struct lgn_decoder *decoder)
{
    return lgn_sbe_column_size(&decoder->block);
}
