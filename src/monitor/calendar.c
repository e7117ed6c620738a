#include "monitor/calendar.h"

#include <time.h>

#include "base/text.h"

const char *lgn_format_time(int64_t epoch_ms, char text[LGN_TIME_TEXT_MAX])
{
    const time_t seconds = epoch_ms / 1000;
    struct tm calendar;
    if (epoch_ms < 0 || !gmtime_r(&seconds, &calendar)) {
        lgn_format(text, LGN_TIME_TEXT_MAX, "-");
        return text;
    }
    const size_t length = strftime(text, LGN_TIME_TEXT_MAX, "%Y-%m-%dT%H:%M:%S", &calendar);
    lgn_format(text + length, LGN_TIME_TEXT_MAX - length, ".%03dZ", (int)(epoch_ms % 1000));
    return text;
}
