/* The frames that drivers exchange over UDP, and the checks that every datagram must pass.
 *
 * The structs are the wire layouts: send one as it is, for the length in its header.
 */
#pragma once

#include "wire/frame.h"

#define LGN_PACKED __attribute__((packed, aligned(4)))

enum lgn_udp_flags {
    LGN_SETUP_WANTS_RESPONSE = 0x80,
    LGN_SETUP_GROUP = 0x40,
    LGN_STATUS_SEND_SETUP = 0x80, /* Makes it an "elicit", which reports no position. */
    LGN_STATUS_END_OF_STREAM = 0x40,
    LGN_ERROR_HAS_GROUP_TAG = 0x08,
    LGN_RTTM_WANTS_REPLY = 0x80,
};

enum { LGN_STATUS_UNTAGGED_LENGTH = 36, LGN_ERROR_FRAME_TEXT_MAX = 1023 };

struct lgn_udp_header {
    int32_t length;
    uint8_t version, flags;
    uint16_t type;
};

struct lgn_setup_frame {
    struct lgn_udp_header header;
    int32_t term_offset, session_id, stream_id, initial_term_id, term_id, term_length, mtu, ttl;
};
static_assert(sizeof(struct lgn_setup_frame) == 40, "setup frame layout");

struct lgn_status_frame {
    struct lgn_udp_header header;
    int32_t session_id, stream_id, term_id, term_offset, window;
    int64_t receiver_id;
    int64_t group_tag; /* Only if the length covers it. */
} LGN_PACKED;
static_assert(offsetof(struct lgn_status_frame, group_tag) == LGN_STATUS_UNTAGGED_LENGTH,
              "status message layout");

struct lgn_nak_frame {
    struct lgn_udp_header header;
    int32_t session_id, stream_id, term_id, term_offset, length;
};
static_assert(sizeof(struct lgn_nak_frame) == 28, "NAK layout");

struct lgn_error_frame {
    struct lgn_udp_header header;
    int32_t session_id, stream_id;
    int64_t receiver_id, group_tag;
    int32_t code, text_length;
    char text[LGN_ERROR_FRAME_TEXT_MAX];
};
static_assert(offsetof(struct lgn_error_frame, text) == 40, "error frame layout");

struct lgn_rttm_frame {
    struct lgn_udp_header header;
    int32_t session_id, stream_id;
    int64_t echo_ns, delta_ns, receiver_id;
};
static_assert(sizeof(struct lgn_rttm_frame) == 40, "RTT frame layout");

struct lgn_response_setup_frame {
    struct lgn_udp_header header;
    int32_t session_id, stream_id, response_session_id;
};
static_assert(sizeof(struct lgn_response_setup_frame) == 20, "response setup layout");

union lgn_udp_frame {
    struct lgn_udp_header header;
    struct {
        struct lgn_udp_header header;
        int32_t session_id, stream_id;
    } control;             /* What every type but data, padding and setup begins with. */
    struct lgn_frame data; /* The first header of a datagram. */
    struct lgn_setup_frame setup;
    struct lgn_status_frame status;
    struct lgn_nak_frame nak;
    struct lgn_error_frame error;
    struct lgn_rttm_frame rttm;
    struct lgn_response_setup_frame response_setup;
};

static inline struct lgn_udp_header lgn_udp_header_of(enum lgn_frame_type type, uint8_t flags,
                                                      size_t length)
{
    return (struct lgn_udp_header){(int32_t)length, 0, flags, (uint16_t)type};
}

static inline bool lgn_status_has_group_tag(const struct lgn_status_frame *status)
{
    return status->header.length >= (int32_t)sizeof *status;
}

static inline bool lgn_is_term_offset(int32_t offset, int32_t term_length)
{
    return offset >= 0 && offset < term_length && offset % LGN_FRAME_HEADER == 0;
}

/* Copies out a datagram's first frame, after the checks that need no knowledge of its stream.
 * Returns its type, -ENOTSUP for a type that is to be ignored, or -EBADMSG. Sets no text. */
int lgn_udp_decode(union lgn_udp_frame *frame, const void *bytes, size_t length);

