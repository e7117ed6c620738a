/* The value of --etcd, etcd's answers, and the values of the keys within them. */
#include "fuzz/fuzz.h"

#include <sodium.h>

#include "archive/election/campaign.h"
#include "archive/election/endpoints.h"

static const char answer_form[] = "{s:[{s:{s:[{s:s, s:s}]}}, {s:{s:[{s:s, s:s, s:s}]}}]}";

static json_t *answer_with(const char *archive, const char *primary)
{
    return json_pack(answer_form, "responses", "response_range", "kvs", "mod_revision", "1",
                     "value", archive, "response_range", "kvs", "mod_revision", "2", "lease", "3",
                     "value", primary);
}

static void act_on(json_t *answer)
{
    const struct lgn_candidacy candidacy = {
        .archive_id = 7, .member_id = 10, .address = "a:1", .stands = true, .standby_id = 12};
    struct lgn_campaign campaign = {.lease_id = 3};
    struct lgn_election_keys keys, wanted;
    struct lgn_election_state state;
    if (lgn_election_keys_decode(&keys, answer) == 0) {
        lgn_campaign_on_keys(&campaign, &keys);
        if (lgn_campaign_step(&campaign, &candidacy, &wanted) == LGN_CAMPAIGN_WRITE) {
            fuzz_check(keys.archive.holders[0] == 10 || keys.archive.holders[1] == 10);
            fuzz_check(wanted.archive.epoch >= keys.archive.epoch);
            json_t *request = lgn_election_keys_write("/p", &keys, &wanted);
            fuzz_check(request);
            json_decref(request);
        }
        lgn_campaign_describe(&campaign, &candidacy, "/p", &state);
    }
    json_decref(answer);
}

void fuzz_one(struct lgn_span input)
{
    static char text[4096], encoded[2 * sizeof text];
    static struct lgn_etcd_endpoints endpoints;
    lgn_span_copy(input, text, sizeof text);
    if (lgn_etcd_endpoints_parse(&endpoints, text) == 0)
        fuzz_check(endpoints.count > 0 && endpoints.prefix[0] == '/');

    act_on(json_loads(text, 0, NULL));
    sodium_bin2base64(encoded, sizeof encoded, (const uint8_t *)text, strlen(text),
                      sodium_base64_VARIANT_ORIGINAL);
    act_on(answer_with(encoded, encoded));
}

void fuzz_seeds(void)
{
    static const char *const seeds[] = {
        "https://a:2379,http://[::1]:2379/pair/one/",
        "{\"responses\":[{\"response_range\":{}},{\"response_range\":{\"kvs\":"
        "[{\"mod_revision\":\"2\",\"lease\":\"3\",\"value\":\"e30=\"}]}}]}",
        /* It reads as either key. */
        "{\"version\":1,\"archive\":\"0000000000000007\",\"epoch\":2,\"holders\":"
        "[\"000000000000000a\",\"000000000000000b\"],\"member\":\"000000000000000a\","
        "\"address\":\"a:1\"}",
    };
    for (size_t i = 0; i < LGN_COUNT_OF(seeds); i++)
        fuzz_seed(seeds[i], strlen(seeds[i]));
}
