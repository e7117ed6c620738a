#include "store/objects/aws_session.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

/* An instance has new credentials at least five minutes before the old expire. */
#define RENEWAL_LEAD_MS INT64_C(240000)
#define RENEWAL_INTERVAL_NS (10 * LGN_SECOND)

int lgn_aws_session_init(struct lgn_aws_session *session, const struct lgn_objects_options *options,
                         struct lgn_http_pool *pool)
{
    memset(session, 0, sizeof *session);
    session->options = *options;
    session->pool = pool;
    pthread_mutex_init(&session->mutex, NULL);
    return lgn_aws_environment_read(&session->environment);
}

static struct lgn_aws_file_state state_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return (struct lgn_aws_file_state){0};
    return (struct lgn_aws_file_state){status.st_ino, status.st_size,
                                       status.st_ctim.tv_sec * LGN_SECOND + status.st_ctim.tv_nsec};
}

/* A file may be caught half written, so what has worked stands until it is refused. */
static int read_profile(struct lgn_aws_session *session, bool was_refused,
                        struct lgn_aws_profile *fresh)
{
    const struct lgn_aws_profile *old = &session->profile;
    int rc = lgn_aws_profile_read(fresh, &session->environment);
    if (rc == 0 && old->endpoint.scheme[0] && !fresh->endpoint.scheme[0])
        rc = lgn_fail(-EACCES,
                      "the endpoint has gone from %.200s; put it back, or start again to use AWS's",
                      session->environment.config_path);
    const bool is_worse = rc < 0 || (old->credentials.key_id[0] && !fresh->credentials.key_id[0]);
    if (is_worse && session->has_profile && !was_refused)
        return 0;
    if (rc == 0)
        session->profile = *fresh;
    session->has_profile = rc == 0;
    return rc;
}

static int take_metadata(struct lgn_aws_session *session, bool was_refused,
                         struct lgn_aws_profile *profile)
{
    lgn_format(profile->origin, sizeof profile->origin, "the metadata address");
    const int64_t now_ms = lgn_epoch_ns() / LGN_MS, now_ns = lgn_monotonic_ns();
    pthread_mutex_lock(&session->mutex);
    profile->credentials = session->metadata.credentials;
    /* Even past their time, which our clock may have wrong. The store is the judge. */
    const bool is_usable = profile->credentials.key_id[0] && !was_refused;
    const bool is_due =
        session->metadata.expires_ms < now_ms + RENEWAL_LEAD_MS && now_ns >= session->renewal_ns;
    if (is_usable && is_due)
        session->renewal_ns = now_ns + RENEWAL_INTERVAL_NS;
    pthread_mutex_unlock(&session->mutex);
    if (is_usable && !is_due)
        return 0;

    struct lgn_aws_metadata fresh;
    const int rc = lgn_aws_metadata_fetch(&fresh, &session->environment, session->pool,
                                          session->options.timeout_ns / 3);
    if (rc < 0)
        return is_usable ? 0 : rc;
    profile->credentials = fresh.credentials;
    pthread_mutex_lock(&session->mutex);
    session->metadata = fresh;
    pthread_mutex_unlock(&session->mutex);
    return 0;
}

int lgn_aws_session_profile(struct lgn_aws_session *session, bool was_refused,
                            struct lgn_aws_profile *profile)
{
    const struct lgn_aws_file_state files[] = {state_of(session->environment.credentials_path),
                                               state_of(session->environment.config_path)};
    pthread_mutex_lock(&session->mutex);
    const bool is_stale =
        was_refused || !session->has_profile || memcmp(files, session->files, sizeof files) != 0 ||
        (!session->profile.credentials.key_id[0] && !session->options.uses_metadata);
    memcpy(session->files, files, sizeof files);
    const int rc = is_stale ? read_profile(session, was_refused, profile) : 0;
    *profile = session->profile;
    pthread_mutex_unlock(&session->mutex);

    if (rc < 0 || profile->credentials.key_id[0])
        return rc;
    if (session->options.uses_metadata)
        return take_metadata(session, was_refused, profile);
    return lgn_fail(
        -EACCES,
        "there are no credentials; set AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY, put them in %.200s, or give a server --tier-metadata-credentials",
        session->environment.credentials_path);
}

void lgn_aws_session_close(struct lgn_aws_session *session)
{
    lgn_aws_environment_free(&session->environment);
    pthread_mutex_destroy(&session->mutex);
}