/* Checks every frame of a datagram that decoded as data or padding. Returns the bytes of stream
 * that it covers, which a final padding frame makes more than `length` and a filler less, 0 for a
 * heartbeat, or -EBADMSG. Sets no text. */
int32_t lgn_udp_check_data(const void *bytes, size_t length, int32_t term_length);

/* The checks that are left once the stream's term length is known. */
bool lgn_status_fits(const struct lgn_status_frame *status, int32_t term_length);
bool lgn_nak_fits(const struct lgn_nak_frame *nak, int32_t term_length);

/* Longeron's first extension. To Aeron a receiver id is any number; in ours the upper half is a
 * hash of the lower. A data datagram for such a receiver may go on, after its frames, with this
 * header and any bytes, which are ignored. */
int64_t lgn_receiver_id_of(uint32_t number);
bool lgn_receiver_is_longeron(int64_t receiver_id);
extern const struct lgn_frame lgn_filler;

/* Longeron's second extension, for recorders that resume. Its parts follow a frame in the same
 * datagram, where Aeron reads nothing. */
#define LGN_NO_POSITION INT64_C(-1)
#define LGN_BACKLOG_MAGIC INT64_C(0x31474F4C424E474C) /* "LGNBLOG1" */

/* A setup frame that is for recorders alone has this type, which Aeron ignores. */
enum { LGN_FRAME_EXTENSION = 0xFFFF };

/* It follows a setup frame. origin <= oldest <= start <= the frame's position. */
struct lgn_backlog {
    int64_t magic;
    int64_t origin;  /* Where the publisher began. */
    int64_t oldest;  /* NAKs are answered from here on. It may lie inside a frame. */
    int64_t start;   /* The oldest frame that will still be there when an image has been made. */
    int64_t refused; /* It was asked for, and no frame starts there. Or LGN_NO_POSITION. */
};

struct lgn_setup_datagram {
    struct lgn_setup_frame setup;
    struct lgn_backlog backlog;
};
static_assert(sizeof(struct lgn_setup_datagram) == 80, "setup datagram layout");

static inline int64_t lgn_setup_position(const struct lgn_setup_frame *setup)
{
    return lgn_position(lgn_terms_of(setup->initial_term_id, setup->term_length), setup->term_id,
                        setup->term_offset);
}

/* Copies out a datagram that is a setup frame, of either type, with a backlog. Returns 1, or 0 if
 * it is anything else, or -EBADMSG. Sets no text. */
int lgn_setup_datagram_decode(struct lgn_setup_datagram *datagram, const void *bytes,
                              size_t length);

/* It follows a recorder's status message, or a NAK that asks for backlog and reports no loss. */
enum lgn_recorder_mark {
    LGN_MARK_NONE,
    LGN_MARK_RECORDER = 0x524E474C, /* "LGNR" */
    LGN_MARK_FINISHED = 0x464E474C, /* "LGNF": it has also seen the end of the stream. */
    LGN_MARK_RETIRED = 0x584E474C,  /* "LGNX": it has been stopped for good, so wait no more. */
};
enum { LGN_MARKED_FRAME_MAX = sizeof(struct lgn_status_frame) + sizeof(int32_t) };

/* Copies a status message or a NAK with any mark, and returns the datagram's length. */
size_t lgn_udp_mark(uint8_t datagram[LGN_MARKED_FRAME_MAX], const void *frame,
                    enum lgn_recorder_mark mark);

/* Of a datagram that decoded as a status message or a NAK. */
enum lgn_recorder_mark lgn_udp_mark_of(const void *bytes, size_t length);

/* The most that one marked NAK gets: what stock's defaults allow an ordinary one. */
static inline int32_t lgn_longest_pull(bool group)
{
    return (int32_t)(group ? 512 * LGN_KIB : 2 * LGN_MIB);
}

/* Where a timestamp goes: an offset in the payload, or one of these. */
enum { LGN_TIMESTAMP_OFF = -1, LGN_TIMESTAMP_RESERVED = -8 };

/* Stamps each frame of a valid datagram that begins a message and has room. */
void lgn_udp_stamp(uint8_t *bytes, size_t length, int32_t offset, int64_t epoch_ns);
