#include "base/calendar.h"

#include <ctype.h>
#include <time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/parse.h"
#include "base/text.h"

#define SECOND_MS INT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)

/* Each take_ function moves `*at` past what it reads, and leaves it alone if that is not there. */

static void skip_spaces(const char **at)
{
    while (isspace((unsigned char)**at))
        (*at)++;
}

static bool take_char(const char **at, const char *choices)
{
    const bool found = **at && strchr(choices, **at);
    *at += found;
    return found;
}

/* `words` are apart by spaces. */
static bool take_word(const char **at, const char *words)
{
    const char *word = *at;
    skip_spaces(&word);
    size_t length = 0;
    while (isalpha((unsigned char)word[length]))
        length++;
    char copy[16];
    if (!lgn_span_copy((struct lgn_span){word, length}, copy, sizeof copy) ||
        !lgn_is_one_of(copy, words))
        return false;
    *at = word + length;
    return true;
}

static bool take_digits(const char **at, int least, int most, int *value)
{
    int count = 0, number = 0;
    for (; count < most && isdigit((unsigned char)(*at)[count]); count++)
        number = number * 10 + ((*at)[count] - '0');
    if (count < least)
        return false;
    *at += count;
    *value = number;
    return true;
}

/* People write it for months and for megabytes, and `purge --before 6M` must not mean minutes. */
static bool is_capital_m(const char *at)
{
    skip_spaces(&at);
    return at[0] == 'M' && !isalpha((unsigned char)at[1]);
}

static int64_t take_unit(const char **at)
{
    static const struct {
        const char *names;
        int64_t ms;
    } units[] = {
        {"ms millisecond milliseconds", 1},
        {"s sec secs second seconds", SECOND_MS},
        {"m min mins minute minutes", MINUTE_MS},
        {"h hr hrs hour hours", HOUR_MS},
        {"d day days", DAY_MS},
        {"w week weeks", 7 * DAY_MS},
    };
    for (size_t i = 0; i < LGN_COUNT_OF(units) && !is_capital_m(*at); i++)
        if (take_word(at, units[i].names))
            return units[i].ms;
    return 0;
}

static bool is_at_end(const char *at)
{
    skip_spaces(&at);
    return !*at;
}

/* "10m", "1h 30m ago", "1.5 days ago". */
static bool read_age(const char *at, int64_t *age_ms)
{
    int count = 0, amount;
    for (*age_ms = 0; take_digits(&at, 1, 9, &amount); count++) {
        const int64_t billionths = lgn_take_fraction(&at, ".");
        const int64_t unit_ms = take_unit(&at);
        if (unit_ms == 0)
            return false;
        *age_ms = lgn_add_saturating(*age_ms, amount * unit_ms + unit_ms * billionths / LGN_SECOND);
        skip_spaces(&at);
    }
    take_word(&at, "ago");
    return count > 0 && is_at_end(at);
}

struct moment {
    struct tm fields;
    int64_t fraction_ns;
    bool has_day, has_zone;
    int zone_seconds;
};

