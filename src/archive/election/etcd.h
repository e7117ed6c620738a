/* Calls etcd's v3 API through its HTTP gateway, on whichever member answers, logging in as needed.
 *
 * A request may be carried out more than once, and even after its call has failed, so each must be
 * safe to repeat. Thread: one at a time, but for lgn_etcd_interrupt().
 */
#pragma once

#include <jansson.h>

#include "archive/config.h"

struct lgn_etcd;

/* Checks the settings and their files, and calls nobody. */
int lgn_etcd_open(struct lgn_etcd **etcd, const struct lgn_archive_config *config);

const char *lgn_etcd_prefix(const struct lgn_etcd *etcd);

/* How long each member has for a request. */
void lgn_etcd_set_timeout(struct lgn_etcd *etcd, int64_t timeout_ns);

/* From now on, no call goes on past this monotonic time. */
void lgn_etcd_set_deadline(struct lgn_etcd *etcd, int64_t deadline_ns);

/* `method` is such as "kv/txn". It takes `request` over. Returns -ENOENT if the request's lease has
 * ended, -EACCES if it is not let in, -EPROTO if TLS or the URL is at fault, or another failure. */
int lgn_etcd_call(struct lgn_etcd *etcd, const char *method, json_t *request, json_t **answer);

/* Makes the call in progress fail with -EINTR, or else the next one. */
void lgn_etcd_interrupt(struct lgn_etcd *etcd);

/* NULL is fine. */
void lgn_etcd_close(struct lgn_etcd *etcd);
