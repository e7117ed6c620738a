#include "wire/udp.h"

#include <errno.h>

enum { FIRST_ENCRYPTED_TYPE = 0x08, LAST_ENCRYPTED_TYPE = 0x0A };

const struct lgn_frame lgn_filler = {
    .type = LGN_FRAME_EXTENSION, .reserved_value = INT64_C(0x314C4C49464E474C) /* "LGNFILL1" */};

int64_t lgn_receiver_id_of(uint32_t number)
{
    const uint64_t hash = (number ^ UINT64_C(0x4C474E31)) * UINT64_C(0x9E3779B97F4A7C15);
    return (int64_t)(hash >> 32 << 32 | number);
}

bool lgn_receiver_is_longeron(int64_t receiver_id)
{
    return receiver_id == lgn_receiver_id_of((uint32_t)receiver_id);
}

static bool is_filler(const uint8_t *bytes)
{
    return memcmp(bytes, (const uint8_t *)&lgn_filler, sizeof lgn_filler) == 0;
}

static bool is_data_type(uint16_t type)
{
    return type == LGN_FRAME_DATA || type == LGN_FRAME_PAD;
}

static bool is_ignored_type(uint16_t type)
{
    return type == LGN_FRAME_RESOLUTION || type == LGN_FRAME_EXTENSION ||
           (type >= FIRST_ENCRYPTED_TYPE && type <= LAST_ENCRYPTED_TYPE);
}

/* 0 for an unknown type. */
static size_t shortest_length(uint16_t type)
{
    switch (type) {
    case LGN_FRAME_NAK:
        return sizeof(struct lgn_nak_frame);
    case LGN_FRAME_STATUS:
        return LGN_STATUS_UNTAGGED_LENGTH;
    case LGN_FRAME_ERROR:
        return offsetof(struct lgn_error_frame, text);
    case LGN_FRAME_SETUP:
        return sizeof(struct lgn_setup_frame);
    case LGN_FRAME_RTTM:
        return sizeof(struct lgn_rttm_frame);
    case LGN_FRAME_RESPONSE_SETUP:
        return sizeof(struct lgn_response_setup_frame);
    default:
        return 0;
    }
}

static bool is_sane_setup(const struct lgn_setup_frame *setup)
{
    return lgn_is_term_length(setup->term_length) && lgn_is_mtu(setup->mtu) &&
           lgn_is_term_offset(setup->term_offset, setup->term_length) &&
           lgn_term_count(lgn_terms_of(setup->initial_term_id, setup->term_length),
                          setup->term_id) >= 0;
}

static bool is_sane_error(const struct lgn_error_frame *error)
{
    const int32_t room = error->header.length - (int32_t)offsetof(struct lgn_error_frame, text);
    return error->text_length >= 0 && error->text_length <= lgn_min(room, LGN_ERROR_FRAME_TEXT_MAX);
}

static bool is_sane(const union lgn_udp_frame *frame)
{
    switch (frame->header.type) {
    case LGN_FRAME_NAK:
        return lgn_nak_fits(&frame->nak, LGN_TERM_LENGTH_MAX);
    case LGN_FRAME_STATUS:
        return lgn_status_fits(&frame->status, LGN_TERM_LENGTH_MAX);
    case LGN_FRAME_ERROR:
        return is_sane_error(&frame->error);
    case LGN_FRAME_SETUP:
        return is_sane_setup(&frame->setup);
    default:
        return true;
    }
}

int lgn_udp_decode(union lgn_udp_frame *frame, const void *bytes, size_t length)
{
    struct lgn_udp_header header;
    if (length < sizeof header)
        return -EBADMSG;
    memcpy(&header, bytes, sizeof header);
    if (header.version != 0 || header.length < 0)
        return -EBADMSG;

    if (LGN_LIKELY(is_data_type(header.type))) {
        if (length % LGN_FRAME_HEADER != 0)
            return -EBADMSG;
        memcpy(&frame->data, bytes, sizeof frame->data);
        return header.type;
    }
    if (is_ignored_type(header.type))
        return -ENOTSUP;

    const size_t shortest = shortest_length(header.type);
    if (shortest == 0 || (size_t)header.length < shortest || (size_t)header.length > length)
        return -EBADMSG;
    memset(frame, 0, sizeof frame->status);
    memcpy(frame, bytes, (size_t)lgn_min(header.length, sizeof *frame));
    return is_sane(frame) ? header.type : -EBADMSG;
}

