/* The format is a version line, then one line a user: name, role and Argon2id hash, with one space
 * between them. Empty lines and lines that begin with # are kept and ignored. */
#include "archive/auth/users.h"

#include <fcntl.h>
#include <libgen.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/list.h"
#include "base/text.h"

#define FORMAT_LINE "longeron-credentials 1"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"

/* OWASP's least for Argon2id. Logins are checked one at a time within the connect timeout, so a
 * dearer hash would limit how many clients can reconnect together. */
enum { HASH_PASSES = 2, HASH_MEMORY = 19 * 1024 * 1024 };

/* A user, or a comment, which has no role. */
struct entry {
    char name[LGN_USER_NAME_MAX + 1];
    enum lgn_role role;
    char hash[crypto_pwhash_STRBYTES];
    char comment[];
};

static const char *const role_names[] = {"none", "read", "record", "admin"};

int lgn_role_parse(const char *text, enum lgn_role *role)
{
    for (enum lgn_role known = LGN_ROLE_READ; known <= LGN_ROLE_ADMIN; known++) {
        if (strcmp(text, role_names[known]) == 0) {
            *role = known;
            return 0;
        }
    }
    return lgn_fail(-EINVAL, "that role is unknown; use read, record or admin");
}

const char *lgn_role_name(enum lgn_role role)
{
    return role_names[role];
}

int lgn_users_check_name(const char *name)
{
    const size_t length = strlen(name);
    if (length == 0 || length > LGN_USER_NAME_MAX || strspn(name, NAME_CHARACTERS) != length)
        return lgn_fail(-EINVAL,
                        "a user name must be 1 to %d letters, digits, '.', '_', '@' or '-'",
                        LGN_USER_NAME_MAX);
    return 0;
}

static int start_sodium(void)
{
    return sodium_init() < 0 ? lgn_fail(-EIO, "libsodium cannot start; check /dev/urandom") : 0;
}

