/* The tree of losers against a plain scan for the least head, on orders that no clock would give.
 */
#include "support/test.h"

#include "archive_client/digest.h"
#include "reader/merge/tree.h"

enum { INPUTS_MAX = 40, LENGTH = 60 };

static uint64_t seed = 1;
static struct lgn_part parts[INPUTS_MAX];
static struct lgn_input inputs[INPUTS_MAX];
static struct lgn_recorded_message messages[INPUTS_MAX][LENGTH];
static int64_t orders[INPUTS_MAX][LENGTH];
static int taken[INPUTS_MAX];

static int random_below(int bound)
{
    seed = lgn_digest_step(seed, 1);
    return (int)((seed >> 8) % (uint64_t)bound);
}

/* Many ties, leaps of weeks, a start with no times, and falls where a new replay would begin. */
static void make_input(int i)
{
    const int untimed = random_below(4) ? 0 : random_below(LENGTH);
    const int batch = 1 + random_below(20);
    int64_t order_ns = random_below(20);
    for (int j = 0; j < LENGTH; j++) {
        order_ns += random_below(30) ? random_below(3) : INT64_C(1) << (46 + random_below(8));
        order_ns -= j % batch == 0 ? random_below(5) : 0;
        orders[i][j] = j < untimed ? LGN_NO_TIME : order_ns;
        messages[i][j] = (struct lgn_recorded_message){.recording_id = i, .position = j};
    }
    parts[i].id = i;
    taken[i] = 0;
    inputs[i] = (struct lgn_input){
        .messages = messages[i], .order_ns = orders[i], .part = &parts[i], .capacity = batch};
}

static void refill(struct lgn_loser_tree *tree, struct lgn_input *input)
{
    input->limit = input->count = (int)lgn_min(input->at + input->capacity, LENGTH);
    if (input->at < LENGTH)
        assert_ok(lgn_loser_tree_add(tree, input));
    else
        lgn_loser_tree_remove(tree, input);
}

static int least_head(int count)
{
    int least = -1;
    for (int i = 0; i < count; i++)
        if (taken[i] < LENGTH && (least < 0 || orders[i][taken[i]] < orders[least][taken[least]]))
            least = i;
    return least;
}

static void the_least_head_goes_first_and_a_tie_goes_to_the_lower_id(void **state)
{
    for (int round = 0; round < 300; round++) {
        struct lgn_loser_tree tree = {0};
        const int count = 1 + random_below(INPUTS_MAX);
        for (int i = count - 1; i >= 0; i--) {
            make_input(i);
            refill(&tree, &inputs[i]);
        }
        int64_t highest_ns = INT64_MIN; /* A merge has nothing queued from before it. */
        for (int least; (least = least_head(count)) >= 0;) {
            const int64_t head_ns = orders[least][taken[least]];
            const int64_t before_ns =
                random_below(2) ? INT64_MAX : lgn_max(head_ns + random_below(4), highest_ns + 1);
            struct lgn_batch batch;
            assert_int_equal(lgn_loser_tree_take(&tree, before_ns, &batch) > 0,
                             head_ns < before_ns);
            for (int i = 0; i < batch.count; i++) {
                least = least_head(count);
                assert_int_equal(batch.messages[i].recording_id, least);
                assert_int_equal(batch.order_ns[i], orders[least][taken[least]]);
                highest_ns = lgn_max(highest_ns, batch.order_ns[i]);
                assert_true(batch.order_ns[i] < before_ns);
                assert_int_equal(batch.messages[i].position, taken[least]++);
            }
            if (tree.drained)
                refill(&tree, tree.drained);
        }
        assert_int_equal(tree.inputs.count, 0);
        lgn_loser_tree_free(&tree);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_head_goes_first_and_a_tie_goes_to_the_lower_id),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
