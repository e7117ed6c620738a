/* Channel URIs: parsing, typed values, the archive's stripping, and the addresses within. */
#include "fuzz/fuzz.h"

#include <stdlib.h>

#include "driver/flow/resume_points.h"
#include "driver/net/address.h"
#include "wire/archive_channel.h"
#include "wire/recorder_channel.h"

static void read_values(const struct lgn_uri *uri)
{
    for (size_t i = 0; i < uri->count; i++) {
        const char *key = lgn_uri_key(uri, i);
        struct lgn_host_port name;
        struct lgn_address address;
        int64_t number = 0;
        fuzz_check(lgn_uri_get(uri, key) == lgn_uri_value(uri, i));
        fuzz_check(lgn_uri_get_size(uri, key, 0, INT32_MAX, &number) < 0 || number <= INT32_MAX);
        fuzz_check(lgn_uri_get_duration(uri, key, &number) < 0 || number >= 0);
        fuzz_check(lgn_uri_get_switch(uri, key, false) == lgn_uri_get_switch(uri, key, true));
        struct lgn_resume_points *points = NULL;
        if (lgn_resume_points_parse(&points, lgn_uri_value(uri, i)) == 0)
            fuzz_check(points->count <= LGN_RESUME_POINTS_MAX);
        free(points);
        if (lgn_host_port_parse(&name, lgn_uri_value(uri, i)) == 0 &&
            lgn_address_from_literal(&address, &name))
            fuzz_check(lgn_address_port(&address) == name.port);
    }
}

void fuzz_one(struct lgn_span input)
{
    static struct lgn_uri uri;
    static char once[LGN_URI_MAX + 1], twice[LGN_URI_MAX + 1], key[LGN_SUBSCRIPTION_KEY_MAX];
    if (lgn_uri_parse(&uri, input) < 0)
        return;
    read_values(&uri);
    lgn_recording_subscription_key(key, &uri, INT32_MIN);

    fuzz_check(lgn_uri_format(&uri, once) == 0 && lgn_uri_parse(&uri, lgn_span_of(once)) == 0);
    fuzz_check(lgn_uri_format(&uri, twice) == 0 && strcmp(once, twice) == 0);
    if (lgn_channel_strip(once, input) == 0)
        fuzz_check(lgn_channel_strip(twice, lgn_span_of(once)) == 0 && strcmp(once, twice) == 0);
    if (lgn_uri_set(&uri, "alias", "x") == 0)
        fuzz_check(lgn_uri_has_value(&uri, "alias", "x"));
}

void fuzz_seeds(void)
{
    static const char *const channels[] = {
        "aeron:ipc",
        "aeron:udp?endpoint=localhost:1|longeron-record=true|longeron-resume=5:-9:64,-1:2:0",
        "aeron:ipc?term-length=64k|session-id=-5|init-term-id=1|term-id=2|term-offset=32",
        "aeron-spy:aeron:udp?tags=1,2|session-id=tag:3|alias=a=b",
        "aeron:udp?endpoint=localhost:20121|ssc=true|linger=5ms|so-rcvbuf=2m",
        "aeron:udp?endpoint=[ff02::1%lo]:4|interface=[::1]/64|fc=tagged,g:1001/3,t:2s",
        "aeron:udp?control=127.0.0.1:0|control-mode=response|response-correlation-id=9",
    };
    for (size_t i = 0; i < LGN_COUNT_OF(channels); i++)
        fuzz_seed(channels[i], strlen(channels[i]));
}
