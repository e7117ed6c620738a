#include "monitor/amount.h"

#include "base/text.h"

struct lgn_amount lgn_amount_of_bytes(int64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double count = (double)bytes;
    size_t unit = 0;
    for (; count >= 1024; unit++)
        count /= 1024;
    struct lgn_amount amount;
    lgn_format(amount.text, sizeof amount.text, "%.*f %s", unit > 0, count, units[unit]);
    return amount;
}
