#include "cli/io/cursor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"

#define HEADING "longeron-cursor 1\n"
enum { TEXT_MAX = LGN_SUBSCRIPTION_KEY_MAX + 128, PLACE_END = sizeof HEADING - 1 + 60 };

static const char *compose(const struct lgn_cli_cursor *cursor, char text[TEXT_MAX])
{
    lgn_format(text, TEXT_MAX, HEADING "%019" PRId64 " %019" PRId64 " %019" PRId64 "\n%s\n",
               cursor->place.recording_id, cursor->place.position, cursor->place.start_epoch_ms,
               cursor->owner);
    return text;
}

static int fail_file(const struct lgn_cli_cursor *cursor, const char *verb)
{
    return lgn_fail(lgn_errno(), "cannot %s the cursor %s: %s", verb, cursor->path,
                    strerror(errno));
}

static int load(struct lgn_cli_cursor *cursor)
{
    if (flock(cursor->descriptor, LOCK_EX | LOCK_NB) < 0)
        return lgn_fail(-EBUSY, "another reader is using the cursor %s; give each its own",
                        cursor->path);
    char text[TEXT_MAX] = "", expected[TEXT_MAX];
    const ssize_t length = pread(cursor->descriptor, text, sizeof text - 1, 0);
    if (length <= 0)
        return length < 0 ? fail_file(cursor, "read") : 0;

    char *rest;
    cursor->place.recording_id =
        lgn_max(strtoll(text + strlen(HEADING), &rest, 10), LGN_CURSOR_AT_TIME);
    cursor->place.position = lgn_max(strtoll(rest, &rest, 10), 0);
    cursor->place.start_epoch_ms = lgn_max(strtoll(rest, NULL, 10), 0);
    cursor->has_place = true;
    if (strncmp(text, compose(cursor, expected), PLACE_END) != 0)
        return lgn_fail(-EBADMSG, "%s is not a cursor of this version; name a new file",
                        cursor->path);
    if (strcmp(text, expected) != 0)
        return lgn_fail(-EINVAL,
                        "the cursor %s belongs to another channel or stream; name a new file",
                        cursor->path);
    return 0;
}

int lgn_cli_cursor_open(struct lgn_cli_cursor *cursor, const char *path,
                        const struct lgn_uri *channel, int32_t stream_id)
{
    *cursor = (struct lgn_cli_cursor){.path = path};
    lgn_recording_subscription_key(cursor->owner, channel, stream_id);
    cursor->descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (cursor->descriptor < 0)
        return fail_file(cursor, "open");
    const int rc = load(cursor);
    if (rc < 0)
        lgn_cli_cursor_close(cursor);
    return rc;
}

void lgn_cli_cursor_close(struct lgn_cli_cursor *cursor)
{
    close(cursor->descriptor);
}

int lgn_cli_cursor_save(struct lgn_cli_cursor *cursor, struct lgn_cursor place)
{
    /* If the output is a file, a power cut must not take back what the cursor has passed. */
    if (fdatasync(STDOUT_FILENO) < 0 && errno != EINVAL && errno != EROFS)
        return lgn_fail(-EIO, "cannot sync standard output: %s", strerror(errno));
    cursor->place = place;
    char text[TEXT_MAX];
    const size_t length = strlen(compose(cursor, text));
    errno = ENOSPC; /* What a short write means. */
    if (pwrite(cursor->descriptor, text, length, 0) != (ssize_t)length ||
        fdatasync(cursor->descriptor) < 0)
        return fail_file(cursor, "write");
    cursor->has_place = true;
    return 0;
}
