/* Login files, whose first line is "user:secret". */
#pragma once

#include "base/span.h"

/* Reads the whole file, and terminates it. No message shows what it holds. */
int lgn_login_file_read(const char *path, char *text, size_t capacity);

/* The first line, less a byte order mark and its ending. */
struct lgn_span lgn_login_line(const char *text);
