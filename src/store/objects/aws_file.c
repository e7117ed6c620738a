#include "store/objects/aws_file.h"

struct lgn_span lgn_aws_file_decode(char *bytes, size_t length)
{
    size_t mark = 0;
    if (length >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0)
        mark = 3;
    else if (length >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2)))
        mark = 2;
    /* Keys and secrets are ASCII, so in UTF-16 half of their bytes are zero. */
    size_t kept = 0;
    for (size_t i = mark; i < length; i++)
        if (bytes[i] != '\0')
            bytes[kept++] = bytes[i];
    return (struct lgn_span){bytes, kept};
}

static struct lgn_span part(struct lgn_span span, size_t from, size_t to)
{
    return lgn_span_trim((struct lgn_span){span.bytes + from, to - from});
}

/* Where the first of `marks` is, or else its length. */
static size_t find(struct lgn_span span, const char *marks)
{
    size_t at = 0;
    while (at < span.length && !strchr(marks, span.bytes[at]))
        at++;
    return at;
}

static bool is_word(struct lgn_span span, const char *word)
{
    return span.length == strlen(word) &&
           (span.length == 0 || strncasecmp(span.bytes, word, span.length) == 0);
}

static struct lgn_span unquote(struct lgn_span span)
{
    const bool is_quoted =
        span.length >= 2 && find(span, "\"'") == 0 && span.bytes[span.length - 1] == span.bytes[0];
    return is_quoted ? part(span, 1, span.length - 1) : span;
}

static struct lgn_span without_comment(struct lgn_span line)
{
    for (size_t i = 0; i < line.length; i++)
        if (strchr("#;", line.bytes[i]) && (i == 0 || strchr(" \t", line.bytes[i - 1])))
            return part(line, 0, i);
    return lgn_span_trim(line);
}

static bool is_heading(struct lgn_span line)
{
    return line.length > 0 && line.bytes[0] == '[';
}

static bool opens(struct lgn_span heading, const struct lgn_aws_section *section)
{
    struct lgn_span name = part(heading, 1, find(heading, "]"));
    if (section->kind[0]) {
        const size_t space = find(name, " \t");
        if (!is_word(part(name, 0, space), section->kind))
            return false;
        name = part(name, space, name.length);
    }
    return lgn_span_is(unquote(name), section->name);
}

bool lgn_aws_section_exists(const struct lgn_aws_section *section)
{
    for (struct lgn_span rest = section->file; rest.length > 0;) {
        const struct lgn_span line = lgn_span_trim(lgn_span_take_line(&rest));
        if (is_heading(line) && opens(line, section))
            return true;
    }
    return false;
}

struct lgn_span lgn_aws_section_value(const struct lgn_aws_section *section, const char *parent,
                                      const char *key)
{
    struct lgn_span found = {0}, above = {0}; /* A key with no value, which may have children. */
    ptrdiff_t above_indent = 0;
    bool is_inside = false;
    for (struct lgn_span rest = section->file; rest.length > 0;) {
        const struct lgn_span raw = lgn_span_take_line(&rest), line = without_comment(raw);
        if (is_heading(line)) {
            is_inside = opens(line, section);
            above.length = 0;
            continue;
        }
        const size_t mark = find(line, "=:");
        if (!is_inside || mark == line.length)
            continue;
        const struct lgn_span name = part(line, 0, mark), value = part(line, mark + 1, line.length);
        if (line.bytes - raw.bytes <= above_indent)
            above.length = 0;
        if (is_word(above, parent ? parent : "") && is_word(name, key))
            found = unquote(value);
        if (above.length == 0 && value.length == 0) {
            above = name;
            above_indent = line.bytes - raw.bytes;
        }
    }
    return found;
}
