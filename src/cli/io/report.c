#include "cli/io/report.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/io/terminal.h"

enum { LINE_MAX_BYTES = 8192, SPILL_BYTES = 1024 * 1024 };

static char *escaped_copy(const char *text)
{
    const size_t capacity = 4 * strlen(text) + 1;
    char *copy = malloc(capacity);
    if (copy)
        lgn_escape(lgn_span_of(text), copy, capacity);
    return copy;
}

void lgn_cli_table_add(struct lgn_cli_table *table, const char *const *cells)
{
    for (size_t i = 0; table->alignment[i]; i++) {
        char *cell = escaped_copy(cells[i]);
        if (!cell || lgn_list_push(&table->cells, cell) < 0) {
            free(cell);
            table->is_incomplete = true;
        }
        table->bytes += strlen(cells[i]) + 1;
    }
}

static void print_cells(struct lgn_cli_table *table, size_t columns)
{
    int *widths = table->widths;
    const char *cell;
    LGN_LIST_EACH (cell, &table->cells) {
        int *width = &widths[cell_index % columns];
        *width = (int)lgn_max(*width, (int64_t)strlen(cell));
    }
    LGN_LIST_EACH (cell, &table->cells) {
        if (ferror(stdout)) /* After a signal has broken one write, the next would block again. */
            return;
        const size_t column = cell_index % columns;
        const bool is_last = column == columns - 1;
        const int left_aligned = is_last ? 0 : -widths[column];
        printf("%*s%s", table->alignment[column] == 'r' ? widths[column] : left_aligned, cell,
               is_last ? "\n" : "  ");
    }
}

void lgn_cli_table_spill(struct lgn_cli_table *table)
{
    const size_t columns = strlen(table->alignment);
    if (table->bytes < SPILL_BYTES || columns == 0)
        return;
    if (!table->is_incomplete)
        print_cells(table, columns);
    table->has_begun = true;
    table->bytes = 0;
    lgn_list_free_all(&table->cells);
}

int lgn_cli_table_print(struct lgn_cli_table *table, const char *title)
{
    const size_t columns = strlen(table->alignment);
    if (!table->is_incomplete && columns > 0 &&
        (table->has_begun || table->cells.count > columns)) {
        if (title)
            printf("\n%s\n", title);
        print_cells(table, columns);
    }
    lgn_list_free_all(&table->cells);
    return table->is_incomplete ? lgn_fail_no_memory() : 0;
}

void lgn_cli_print(const char *format, ...)
{
    char raw[LINE_MAX_BYTES], line[LINE_MAX_BYTES];
    LGN_FORMAT_ARGUMENTS(raw, format);
    lgn_cli_clear_progress();
    printf("%s\n", lgn_escape(lgn_span_of(raw), line, sizeof line));
}

json_t *lgn_cli_json_text(const char *text)
{
    if (lgn_is_utf8(lgn_span_of(text)))
        return json_string(text);
    char *escaped = escaped_copy(text);
    json_t *value = json_string(escaped);
    free(escaped);
    return value;
}

json_t *lgn_cli_json_position(int64_t position)
{
    return position < 0 ? json_null() : json_integer(position);
}

json_t *lgn_cli_json_time(int64_t epoch_ms)
{
    return epoch_ms < 0 ? json_null() : json_string(lgn_time_text(epoch_ms).text);
}

json_t *lgn_cli_json_array(const struct lgn_list *items, json_t *(*convert)(const void *item))
{
    json_t *array = json_array();
    const void *item;
    LGN_LIST_EACH (item, items) {
        if (json_array_append_new(array, convert(item)) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

int lgn_cli_print_json(json_t *value)
{
    if (!value)
        return lgn_fail_no_memory();
    lgn_cli_clear_progress();
    /* A failure to write is found when standard output is flushed. */
    if (json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0)
        printf("\n");
    json_decref(value);
    return 0;
}

int lgn_cli_print_json_item(json_t *item, int64_t *count)
{
    char *text = json_dumps(item, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    json_decref(item);
    if (!text)
        return lgn_fail_no_memory();
    (void)fputs((*count)++ == 0 ? "[" : ",", stdout);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line && !ferror(stdout);
         line = strtok_r(NULL, "\n", &rest)) {
        (void)fputs("\n  ", stdout);
        (void)fputs(line, stdout);
    }
    free(text);
    return 0;
}

void lgn_cli_print_json_end(int64_t count)
{
    if (!ferror(stdout))
        (void)fputs(count == 0 ? "[]\n" : "\n]\n", stdout);
}
