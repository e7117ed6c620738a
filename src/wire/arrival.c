#include "wire/arrival.h"

#include "base/clock.h"
#include "base/error.h"
#include "wire/frame.h"

enum { NUMBER_MAX = 10, PACKED_MAX = 4 * NUMBER_MAX };

static char *put_number(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

int lgn_arrivals_pack(const struct lgn_arrival *arrivals, int count, char *bytes, size_t *length)
{
    struct lgn_arrival last = {0};
    char *at = bytes;
    int packed = 0;
    for (; packed < count && at - bytes <= LGN_ARRIVAL_BYTES_MAX - PACKED_MAX; packed++) {
        const struct lgn_arrival *next = &arrivals[packed];
        const bool differs = next->shift_ns != last.shift_ns || next->wait_us != last.wait_us ||
                             next->is_untimed != last.is_untimed;
        at = put_number(at, (uint64_t)(next->position - last.position) / LGN_FRAME_HEADER * 2 +
                                differs);
        at = put_number(at, (uint64_t)next->time_ns - (uint64_t)last.time_ns);
        if (differs)
            at = put_number(put_number(at, (uint64_t)next->shift_ns),
                            (uint64_t)next->wait_us * 2 + next->is_untimed);
        last = *next;
    }
    *length = (size_t)(at - bytes);
    return packed;
}

static inline bool take_number(struct lgn_span *rest, uint64_t *number)
{
    *number = 0;
    for (int bits = 0; rest->length > 0 && bits < 64; bits += 7) {
        const uint8_t byte = (uint8_t)*rest->bytes++;
        rest->length--;
        *number |= (uint64_t)(byte & 0x7F) << bits;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Each turns the arrival before into the next. */
static bool take_packed(struct lgn_span *rest, struct lgn_arrival *arrival)
{
    uint64_t head = 0, rise_ns = 0, shift_ns = 0, wait = 0;
    if (!take_number(rest, &head) || !take_number(rest, &rise_ns))
        return false;
    arrival->position = (int64_t)((uint64_t)arrival->position + head / 2 * LGN_FRAME_HEADER);
    arrival->time_ns = (int64_t)((uint64_t)arrival->time_ns + rise_ns);
    if (head % 2 == 0)
        return true;
    if (!take_number(rest, &shift_ns) || !take_number(rest, &wait))
        return false;
    arrival->shift_ns = (int64_t)shift_ns;
    arrival->wait_us = (uint32_t)(wait / 2);
    arrival->is_untimed = wait % 2;
    return wait / 2 <= UINT32_MAX;
}

static bool take_plain(struct lgn_span *rest, struct lgn_arrival *arrival)
{
    struct lgn_plain_arrival plain;
    if (rest->length < sizeof plain)
        return false;
    memcpy(&plain, rest->bytes, sizeof plain);
    *rest = (struct lgn_span){rest->bytes + sizeof plain, rest->length - sizeof plain};
    arrival->position = plain.position;
    return !__builtin_mul_overflow(plain.epoch_ms, LGN_MS, &arrival->time_ns);
}

int lgn_arrivals_decode(struct lgn_arrival_page *page, enum lgn_arrival_form form,
                        struct lgn_span bytes)
{
    struct lgn_arrival arrival = {0};
    int64_t before = -1;
    for (page->count = 0; bytes.length > 0; before = arrival.position) {
        const bool is_whole = form == LGN_ARRIVALS_PACKED ? take_packed(&bytes, &arrival)
                                                          : take_plain(&bytes, &arrival);
        if (!is_whole || page->count == LGN_ARRIVALS_MAX || arrival.position <= before ||
            arrival.position >= page->next_position || arrival.time_ns <= 0) {
            page->count = 0;
            return lgn_fail(-EBADMSG,
                            "the archive sent malformed arrival times; check its version");
        }
        page->arrivals[page->count++] = arrival;
    }
    return 0;
}
