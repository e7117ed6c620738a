#include "server/settings/properties.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

enum { FILE_MAX = 1024 * 1024, REPLACEMENT_CHARACTER = 0xFFFD };
static const char blanks[] = " \t\f", utf8_mark[] = "\xEF\xBB\xBF";

static char *put_utf8(char *out, uint32_t code)
{
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    static const uint8_t leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    *out++ = (char)(leads[more] | code >> (6 * more));
    for (int i = more - 1; i >= 0; i--)
        *out++ = (char)(0x80 | (code >> (6 * i) & 0x3F));
    return out;
}

/* Writes a UTF-16 unit. `high` holds the first half of a pair until the second comes. */
static char *put_utf16(char *out, uint32_t unit, uint32_t *high)
{
    const uint32_t first = *high;
    *high = (unit & 0xFC00) == 0xD800 ? unit : 0;
    if (*high)
        return out;
    if ((unit & 0xFC00) != 0xDC00)
        return put_utf8(out, unit);
    return put_utf8(out, first ? 0x10000 + ((first & 0x3FF) << 10 | (unit & 0x3FF))
                               : REPLACEMENT_CHARACTER);
}

static bool starts_with(struct lgn_span bytes, const char *mark)
{
    return bytes.length >= strlen(mark) && memcmp(bytes.bytes, mark, strlen(mark)) == 0;
}

/* `out` has room for twice the bytes. Returns the end of the UTF-8. */
static char *decode(struct lgn_span bytes, char *out)
{
    const uint8_t *in = (const uint8_t *)bytes.bytes;
    const bool big_endian = starts_with(bytes, "\xFE\xFF");
    if (big_endian || starts_with(bytes, "\xFF\xFE")) {
        uint32_t high = 0;
        for (size_t i = 2; i + 1 < bytes.length; i += 2)
            out = put_utf16(out, (uint32_t)(in[i + big_endian] | in[i + !big_endian] << 8), &high);
        return out;
    }
    for (size_t i = 0; i < bytes.length;) {
        const size_t length = lgn_utf8_length((struct lgn_span){bytes.bytes + i, bytes.length - i});
        out = length ? mempcpy(out, in + i, length) : put_utf8(out, in[i]);
        i += length ? length : 1;
    }
    return out;
}

struct reader {
    char *next;
    int line;
};

static void skip_line_end(struct reader *reader)
{
    reader->next += *reader->next == '\r';
    reader->next += *reader->next == '\n';
    reader->line++;
}

static void skip_to_entry(struct reader *reader)
{
    for (;;) {
        /* Files that were joined each bring their own byte order mark. */
        while (strncmp(reader->next, utf8_mark, strlen(utf8_mark)) == 0)
            reader->next += strlen(utf8_mark);
        reader->next += strspn(reader->next, blanks);
        if (*reader->next == '#' || *reader->next == '!')
            reader->next += strcspn(reader->next, "\r\n");
        if (*reader->next != '\r' && *reader->next != '\n')
            return;
        skip_line_end(reader);
    }
}

/* Joins continued lines in place, and leaves every other escape as it is. */
static char *take_entry(struct reader *reader)
{
    char *const entry = reader->next;
    char *out = entry;
    while (!strchr("\r\n", *reader->next)) {
        if (*reader->next == '\\' && strchr("\r\n", reader->next[1])) {
            reader->next++;
            skip_line_end(reader);
            reader->next += strspn(reader->next, blanks);
            continue;
        }
        if (*reader->next == '\\')
            *out++ = *reader->next++;
        *out++ = *reader->next++;
    }
    skip_line_end(reader);
    *out = '\0';
    return entry;
}

/* Ends the name, and returns the value. */
static char *split(char *entry)
{
    char *end = entry;
    while (!strchr("=: \t\f", *end))
        end += *end == '\\' ? 2 : 1;
    char *value = end + strspn(end, blanks);
    if (*value == '=' || *value == ':')
        value += 1 + strspn(value + 1, blanks);
    *end = '\0';
    return value;
}

static uint32_t read_hex4(const char *text)
{
    char digits[5] = {0};
    for (int i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)text[i]))
            return 0;
        digits[i] = text[i];
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

static bool unescape(char *text)
{
    static const char letters[] = "tnrf", controls[] = "\t\n\r\f";
    char *out = text;
    uint32_t high = 0;
    for (const char *in = text; *in;) {
        if (*in != '\\') {
            *out++ = *in++;
        } else if (in[1] == 'u') {
            const uint32_t unit = read_hex4(in + 2);
            if (unit == 0)
                return false;
            out = put_utf16(out, unit, &high);
            in += 6;
        } else {
            const char *letter = strchr(letters, in[1]);
            *out++ = *(letter ? &controls[letter - letters] : &in[1]);
            in += 2;
        }
    }
    *out = '\0';
    return true;
}

static int parse_text(char *text, const char *origin, lgn_property_handler *handler, void *context)
{
    struct reader reader = {text, 1};
    for (skip_to_entry(&reader); *reader.next; skip_to_entry(&reader)) {
        const int line = reader.line;
        char *name = take_entry(&reader);
        char *value = split(name);
        if (!unescape(name) || !unescape(value))
            return lgn_fail(-EINVAL,
                            "%s:%d: \\u needs four hexadecimal digits that are not all 0; write a "
                            "backslash as \\\\",
                            origin, line);
        const int rc = *name || *value ? handler(context, name, value, line) : 0;
        if (rc < 0)
            return rc;
    }
    return 0;
}

int lgn_properties_parse(struct lgn_span bytes, const char *origin, lgn_property_handler *handler,
                         void *context)
{
    char *text = calloc(2 * bytes.length + 1, 1);
    if (!text)
        return lgn_fail_no_memory();
    const char *end = decode(bytes, text);
    const int rc = text + strlen(text) == end
                       ? parse_text(text, origin, handler, context)
                       : lgn_fail(-EINVAL, "%s holds zero bytes; save it as UTF-8 text", origin);
    free(text);
    return rc;
}

int lgn_properties_read(const char *path, lgn_property_handler *handler, void *context)
{
    char *bytes = malloc(FILE_MAX + 1);
    if (!bytes)
        return lgn_fail_no_memory();
    FILE *file = fopen(path, "rbe");
    const size_t length = file ? fread(bytes, 1, FILE_MAX + 1, file) : 0;
    int rc;
    if (!file || ferror(file))
        rc = lgn_fail(lgn_errno(), "cannot read the settings in %s: %s", path, strerror(errno));
    else if (length > FILE_MAX)
        rc = lgn_fail(-EFBIG, "%s is over 1 MiB; is it really a .properties file?", path);
    else
        rc = lgn_properties_parse((struct lgn_span){bytes, length}, path, handler, context);
    if (file)
        (void)fclose(file);
    free(bytes);
    return rc;
}
