/* Finds the primary among several addresses, by opening a session with each at once and asking its
 * role.
 *
 * Invariant: the request owns every session until it succeeds, and then closes all but one.
 * Thread: the caller's.
 */
#include <stdlib.h>

#include "archive_client/addresses.h"
#include "archive_client/connect.h"
#include "base/options.h"
#include "base/text.h"

/* Once one server has answered, another has this much more than that one took. A primary cannot
 * know that the other has not taken over, and a dead server gives no sign. */
#define GRACE_NS (500 * LGN_MS)
/* How often a standby is asked whether it has taken over. */
#define ASKING_INTERVAL_NS (50 * LGN_MS)

struct candidate {
    struct lgn_archive *archive;
    struct lgn_request *request;  /* Connecting, or asking. */
    struct lgn_archive_role role; /* Its kind is 0 until it has answered. */
    int64_t ask_at_ns;
    int error;
    char error_text[LGN_ERROR_TEXT_MAX / 2];
};

struct finding {
    struct lgn_request request;
    struct lgn_archive **result;
    uint64_t flags;
    int64_t began_ns, deadline_ns;
    int64_t choose_at_ns; /* INT64_MAX until one has answered. */
    struct lgn_addresses addresses, responses;
    struct candidate candidates[LGN_ADDRESSES_MAX];
};

static void give_up(struct candidate *candidate, int error)
{
    candidate->error = error;
    candidate->role.kind = 0;
    lgn_format(candidate->error_text, sizeof candidate->error_text, "%s", lgn_errmsg());
}

static int ask(struct candidate *candidate, int64_t now_ns)
{
    if (!lgn_archive_knows_pairs(candidate->archive)) {
        candidate->role.kind = LGN_ARCHIVE_PRIMARY;
        return 0;
    }
    candidate->ask_at_ns = now_ns + ASKING_INTERVAL_NS;
    return lgn_archive_role_async(candidate->archive, &candidate->role, &candidate->request);
}

static void advance(struct candidate *candidate, int64_t now_ns)
{
    if (candidate->error < 0)
        return;
    int rc = candidate->request ? lgn_request_poll_in_place(&candidate->request) : 0;
    if (rc == 0 && candidate->role.kind != LGN_ARCHIVE_PRIMARY && now_ns >= candidate->ask_at_ns)
        rc = ask(candidate, now_ns);
    if (rc < 0 && rc != -EINPROGRESS)
        give_up(candidate, rc);
}

static bool is_better(const struct lgn_archive_role *a, const struct lgn_archive_role *b)
{
    if (a->kind != b->kind)
        return a->kind == LGN_ARCHIVE_PRIMARY;
    if (a->epoch != b->epoch)
        return a->epoch > b->epoch;
    return (a->flags & LGN_ROLE_IS_COMPLETE) > (b->flags & LGN_ROLE_IS_COMPLETE);
}

/* A refusal says more than a silence. */
static int fail_all(const struct finding *finding)
{
    if (finding->addresses.count == 1 && finding->candidates[0].error < 0)
        return lgn_fail(finding->candidates[0].error, "%s", finding->candidates[0].error_text);
    char text[LGN_ERROR_TEXT_MAX] = "";
    int code = -ECONNREFUSED;
    for (size_t i = 0; i < finding->addresses.count; i++) {
        const struct candidate *candidate = &finding->candidates[i];
        const char *channel = finding->addresses.channels[i];
        const bool is_silent = candidate->error == -ECONNREFUSED || candidate->error == 0;
        const size_t used = strlen(text);
        lgn_format(text + used, sizeof text - used, "%s%s %s%s", i > 0 ? "; " : "", channel,
                   candidate->role.kind ? "is a standby"
                   : is_silent          ? "does not answer"
                                        : "fails: ",
                   is_silent ? "" : candidate->error_text);
        if (candidate->role.kind)
            code = code == -EACCES ? code : -EROFS;
        else if (candidate->error == -EACCES || (!is_silent && code == -ECONNREFUSED))
            code = candidate->error;
    }
    return lgn_fail(code, "found no primary: %s; %s", text,
                    code == -EROFS ? "start the primary, or run `longeron promote` on the standby"
                                   : "check the addresses, and that the servers run");
}

static int take(struct finding *finding, struct candidate *chosen)
{
    if (finding->flags & LGN_ARCHIVE_REPLICATED_ONLY) {
        const int rc = lgn_archive_check_pairs(chosen->archive);
        if (rc < 0)
            return rc;
        if (!(chosen->role.flags & LGN_ROLE_IS_PAIRED))
            return lgn_fail(-ENOTSUP, "this archive has no standby, so nothing is replicated; "
                                      "start one with `longeron serve --standby-of`, or read "
                                      "all that is recorded");
    }
    lgn_request_cancel(chosen->request);
    *finding->result = chosen->archive;
    chosen->request = NULL;
    chosen->archive = NULL;
    return 0;
}

