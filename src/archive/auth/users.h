/* The credentials file: each user's name, role and hashed secret.
 *
 * Invariant: the file is replaced whole, so a reader or a crash sees the old one or the new one.
 * Thread: any. Every call here blocks.
 */
#pragma once

#include "base/span.h"

/* Each role includes those before it. */
enum lgn_role { LGN_ROLE_NONE, LGN_ROLE_READ, LGN_ROLE_RECORD, LGN_ROLE_ADMIN };

enum { LGN_USER_NAME_MAX = 64, LGN_SECRET_MAX = 1024 };

/* From "read", "record" or "admin". */
int lgn_role_parse(const char *text, enum lgn_role *role);
const char *lgn_role_name(enum lgn_role role);

/* Fails with -EINVAL, and says what a name may hold. */
int lgn_users_check_name(const char *name);

/* Adds a user or replaces one, creating the file (mode 0600) if need be. A running server uses the
 * change from its next login. Returns 0 if the user is new and 1 if replaced. */
int lgn_users_add(const char *path, const char *name, enum lgn_role role, struct lgn_span secret);

/* Fails with -ESRCH if there is no such user. */
int lgn_users_remove(const char *path, const char *name);

/* Checks the whole file, then calls `visit` (may be NULL) for each user. Returns how many. */
int lgn_users_list(const char *path,
                   void (*visit)(void *context, const char *name, enum lgn_role role),
                   void *context);

/* Returns the user's role, LGN_ROLE_NONE for a wrong name or secret, or a failure to read. */
int lgn_users_verify(const char *path, const char *name, struct lgn_span secret);
