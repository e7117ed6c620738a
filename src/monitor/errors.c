#include "monitor/errors.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/file.h"

/* Every version of the mark file keeps its error log from here to its end. */
enum { MARK_HEADER_LENGTH = 8192 };

int lgn_errors_copy(struct lgn_list *errors, const struct lgn_error_log *log, const char *origin)
{
    struct lgn_error_entry entry;
    for (size_t offset = 0; lgn_error_log_next(log, &offset, &entry);) {
        struct lgn_seen_error *error = malloc(sizeof *error + entry.text.length + 1);
        if (!error || lgn_list_push(errors, error) < 0) {
            free(error);
            return lgn_fail_no_memory();
        }
        *error = (struct lgn_seen_error){origin, entry.count, entry.first_epoch_ms,
                                         entry.last_epoch_ms, entry.text.length};
        lgn_span_copy(entry.text, error->text, entry.text.length + 1);
    }
    return 0;
}

static int find_mark_file(char path[PATH_MAX], const char *archive_dir)
{
    char linked_dir[PATH_MAX];
    struct lgn_mapping link;
    if (lgn_path_join(path, archive_dir, "archive-mark.lnk") == 0 &&
        lgn_mapping_open(&link, path, LGN_MAPPING_READ_ONLY) == 0) {
        lgn_span_copy((struct lgn_span){(char *)link.bytes, link.length}, linked_dir, PATH_MAX);
        lgn_mapping_close(&link);
        archive_dir = linked_dir;
    }
    return lgn_path_join(path, archive_dir, "archive-mark.dat");
}

int lgn_errors_of_archive(struct lgn_list *errors, const char *archive_dir)
{
    char path[PATH_MAX];
    struct lgn_mapping mark = {0};
    int rc = find_mark_file(path, archive_dir);
    if (rc == 0)
        rc = lgn_mapping_open(&mark, path, LGN_MAPPING_READ_ONLY);
    if (rc < 0)
        return rc;
    if (mark.length > MARK_HEADER_LENGTH) {
        struct lgn_error_log log;
        lgn_error_log_init(&log, mark.bytes + MARK_HEADER_LENGTH, mark.length - MARK_HEADER_LENGTH);
        rc = lgn_errors_copy(errors, &log, "archive");
    }
    lgn_mapping_close(&mark);
    return rc;
}