static int step(struct lgn_request *request)
{
    struct finding *finding = LGN_CONTAINER_OF(request, struct finding, request);
    const int64_t now_ns = lgn_monotonic_ns();
    struct candidate *best = NULL;
    bool is_any_silent = false;
    for (size_t i = 0; i < finding->addresses.count; i++) {
        struct candidate *candidate = &finding->candidates[i];
        advance(candidate, now_ns);
        is_any_silent |= !candidate->role.kind && candidate->error == 0;
        if (candidate->role.kind && (!best || is_better(&candidate->role, &best->role)))
            best = candidate;
    }
    const bool is_over = now_ns >= finding->deadline_ns;
    if (!best) /* Each has a timeout of its own, and says more then. */
        return is_any_silent ? -EINPROGRESS : fail_all(finding);
    finding->choose_at_ns =
        lgn_min(finding->choose_at_ns, now_ns + (now_ns - finding->began_ns) + GRACE_NS);
    const bool is_primary = best->role.kind == LGN_ARCHIVE_PRIMARY;
    const bool will_do =
        is_primary || finding->flags & LGN_ARCHIVE_ALLOW_STANDBY || finding->addresses.count == 1;
    const bool is_certain = !is_any_silent || (is_primary && best->role.flags & LGN_ROLE_HAS_LEASE);
    if (will_do && (is_certain || is_over || now_ns >= finding->choose_at_ns))
        return take(finding, best);
    return is_over ? fail_all(finding) : -EINPROGRESS;
}

static void watch(struct lgn_request *request, struct lgn_sleeper *sleeper)
{
    const struct finding *finding = LGN_CONTAINER_OF(request, struct finding, request);
    for (size_t i = 0; i < finding->addresses.count; i++) {
        struct lgn_request *pending = finding->candidates[i].request;
        if (pending)
            pending->ops->watch(pending, sleeper);
    }
    lgn_sleeper_keep_polling(sleeper);
}

static void destroy(struct lgn_request *request)
{
    struct finding *finding = LGN_CONTAINER_OF(request, struct finding, request);
    for (size_t i = 0; i < LGN_ADDRESSES_MAX; i++) {
        lgn_request_cancel(finding->candidates[i].request);
        lgn_archive_close(finding->candidates[i].archive);
    }
    free(finding);
}

static int read_addresses(struct finding *finding, const struct lgn_archive_options *options)
{
    const char *control = options->control_channel;
    int rc = lgn_addresses_parse(&finding->addresses, control && *control ? control : "aeron:ipc");
    if (rc == 0)
        rc = lgn_addresses_parse(&finding->responses, options->response_channel);
    if (rc == 0 && finding->responses.count > 1 &&
        finding->responses.count != finding->addresses.count)
        return lgn_fail(-EINVAL,
                        "there are %zu response channels for %zu servers; give one for all, or "
                        "one for each",
                        finding->responses.count, finding->addresses.count);
    return rc;
}

static struct lgn_archive_options options_of(const struct finding *finding, size_t index,
                                             struct lgn_archive_options options)
{
    const struct lgn_addresses *responses = &finding->responses;
    options.control_channel = finding->addresses.channels[index];
    options.response_channel =
        responses->count == 0 ? NULL : responses->channels[responses->count == 1 ? 0 : index];
    return options;
}

/* A name that no longer resolves is one more server that is down. */
static int begin(struct finding *finding, const struct lgn_archive_options *options)
{
    bool has_begun = false;
    for (size_t i = 0; i < finding->addresses.count; i++) {
        struct candidate *candidate = &finding->candidates[i];
        const struct lgn_archive_options own = options_of(finding, i, *options);
        candidate->role.size = sizeof candidate->role;
        const int rc = lgn_archive_connect_one(finding->request.client, &own, &candidate->archive,
                                               &candidate->request);
        if (rc < 0)
            give_up(candidate, rc);
        has_begun |= rc >= 0;
    }
    finding->began_ns = lgn_monotonic_ns();
    finding->deadline_ns = lgn_add_saturating(finding->began_ns, options->timeout_ns);
    return has_begun ? 0 : fail_all(finding);
}

int lgn_archive_connect_async(struct lgn_client *client, const struct lgn_archive_options *options,
                              struct lgn_archive **archive, struct lgn_request **request)
{
    static const struct lgn_request_ops ops = {step, watch, destroy};
    struct lgn_archive_options given;
    int rc = lgn_options_copy(&given, sizeof given, options);
    if (rc == 0)
        rc = lgn_options_check_flags(given.flags,
                                     LGN_ARCHIVE_ALLOW_STANDBY | LGN_ARCHIVE_REPLICATED_ONLY);
    if (rc < 0)
        return rc;
    if (given.timeout_ns <= 0)
        given.timeout_ns = 10 * LGN_SECOND;
    struct finding *finding = calloc(1, sizeof *finding);
    if (!finding)
        return lgn_fail_no_memory();
    finding->request = (struct lgn_request){.ops = &ops, .client = client};
    finding->result = archive;
    finding->flags = given.flags;
    finding->choose_at_ns = INT64_MAX;
    rc = read_addresses(finding, &given);
    if (rc == 0 && finding->addresses.count == 1 && !(given.flags & LGN_ARCHIVE_REPLICATED_ONLY)) {
        given = options_of(finding, 0, given);
        rc = lgn_archive_connect_one(client, &given, archive, request);
    } else if (rc == 0 && (rc = begin(finding, &given)) == 0) {
        *request = &finding->request;
        return 0;
    }
    destroy(&finding->request);
    return rc;
}