static struct entry *find_user(const struct lgn_list *entries, const char *name)
{
    struct entry *entry = NULL;
    LGN_LIST_EACH (entry, entries)
        if (entry->role != LGN_ROLE_NONE && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

static struct entry *append_entry(struct lgn_list *entries, const char *comment)
{
    const size_t size = strlen(comment) + 1;
    struct entry *entry = lgn_list_push_new(entries, sizeof *entry + size);
    if (!entry)
        return NULL;
    memcpy(entry->comment, comment, size);
    return entry;
}

/* A failure never quotes the line, where someone may have typed a secret. */
static int parse_line(struct lgn_list *entries, char *line)
{
    if (line[0] == '\0' || line[0] == '#')
        return append_entry(entries, line) ? 0 : lgn_fail_no_memory();

    const char *name = strsep(&line, " ");
    const char *role_name = strsep(&line, " ");
    if (!line)
        return lgn_fail(-EINVAL, "expected a name, a role and a hash");
    enum lgn_role role = LGN_ROLE_NONE;
    if (lgn_users_check_name(name) < 0 || lgn_role_parse(role_name, &role) < 0)
        return -EINVAL;
    if (find_user(entries, name))
        return lgn_fail(-EINVAL, "the user appears twice");

    struct entry *user = append_entry(entries, "");
    if (!user)
        return lgn_fail_no_memory();
    user->role = role;
    lgn_span_copy(lgn_span_of(name), user->name, sizeof user->name);
    if (!lgn_span_copy(lgn_span_of(line), user->hash, sizeof user->hash) ||
        crypto_pwhash_str_needs_rehash(user->hash, HASH_PASSES, HASH_MEMORY) < 0)
        return lgn_fail(-EINVAL, "the secret is not an Argon2 hash");
    return 0;
}

static int read_entries(struct lgn_list *entries, FILE *file, const char *path)
{
    char *line = NULL;
    size_t capacity = 0;
    int rc = 0;
    for (int number = 1; rc == 0 && getline(&line, &capacity, file) >= 0; number++) {
        line[strcspn(line, "\r\n")] = '\0';
        if (number == 1 && strcmp(line, FORMAT_LINE) != 0)
            rc = lgn_fail(-EPROTO,
                          "%s does not begin with \"" FORMAT_LINE "\"; name a credentials file, "
                          "or use the newer Longeron that wrote it",
                          path);
        else if (number > 1 && (rc = parse_line(entries, line)) < 0)
            lgn_set_errmsg("%s, line %d: %s; remove the line and add the user again", path, number,
                           lgn_errmsg());
    }
    if (rc == 0 && ferror(file))
        rc = lgn_fail(lgn_errno(), "cannot read %s: %s", path, strerror(errno));
    free(line);
    return rc;
}

/* The caller frees the entries whatever the result. */
static int load(struct lgn_list *entries, const char *path)
{
    if (start_sodium() < 0)
        return -EIO;
    FILE *file = fopen(path, "re");
    if (!file)
        return lgn_fail(lgn_errno(), "cannot open the credentials file %s: %s; %s", path,
                        strerror(errno),
                        errno == ENOENT ? "add a user to create it" : "check its owner and mode");
    const int rc = read_entries(entries, file, path);
    (void)fclose(file);
    return rc;
}

static bool write_entries(const struct lgn_list *entries, int fd)
{
    bool written = dprintf(fd, FORMAT_LINE "\n") > 0;
    const struct entry *entry = NULL;
    LGN_LIST_EACH (entry, entries) {
        if (entry->role == LGN_ROLE_NONE)
            written = written && dprintf(fd, "%s\n", entry->comment) > 0;
        else
            written = written && dprintf(fd, "%s %s %s\n", entry->name, role_names[entry->role],
                                         entry->hash) > 0;
    }
    return written && fsync(fd) == 0;
}

/* When root edits the file, the server's account must still be able to read it. */
static bool keep_owner(int fd, const char *path)
{
    struct stat old;
    return stat(path, &old) < 0 || old.st_uid == geteuid() ||
           fchown(fd, old.st_uid, old.st_gid) == 0;
}

static int save(const struct lgn_list *entries, const char *path, int directory)
{
    char temporary[PATH_MAX + 8];
    lgn_format(temporary, sizeof temporary, "%s.XXXXXX", path);
    const int fd = mkostemp(temporary, O_CLOEXEC); /* Its mode is 0600. */
    if (fd < 0)
        return lgn_fail(lgn_errno(), "cannot create a file beside %s: %s; check the directory",
                        path, strerror(errno));
    int rc = 0;
    if (!keep_owner(fd, path) || !write_entries(entries, fd) || rename(temporary, path) < 0 ||
        fsync(directory) < 0) {
        rc = lgn_fail(lgn_errno(), "cannot replace %s: %s; check its owner and the free space",
                      path, strerror(errno));
        unlink(temporary);
    }
    close(fd);
    return rc;
}

/* Editors take turns. The lock has a file of its own, since this one is replaced and a server may
 * hold the directory's. Returns the descriptor. */
static int lock_for_editing(const char *path)
{
    char lock_path[PATH_MAX + 8];
    lgn_format(lock_path, sizeof lock_path, "%s.lock", path);
    const int fd = open(lock_path, O_RDONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0644);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0)
        return fd;
    const int rc = lgn_fail(lgn_errno(), "cannot lock %s: %s; check its directory", lock_path,
                            strerror(errno));
    if (fd >= 0)
        close(fd);
    return rc;
}

/* Puts `user` in the place of the entry of its name; without a role, it only removes that. */
static int apply(struct lgn_list *entries, const struct entry *user, const char *path)
{
    struct entry *old = find_user(entries, user->name);
    if (user->role == LGN_ROLE_NONE) {
        if (!old)
            return lgn_fail(
                -ESRCH, "%s has no user %s; check the name: each user's line there begins with it",
                path, user->name);
        lgn_list_remove(entries, old);
        free(old);
        return 0;
    }
    struct entry *slot = old ? old : append_entry(entries, "");
    if (!slot)
        return lgn_fail_no_memory();
    slot->role = user->role;
    memcpy(slot->name, user->name, sizeof slot->name);
    memcpy(slot->hash, user->hash, sizeof slot->hash);
    return old ? 1 : 0;
}

static int rewrite(const char *path, int directory, const struct entry *user)
{
    struct lgn_list entries = {0};
    int rc = load(&entries, path);
    if (rc == 0 || (rc == -ENOENT && user->role != LGN_ROLE_NONE))
        rc = apply(&entries, user, path);
    const int saved = rc < 0 ? rc : save(&entries, path, directory);
    lgn_list_free_all(&entries);
    return saved < 0 ? saved : rc;
}

static int edit(const char *given_path, const struct entry *user)
{
    char path[PATH_MAX]; /* Replacing a link would leave the real file as it was. */
    if (!realpath(given_path, path) && lgn_path_absolute(path, given_path) < 0)
        return -ENAMETOOLONG;
    const int lock = lock_for_editing(path);
    if (lock < 0)
        return lock;

    char parent[PATH_MAX];
    memcpy(parent, path, sizeof parent);
    const int directory = open(dirname(parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int rc = directory < 0 ? lgn_fail(lgn_errno(), "cannot open the directory of %s: %s",
                                            path, strerror(errno))
                                 : rewrite(path, directory, user);
    if (directory >= 0)
        close(directory);
    close(lock);
    return rc;
}

static int hash_secret(char hash[crypto_pwhash_STRBYTES], struct lgn_span secret)
{
    if (crypto_pwhash_str_alg(hash, secret.bytes, secret.length, HASH_PASSES, HASH_MEMORY,
                              crypto_pwhash_ALG_ARGON2ID13) != 0)
        return lgn_fail_no_memory();
    return 0;
}

int lgn_users_add(const char *path, const char *name, enum lgn_role role, struct lgn_span secret)
{
    if (lgn_users_check_name(name) < 0)
        return -EINVAL;
    if (role < LGN_ROLE_READ || role > LGN_ROLE_ADMIN)
        return lgn_fail(-EINVAL, "a user needs a role: read, record or admin");
    if (secret.length == 0 || secret.length > LGN_SECRET_MAX)
        return lgn_fail(-EINVAL, "a secret must be 1 to %d bytes long", LGN_SECRET_MAX);

    struct entry user = {.role = role};
    lgn_span_copy(lgn_span_of(name), user.name, sizeof user.name);
    int rc = start_sodium();
    if (rc == 0)
        rc = hash_secret(user.hash, secret);
    return rc < 0 ? rc : edit(path, &user);
}

int lgn_users_remove(const char *path, const char *name)
{
    if (lgn_users_check_name(name) < 0)
        return -EINVAL;
    struct entry user = {.role = LGN_ROLE_NONE};
    lgn_span_copy(lgn_span_of(name), user.name, sizeof user.name);
    return edit(path, &user);
}

int lgn_users_list(const char *path,
                   void (*visit)(void *context, const char *name, enum lgn_role role),
                   void *context)
{
    struct lgn_list entries = {0};
    int rc = load(&entries, path);
    const struct entry *entry = NULL;
    LGN_LIST_EACH (entry, &entries) {
        if (rc < 0 || entry->role == LGN_ROLE_NONE)
            continue;
        if (visit)
            visit(context, entry->name, entry->role);
        rc++;
    }
    lgn_list_free_all(&entries);
    return rc;
}

static int role_if_right(const struct entry *user, struct lgn_span secret)
{
    if (user)
        return crypto_pwhash_str_verify(user->hash, secret.bytes, secret.length) == 0
                   ? (int)user->role
                   : LGN_ROLE_NONE;
    /* An unknown name takes as long as a wrong secret, so the time does not tell who exists. */
    char unused[crypto_pwhash_STRBYTES];
    const int rc = hash_secret(unused, secret);
    return rc < 0 ? rc : LGN_ROLE_NONE;
}

int lgn_users_verify(const char *path, const char *name, struct lgn_span secret)
{
    struct lgn_list entries = {0};
    int rc = load(&entries, path);
    if (rc == 0 && secret.length > 0)
        rc = role_if_right(find_user(&entries, name), secret);
    lgn_list_free_all(&entries);
    return rc;
}
