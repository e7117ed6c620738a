/* Reports on standard output: aligned tables for people, and JSON for programs. */
#pragma once

#include <jansson.h>

#include "base/list.h"
#include "base/span.h"

enum { LGN_CLI_COLUMNS_MAX = 12 };

struct lgn_cli_table {
    const char *alignment; /* An 'l' or an 'r' for each column. */
    struct lgn_list cells;
    bool is_incomplete;
    size_t bytes; /* In the cells. */
    bool has_begun;
    int widths[LGN_CLI_COLUMNS_MAX];
};

/* Copies and escapes one cell for each column. The first row is the heading. */
void lgn_cli_table_add(struct lgn_cli_table *table, const char *const *cells);
#define LGN_CLI_ROW(table, ...) lgn_cli_table_add(table, (const char *const[]){__VA_ARGS__})

/* Prints the table under `title` (may be NULL) if it has more than a heading, and frees it. */
int lgn_cli_table_print(struct lgn_cli_table *table, const char *title);

/* For a table of any length: prints the rows so far once they take a few megabytes. Later rows may
 * widen a column. */
void lgn_cli_table_spill(struct lgn_cli_table *table);

/* One line, with users' text escaped. */
void lgn_cli_print(const char *format, ...) LGN_PRINTF(1, 2);

/* Each is NULL only for want of memory. */
json_t *lgn_cli_json_text(const char *text);     /* Escaped if it is not UTF-8. */
json_t *lgn_cli_json_position(int64_t position); /* null if negative. */
json_t *lgn_cli_json_time(int64_t epoch_ms);     /* Likewise. */

/* An array of what `convert` makes of each item. */
json_t *lgn_cli_json_array(const struct lgn_list *items, json_t *(*convert)(const void *item));

/* Prints and releases the value. NULL fails, as a want of memory. */
int lgn_cli_print_json(json_t *value);

/* Prints an array of any length as lgn_cli_print_json() would, an item at a time. `count` starts at
 * 0. The first releases the item. */
int lgn_cli_print_json_item(json_t *item, int64_t *count);
void lgn_cli_print_json_end(int64_t count);

/* For json_pack()'s "I". */
#define LGN_JSON_INT(value) ((json_int_t)(value))
