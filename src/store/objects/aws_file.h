/* AWS's shared config and credentials files, as editors and shells save them. */
#pragma once

#include "base/span.h"

/* Drops a byte order mark, and narrows UTF-16, in place. Returns the text that is left. */
struct lgn_span lgn_aws_file_decode(char *bytes, size_t length);

/* [kind name], or [name] if `kind` is empty. */
struct lgn_aws_section {
    struct lgn_span file;
    const char *kind, *name;
};

bool lgn_aws_section_exists(const struct lgn_aws_section *section);

/* The last value of `key`, which is empty if there is none. With a `parent`, only keys that are
 * indented under that one count. */
struct lgn_span lgn_aws_section_value(const struct lgn_aws_section *section, const char *parent,
                                      const char *key);
