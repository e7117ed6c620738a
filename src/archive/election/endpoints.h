/* The value of --etcd: the URLs of etcd's members, whose path is the prefix of the keys. */
#pragma once

#include <stdbool.h>

enum { LGN_ETCD_ENDPOINTS_MAX = 9, LGN_ETCD_URL_MAX = 280, LGN_ETCD_PREFIX_MAX = 200 };

struct lgn_etcd_endpoints {
    int count;
    char urls[LGN_ETCD_ENDPOINTS_MAX][LGN_ETCD_URL_MAX]; /* With no path. */
    char prefix[LGN_ETCD_PREFIX_MAX];                    /* It begins, but never ends, with "/". */
    bool has_plain_http;
};

int lgn_etcd_endpoints_parse(struct lgn_etcd_endpoints *endpoints, const char *text);
