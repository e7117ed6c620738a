/* The public call that takes a directory back to plain, local segments. */
#include "store/thaw.h"

#include "archive/mark_file.h"
#include "base/error.h"
#include "base/options.h"

int lgn_thaw(const char *dir, const struct lgn_thaw_options *options)
{
    struct lgn_thaw_options taken;
    int rc = lgn_options_copy(&taken, sizeof taken, options);
    if (rc < 0 || (rc = lgn_options_check_flags(taken.flags, LGN_THAW_ONE)) < 0 ||
        (rc = lgn_store_check_writable(dir)) < 0)
        return rc;
    if (lgn_mark_file_is_alive(dir, lgn_epoch_ns() / LGN_MS))
        return lgn_fail(-EBUSY,
                        "an archive is running in %s; stop it before a thaw, or wait 10 seconds if "
                        "a stock one has just died",
                        dir);
    const struct lgn_last_server last = {lgn_mark_file_is_longerons(dir),
                                         lgn_mark_file_last_alive_ms(dir)};
    return lgn_store_thaw(dir, last, &taken);
}