/* 2026-01-31, 2026/1/31 or 20260131: with the year first, the order is sure. */
static bool take_date(const char **at, struct tm *fields)
{
    const char *next = *at;
    int year, month, day;
    if (!take_digits(&next, 4, 4, &year))
        return false;
    const int least = take_char(&next, "-/") ? 1 : 2;
    if (!take_digits(&next, least, 2, &month) || (least == 1 && !take_char(&next, "-/")) ||
        !take_digits(&next, least, 2, &day) || isdigit((unsigned char)*next))
        return false;
    *fields = (struct tm){.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *at = next;
    return true;
}

/* 9:30, 09:30:15.250 or 9:30pm; after a date, also 093015 and 09. */
static bool take_clock(const char **at, bool follows_date, struct moment *moment)
{
    const char *next = *at;
    int hour, minute = 0, second = 0;
    if (!take_digits(&next, 1, 2, &hour))
        return false;
    const bool has_colons = take_char(&next, ":");
    const bool has_minute = (has_colons || follows_date) && take_digits(&next, 2, 2, &minute);
    if (has_colons && !has_minute)
        return false;
    if (has_minute && (has_colons ? take_char(&next, ":") : isdigit((unsigned char)*next))) {
        if (!take_digits(&next, 2, 2, &second))
            return false;
        moment->fraction_ns = lgn_take_fraction(&next, ".,");
    }
    const bool is_pm = take_word(&next, "pm"), is_twelve_hour = is_pm || take_word(&next, "am");
    if (is_twelve_hour ? hour < 1 || hour > 12 : !has_minute && !follows_date)
        return false;
    moment->fields.tm_hour = is_twelve_hour ? hour % 12 + 12 * is_pm : hour;
    moment->fields.tm_min = minute;
    moment->fields.tm_sec = second;
    *at = next;
    return true;
}

/* Z, UTC, +02, +0200, -03:30 or UTC+2. */
static void take_zone(const char **at, struct moment *moment)
{
    moment->has_zone = take_word(at, "z utc gmt");
    const char *next = *at;
    skip_spaces(&next);
    const int sign = *next == '-' ? -1 : 1;
    int hours, minutes = 0;
    if (!take_char(&next, "+-") || !take_digits(&next, 1, 2, &hours))
        return;
    const bool needs_minutes = take_char(&next, ":");
    if ((!take_digits(&next, 2, 2, &minutes) && needs_minutes) || hours > 18 || minutes > 59)
        return;
    moment->has_zone = true;
    moment->zone_seconds = sign * (hours * 3600 + minutes * 60);
    *at = next;
}

static void copy_day(struct moment *moment, const struct tm *day)
{
    moment->fields.tm_year = day->tm_year;
    moment->fields.tm_mon = day->tm_mon;
    moment->fields.tm_mday = day->tm_mday;
}

/* Today is the date in the zone that was typed, if one was. */
static void set_day(struct moment *moment, int64_t now_epoch_ms, int days_ago)
{
    const time_t now = now_epoch_ms / SECOND_MS + moment->zone_seconds;
    struct tm day;
    tzset();
    (moment->has_zone ? gmtime_r : localtime_r)(&now, &day);
    day.tm_mday -= days_ago;
    timegm(&day);
    copy_day(moment, &day);
}

static bool read_moment(const char *at, int64_t now_epoch_ms, struct moment *moment)
{
    *moment = (struct moment){0};
    const bool has_date = take_date(&at, &moment->fields);
    const bool is_yesterday = !has_date && take_word(&at, "yesterday");
    moment->has_day = has_date || is_yesterday || take_word(&at, "today");
    const bool needs_clock = !moment->has_day || (has_date && take_char(&at, "Tt"));
    skip_spaces(&at);
    if (!take_clock(&at, has_date, moment) && needs_clock)
        return false;
    take_zone(&at, moment);
    if (!has_date)
        set_day(moment, now_epoch_ms, is_yesterday);
    return is_at_end(at);
}

static bool is_same(const struct tm *a, const struct tm *b)
{
    return a->tm_year == b->tm_year && a->tm_mon == b->tm_mon && a->tm_mday == b->tm_mday &&
           a->tm_hour == b->tm_hour && a->tm_min == b->tm_min && a->tm_sec == b->tm_sec;
}

/* Around a change of the clocks, a local time may have come twice, or not at all. It is tried with
 * the offsets of the day before and the day after. */
static int from_local(const char *text, const struct tm *fields, time_t *seconds)
{
    const time_t as_utc = *seconds;
    int found = 0;
    tzset();
    for (int side = -1; side <= 1; side += 2) {
        struct tm local;
        const time_t nearby = as_utc + side * DAY_MS / SECOND_MS;
        const time_t candidate = localtime_r(&nearby, &local) ? as_utc - local.tm_gmtoff : as_utc;
        if (localtime_r(&candidate, &local) && is_same(&local, fields) &&
            (found == 0 || candidate != *seconds)) {
            *seconds = candidate;
            found++;
        }
    }
    if (found == 1)
        return 0;
    return lgn_fail(-EINVAL,
                    "\"%s\" %s here, as the clocks changed; add a zone, such as Z or +01:00", text,
                    found ? "came twice" : "never came");
}

static int fail_unreadable(const char *text)
{
    const char *at = text;
    int number;
    if (isdigit((unsigned char)*text) && is_capital_m(text + strspn(text, "0123456789.")))
        return lgn_fail(-EINVAL,
                        "\"%s\" is ambiguous; write minutes as m, months as so many days (d), and "
                        "a position in digits alone",
                        text);
    if (take_digits(&at, 1, 2, &number) && take_char(&at, "/.-") &&
        take_digits(&at, 1, 2, &number) && (*at == '/' || *at == '.' || *at == '-' || !*at))
        return lgn_fail(-EINVAL,
                        "\"%s\" is ambiguous, since either the day or the month may come first; "
                        "write the year, the month and then the day, as in 2026-01-31",
                        text);
    return lgn_fail(-EINVAL,
                    "\"%s\" is not a time; write one like 2026-01-31T09:30:00Z, "
                    "\"2026-01-31 09:30\", 09:30, 10m or \"2h ago\"",
                    text);
}

static int resolve(const char *text, const struct moment *moment, int64_t *epoch_ms)
{
    struct tm normal = moment->fields;
    time_t seconds = timegm(&normal);
    if (!is_same(&normal, &moment->fields))
        return lgn_fail(-EINVAL, "\"%s\" is not on the calendar or the clock; check its numbers",
                        text);
    if (!moment->has_zone && from_local(text, &moment->fields, &seconds) < 0)
        return -EINVAL;
    *epoch_ms = (seconds - moment->zone_seconds) * SECOND_MS + moment->fraction_ns / LGN_MS;
    return 0;
}

int lgn_parse_time(const char *text, int64_t now_epoch_ms, int64_t *epoch_ms)
{
    skip_spaces(&text);
    const char *after_now = text;
    int64_t age_ms = 0;
    if ((take_word(&after_now, "now") && is_at_end(after_now)) || read_age(text, &age_ms)) {
        *epoch_ms = now_epoch_ms - age_ms;
        return 0;
    }
    struct moment moment;
    return read_moment(text, now_epoch_ms, &moment) ? resolve(text, &moment, epoch_ms)
                                                    : fail_unreadable(text);
}

int lgn_parse_end_time(const char *text, const char *start, int64_t now_epoch_ms, int64_t *epoch_ms)
{
    skip_spaces(&text);
    struct moment end, begin;
    if (!start || !read_moment(text, now_epoch_ms, &end) || end.has_day)
        return lgn_parse_time(text, now_epoch_ms, epoch_ms);
    skip_spaces(&start);
    int64_t start_ms = 0;
    if (lgn_parse_time(start, now_epoch_ms, &start_ms) < 0)
        return -EINVAL;
    /* The day as it was typed, whatever its zone. An age names none, so it is where that falls. */
    if (read_moment(start, now_epoch_ms, &begin))
        copy_day(&end, &begin.fields);
    else
        set_day(&end, lgn_max(start_ms, 0), 0);
    const int rc = resolve(text, &end, epoch_ms);
    if (rc < 0 || *epoch_ms >= start_ms)
        return rc;
    return lgn_fail(-EINVAL,
                    "\"%s\" is taken on the day of \"%s\", and is earlier than that; to end on "
                    "a later day, name it, as in \"today %s\"",
                    text, start, text);
}

int64_t lgn_time_in_ns(const char *text, int64_t now_epoch_ns, int64_t epoch_ms)
{
    skip_spaces(&text);
    struct moment moment;
    const int64_t finer_ns =
        read_moment(text, now_epoch_ns / LGN_MS, &moment) ? moment.fraction_ns : now_epoch_ns;
    return epoch_ms < 0                     ? 0
           : epoch_ms >= INT64_MAX / LGN_MS ? INT64_MAX
                                            : epoch_ms * LGN_MS + finer_ns % LGN_MS;
}
