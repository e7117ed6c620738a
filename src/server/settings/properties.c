#include "server/settings/properties.h"

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/text.h"

enum { FILE_MAX = 1024 * 1024 };
static const char blanks[] = " \t\f", utf8_mark[] = "\xEF\xBB\xBF";

/* Writes UTF-8 at `*out`, where there is room for twice the bytes, and moves it past that. */
static int convert(const char *encoding, struct lgn_span bytes, char **out)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return lgn_fail(-EINVAL, "this system cannot read %s; save it as UTF-8 text", encoding);
    size_t room = 2 * bytes.length;
    const size_t result = iconv(converter, (char **)&bytes.bytes, &bytes.length, out, &room);
    iconv_close(converter);
    return result == (size_t)-1
               ? lgn_fail(-EINVAL, "it is not valid %s; save it as UTF-8 text", encoding)
               : 0;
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

/* The UTF-16 unit of a \uXXXX at `text`, or 0. */
static uint16_t read_unit(const char *text)
{
    char digits[5] = "";
    if (strncmp(text, "\\u", 2) != 0 ||
        strspn(strncpy(digits, text + 2, 4), "0123456789abcdefABCDEF") < 4)
        return 0;
    return (uint16_t)strtoul(digits, NULL, 16);
}

static int unescape(char *text)
{
    static const char letters[] = "tnrf", controls[] = "\t\n\r\f";
    char *out = text;
    for (const char *in = text; *in;) {
        if (*in != '\\') {
            *out++ = *in++;
        } else if (in[1] == 'u') {
            uint16_t units[2] = {read_unit(in)};
            if (units[0] == 0)
                return lgn_fail(-EINVAL, "\\u needs four hexadecimal digits that are not all 0; "
                                         "write a backslash as \\\\");
            const size_t count = (units[0] & 0xFC00) == 0xD800 ? 2 : 1; /* A surrogate pair. */
            units[1] = count == 2 ? read_unit(in + 6) : 0;
            if (convert("UTF-16LE", (struct lgn_span){(char *)units, 2 * count}, &out) < 0)
                return lgn_fail(-EINVAL, "cannot read \\u%04X; write the character itself",
                                units[0]);
            in += 6 * count;
        } else {
            const char *letter = strchr(letters, in[1]);
            *out++ = *(letter ? &controls[letter - letters] : &in[1]);
            in += 2;
        }
    }
    *out = '\0';
    return 0;
}

/* Each entry is UTF-8 or else ISO 8859-1 by itself, since files get joined. `room` takes the
 * latter. */
static int parse_text(char *text, char *room, const char *origin, lgn_property_handler *handler,
                      void *context)
{
    struct reader reader = {text, 1};
    int rc = 0;
    for (skip_to_entry(&reader); rc >= 0 && *reader.next; skip_to_entry(&reader)) {
        const int line = reader.line;
        char *name = take_entry(&reader), *end = room;
        if (!lgn_is_utf8(lgn_span_of(name))) {
            rc = convert("ISO-8859-1", (struct lgn_span){name, strlen(name) + 1}, &end);
            name = rc < 0 ? name : room;
        }
        char *value = split(name);
        if (rc < 0 || unescape(name) < 0 || unescape(value) < 0)
            return lgn_fail(-EINVAL, "%s:%d: %s", origin, line, lgn_errmsg());
        rc = *name || *value ? handler(context, name, value, line) : 0;
    }
    return rc < 0 ? rc : 0;
}

int lgn_properties_parse(struct lgn_span bytes, const char *origin, lgn_property_handler *handler,
                         void *context)
{
    const size_t capacity = 2 * bytes.length + 2;
    char *text = calloc(2, capacity), *end = text;
    if (!text)
        return lgn_fail_no_memory();
    const struct lgn_span mark = {bytes.bytes, (size_t)lgn_min((int64_t)bytes.length, 2)};
    int rc = 0;
    if (!lgn_span_is(mark, "\xFE\xFF") && !lgn_span_is(mark, "\xFF\xFE"))
        end = bytes.length ? mempcpy(text, bytes.bytes, bytes.length) : text;
    else if (convert("UTF-16", bytes, &end) < 0)
        rc = lgn_fail(-EINVAL, "%s: %s", origin, lgn_errmsg());
    if (rc == 0)
        rc = text + strlen(text) == end
                 ? parse_text(text, text + capacity, origin, handler, context)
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
