#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

bool lgn_format(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(text, capacity, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < capacity;
}

size_t lgn_utf8_length(struct lgn_span raw)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)raw.bytes;
    if (raw.length == 0)
        return 0;
    if (bytes[0] < 0x80)
        return 1;

    const size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4 || length > raw.length)
        return 0;
    uint32_t point = bytes[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3FU);
    }
    const bool is_surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point >= smallest[length] && point <= 0x10FFFF && !is_surrogate ? length : 0;
}

bool lgn_is_utf8(struct lgn_span bytes)
{
    while (bytes.length > 0) {
        const size_t length = lgn_utf8_length(bytes);
        if (length == 0)
            return false;
        bytes = (struct lgn_span){bytes.bytes + length, bytes.length - length};
    }
    return true;
}

/* Length of the character at the start of `raw` if a terminal only shows it, or 0. */
static size_t printable_length(struct lgn_span raw)
{
    const uint8_t *bytes = (const uint8_t *)raw.bytes;
    const size_t length = lgn_utf8_length(raw);
    const bool is_c0_control = length == 1 && (bytes[0] < 0x20 || bytes[0] == 0x7F);
    const bool is_c1_control = length == 2 && bytes[0] == 0xC2 && bytes[1] < 0xA0;
    return is_c0_control || is_c1_control ? 0 : length;
}

const char *lgn_escape(struct lgn_span raw, char *text, size_t capacity)
{
    size_t used = 0;
    while (raw.length > 0) {
        char code[5];
        size_t taken = printable_length(raw);
        struct lgn_span shown = {raw.bytes, taken};
        if (taken == 0) {
            lgn_format(code, sizeof code, "\\x%02x", (uint8_t)raw.bytes[0]);
            shown = lgn_span_of(code);
            taken = 1;
        }
        if (used + shown.length >= capacity)
            break;
        memcpy(text + used, shown.bytes, shown.length);
        used += shown.length;
        raw = (struct lgn_span){raw.bytes + taken, raw.length - taken};
    }
    text[used] = '\0';
    return text;
}

size_t lgn_edit_distance(const char *a, const char *b)
{
    enum { LONGEST = 128 };
    const size_t a_length = strnlen(a, LONGEST), b_length = strnlen(b, LONGEST);
    int64_t row[LONGEST + 1];
    for (size_t j = 0; j <= b_length; j++)
        row[j] = (int64_t)j;

    for (size_t i = 0; i < a_length; i++) {
        int64_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            const bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            const int64_t substituted = diagonal + differ;
            diagonal = row[j + 1];
            row[j + 1] = lgn_min(substituted, lgn_min(row[j], row[j + 1]) + 1);
        }
    }
    return (size_t)row[b_length];
}

struct lgn_words lgn_bytes_text(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double count = (double)bytes;
    size_t unit = 0;
    for (; count >= 1024; unit++)
        count /= 1024;
    struct lgn_words amount;
    lgn_format(amount.text, sizeof amount.text, "%.*f %s", unit > 0, count, units[unit]);
    return amount;
}

struct lgn_words lgn_time_text(int64_t epoch_ms)
{
    const time_t seconds = epoch_ms / 1000;
    struct tm calendar;
    struct lgn_words words = {"-"};
    if (epoch_ms < 0 || !gmtime_r(&seconds, &calendar))
        return words;
    const size_t length = strftime(words.text, sizeof words.text, "%Y-%m-%dT%H:%M:%S", &calendar);
    lgn_format(words.text + length, sizeof words.text - length, ".%03dZ", (int)(epoch_ms % 1000));
    return words;
}

bool lgn_is_one_of(const char *word, const char *words)
{
    while (*words) {
        const size_t length = strcspn(words, " ");
        if (length == strlen(word) && strncasecmp(word, words, length) == 0)
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}