int lgn_setup_datagram_decode(struct lgn_setup_datagram *datagram, const void *bytes, size_t length)
{
    if (length < sizeof *datagram)
        return 0;
    memcpy(datagram, bytes, sizeof *datagram);
    const struct lgn_udp_header *header = &datagram->setup.header;
    const struct lgn_backlog *backlog = &datagram->backlog;
    if ((header->type != LGN_FRAME_SETUP && header->type != LGN_FRAME_EXTENSION) ||
        header->version != 0 || header->length != (int32_t)sizeof datagram->setup ||
        backlog->magic != LGN_BACKLOG_MAGIC)
        return 0;
    const bool is_sound =
        is_sane_setup(&datagram->setup) && backlog->origin >= 0 &&
        backlog->origin <= backlog->oldest && backlog->oldest <= backlog->start &&
        backlog->start <= lgn_setup_position(&datagram->setup) &&
        (backlog->origin | backlog->oldest | backlog->start) % LGN_FRAME_HEADER == 0;
    return is_sound ? 1 : -EBADMSG;
}

size_t lgn_udp_mark(uint8_t datagram[LGN_MARKED_FRAME_MAX], const void *frame,
                    enum lgn_recorder_mark mark)
{
    const size_t length = (size_t)lgn_get_i32(frame);
    memcpy(datagram, frame, length);
    if (mark == LGN_MARK_NONE)
        return length;
    lgn_put_i32(datagram + length, (int32_t)mark);
    return length + sizeof(int32_t);
}

enum lgn_recorder_mark lgn_udp_mark_of(const void *bytes, size_t length)
{
    const size_t frame_length = (size_t)lgn_get_i32(bytes);
    if (length < frame_length + sizeof(int32_t))
        return LGN_MARK_NONE;
    const int32_t word = lgn_get_i32((const uint8_t *)bytes + frame_length);
    return word == LGN_MARK_RECORDER || word == LGN_MARK_FINISHED || word == LGN_MARK_RETIRED
               ? (enum lgn_recorder_mark)word
               : LGN_MARK_NONE;
}

static bool continues(const struct lgn_frame *frame, const struct lgn_frame *first, int32_t covered)
{
    return frame->version == 0 && is_data_type(frame->type) &&
           frame->term_offset == first->term_offset + covered &&
           frame->session_id == first->session_id && frame->stream_id == first->stream_id &&
           frame->term_id == first->term_id;
}

int32_t lgn_udp_check_data(const void *bytes, size_t length, int32_t term_length)
{
    struct lgn_frame first;
    memcpy(&first, bytes, sizeof first);
    if (!lgn_is_term_offset(first.term_offset, term_length))
        return -EBADMSG;
    if (first.length == 0)
        return first.type == LGN_FRAME_DATA && length == LGN_FRAME_HEADER ? 0 : -EBADMSG;

    const int32_t room = term_length - first.term_offset;
    int32_t covered = 0;
    struct lgn_frame frame;
    do {
        memcpy(&frame, (const uint8_t *)bytes + covered, sizeof frame);
        if (frame.length < LGN_FRAME_HEADER || frame.length > room - covered ||
            !continues(&frame, &first, covered))
            return is_filler((const uint8_t *)bytes + covered) ? covered : -EBADMSG;
        covered += lgn_frame_extent(frame.length);
    } while ((size_t)covered < length);
    return (size_t)covered == length || frame.type == LGN_FRAME_PAD ? covered : -EBADMSG;
}

bool lgn_status_fits(const struct lgn_status_frame *status, int32_t term_length)
{
    return lgn_is_term_offset(status->term_offset, term_length) && status->window >= 0 &&
           status->window <= term_length / 2;
}

bool lgn_nak_fits(const struct lgn_nak_frame *nak, int32_t term_length)
{
    return lgn_is_term_offset(nak->term_offset, term_length) && nak->length >= 0 &&
           nak->length <= term_length - nak->term_offset;
}

void lgn_udp_stamp(uint8_t *bytes, size_t length, int32_t offset, int64_t epoch_ns)
{
    const int64_t place = (int64_t)LGN_FRAME_HEADER + offset;
    for (size_t at = 0; at < length;) {
        struct lgn_frame frame;
        memcpy(&frame, bytes + at, sizeof frame);
        /* A publisher can still write to its log, so the length is not taken on trust. */
        if (frame.length < LGN_FRAME_HEADER || (size_t)frame.length > length - at)
            return;
        if (frame.type != LGN_FRAME_PAD && (frame.flags & LGN_FRAME_BEGIN) &&
            place + (int64_t)sizeof epoch_ns <= frame.length)
            lgn_put_i64(bytes + at + place, epoch_ns);
        at += (size_t)lgn_frame_extent(frame.length);
    }
}
