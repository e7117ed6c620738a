/* Blocking calls on the disk, whose failures name the file and the remedy. Any thread. */
#pragma once

#include "base/error.h"
#include "store/disk/disk.h"

enum { LGN_DISK_NAME_MAX = 112, LGN_DISK_PAGE = 4096 };

struct lgn_disk_name {
    char text[LGN_DISK_NAME_MAX];
};

struct lgn_disk_name lgn_disk_name(const char *format, ...) LGN_PRINTF(1, 2);

/* Zero is a closed file. */
struct lgn_file {
    struct lgn_disk *disk;
    int handle;
    struct lgn_disk_name name;
    struct lgn_disk_pin pin;
};

static inline bool lgn_file_is_open(const struct lgn_file *file)
{
    return file->disk != NULL;
}

/* An operation on the file, which must stay where it is meanwhile. */
static inline struct lgn_disk_op lgn_file_op(const struct lgn_file *file, enum lgn_disk_verb verb)
{
    return (struct lgn_disk_op){
        .verb = verb, .handle = file->handle, .name = file->name.text, .pin = file->pin};
}

/* Sets the message for a failed operation, and returns its code. A full quota becomes -ENOSPC. */
int lgn_disk_fail(const struct lgn_disk *disk, int64_t result, const char *action,
                  const char *name);

int lgn_disk_make_directory(struct lgn_disk *disk, const char *name);
int lgn_disk_list(struct lgn_disk *disk, const char *name,
                  int (*visit)(void *context, const char *name), void *context);
int lgn_disk_sync_directory(struct lgn_disk *disk, const char *name, enum lgn_sync_purpose purpose);

/* Each returns 1 if there was such a file, and 0 if not. */
int lgn_disk_remove(struct lgn_disk *disk, const char *name);
int lgn_disk_rename(struct lgn_disk *disk, const char *name, const char *new_name);
int lgn_disk_has(struct lgn_disk *disk, const char *name);

/* Removes what a failure has left, and keeps that failure's message. */
void lgn_disk_discard(struct lgn_disk *disk, const char *name);

int lgn_file_open(struct lgn_file *file, struct lgn_disk *disk, const char *name, int flags);
void lgn_file_close(struct lgn_file *file);

/* From now on, a write or sync fails with -ESTALE if the file has been deleted, renamed, replaced
 * or cut below `least_length`. */
int lgn_file_pin(struct lgn_file *file, int64_t least_length);

/* Fails if the directory has been deleted or moved (-ESTALE), or has another owner (-ENOLCK). */
int lgn_disk_check(struct lgn_disk *disk);

int64_t lgn_file_length(const struct lgn_file *file);
int lgn_file_resize(const struct lgn_file *file, int64_t length);
int lgn_file_allocate(const struct lgn_file *file, int64_t offset, int64_t length);
int lgn_file_write(const struct lgn_file *file, const void *bytes, int64_t length, int64_t offset);
int lgn_file_sync(const struct lgn_file *file, enum lgn_sync_purpose purpose);

/* The count is short only at the end of the file. */
int64_t lgn_file_read(const struct lgn_file *file, void *bytes, int64_t length, int64_t offset);

/* Returns the length, and bytes to free(). */
int64_t lgn_file_read_all(struct lgn_disk *disk, const char *name, uint8_t **bytes);

/* Copies the bytes in [offset, end), or as many as there are. */
int lgn_file_copy(const struct lgn_file *from, int64_t offset, int64_t end,
                  const struct lgn_file *to, int64_t to_offset);

/* Gives back the blocks of a range, if the file system can. Returns whether it did. */
bool lgn_file_punch(const struct lgn_file *file, int64_t offset, int64_t length);

/* The end of the last byte in [from, to) that is not zero; `from` if there is none. */
int64_t lgn_file_data_end(const struct lgn_file *file, int64_t from, int64_t to);

/* A result that crosses threads, or waits for others: the first failure and its message. */
struct lgn_outcome {
    int error;
    char message[400];
};

/* Keeps `result`, with lgn_errmsg(), if it is the first failure. Returns the outcome's error. */
int lgn_outcome_note(struct lgn_outcome *outcome, int64_t result);

/* Sets lgn_errmsg() again, if it is a failure. Returns the outcome's error. */
int lgn_outcome_raise(const struct lgn_outcome *outcome);
