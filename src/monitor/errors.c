#include "monitor/errors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

/* Every version of the mark file keeps its error log from here to its end. */
enum { MARK_HEADER_LENGTH = 8192 };

int lgn_errors_copy(struct lgn_list *errors, const struct lgn_error_log *log, const char *origin)
{
    struct lgn_error_entry entry;
    for (size_t offset = 0; lgn_error_log_next(log, &offset, &entry);) {
        struct lgn_seen_error *error =
            lgn_list_push_new(errors, sizeof *error + entry.text.length + 1);
        if (!error)
            return lgn_fail_no_memory();
        *error =
            (struct lgn_seen_error){origin, entry.count, entry.first_epoch_ms, entry.last_epoch_ms};
        lgn_span_copy(entry.text, error->text, entry.text.length + 1);
    }
    return 0;
}

/* These files are not mapped, since a failing disk would then kill the reader. Returns how many
 * bytes there are from `offset` on, and those to free(). */
static int64_t read_from(const char *directory, const char *name, int64_t offset, char **bytes)
{
    char path[PATH_MAX];
    const int rc = lgn_path_join(path, directory, name);
    if (rc < 0)
        return rc;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    int64_t length = descriptor < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    if (length >= 0) {
        length = lgn_min(lgn_max(length - offset, 0), INT32_MAX);
        *bytes = malloc((size_t)length + 1);
        length = *bytes ? pread(descriptor, *bytes, (size_t)length, offset) : -1;
    }
    if (length < 0)
        length = lgn_fail(lgn_errno(), "cannot read %s: %s; check the path", path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return length;
}

int lgn_errors_of_archive(struct lgn_list *errors, const char *archive_dir)
{
    char *link = NULL, *bytes = NULL;
    const int64_t link_length = read_from(archive_dir, "archive-mark.lnk", 0, &link);
    if (link && link_length > 0) {
        link[link_length] = '\0';
        archive_dir = link;
    }
    int64_t rc = read_from(archive_dir, "archive-mark.dat", MARK_HEADER_LENGTH, &bytes);
    if (rc > 0) {
        struct lgn_error_log log;
        lgn_error_log_init(&log, bytes, (size_t)rc);
        rc = lgn_errors_copy(errors, &log, "archive");
    }
    free(link);
    free(bytes);
    return (int)rc;
}
