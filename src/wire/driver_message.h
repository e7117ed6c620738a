/* Commands from clients to the driver, and its responses.
 *
 * Each struct has the fields of all its types; a type uses those that driver_message.c lists for
 * it. Decoded spans point into the message.
 */
#pragma once

#include "base/span.h"

enum lgn_command_type {
    LGN_ADD_PUBLICATION = 0x01,           /* stream_id, text: channel */
    LGN_REMOVE_PUBLICATION = 0x02,        /* registration_id, flags */
    LGN_ADD_EXCLUSIVE_PUBLICATION = 0x03, /* stream_id, text: channel */
    LGN_ADD_SUBSCRIPTION = 0x04,          /* stream_id, text: channel */
    LGN_REMOVE_SUBSCRIPTION = 0x05,       /* registration_id */
    LGN_CLIENT_KEEPALIVE = 0x06,
    LGN_ADD_DESTINATION = 0x07,    /* registration_id, text: channel */
    LGN_REMOVE_DESTINATION = 0x08, /* registration_id, text: channel */
    LGN_ADD_COUNTER = 0x09,        /* type_id, key, text: label */
    LGN_REMOVE_COUNTER = 0x0A,     /* registration_id */
    LGN_CLIENT_CLOSE = 0x0B,
    LGN_ADD_RCV_DESTINATION = 0x0C,      /* registration_id, text: channel */
    LGN_REMOVE_RCV_DESTINATION = 0x0D,   /* registration_id, text: channel */
    LGN_TERMINATE_DRIVER = 0x0E,         /* key: token */
    LGN_ADD_STATIC_COUNTER = 0x0F,       /* registration_id, type_id, key, text: label */
    LGN_REJECT_IMAGE = 0x10,             /* registration_id: the image's, position, text: reason */
    LGN_REMOVE_DESTINATION_BY_ID = 0x11, /* registration_id, destination_id */
    LGN_NEXT_SESSION_ID = 0x12,          /* stream_id */
};

enum { LGN_REMOVE_FLAG_REVOKE = 1 };

struct lgn_command {
    int32_t type;
    int64_t client_id, correlation_id;
    int64_t registration_id, destination_id, position, flags;
    int32_t stream_id, type_id;
    struct lgn_span key, text;
};

enum lgn_response_type {
    LGN_ON_ERROR = 0x0F01, /* code, text: message */
    /* registration_id: the subscription's, session_id, stream_id, counter_id: sub-pos, text: log
     * file, source. Here and in UNAVAILABLE_IMAGE, correlation_id is the image's. */
    LGN_ON_AVAILABLE_IMAGE = 0x0F02,
    /* registration_id: the original, session_id, stream_id, counter_id: pub-lmt, status_id, text:
     * log file. */
    LGN_ON_PUBLICATION_READY = 0x0F03,
    LGN_ON_OPERATION_SUCCESS = 0x0F04,
    LGN_ON_UNAVAILABLE_IMAGE = 0x0F05, /* registration_id: the subscription's, stream_id, text */
    LGN_ON_EXCLUSIVE_PUBLICATION_READY = 0x0F06,
    LGN_ON_SUBSCRIPTION_READY = 0x0F07,  /* status_id */
    LGN_ON_COUNTER_READY = 0x0F08,       /* counter_id */
    LGN_ON_UNAVAILABLE_COUNTER = 0x0F09, /* correlation_id: its registration id, counter_id */
    LGN_ON_CLIENT_TIMEOUT = 0x0F0A,      /* correlation_id: the client id */
    LGN_ON_STATIC_COUNTER = 0x0F0B,      /* counter_id */
    /* correlation_id: the original registration id, registration_id: the destination's, session_id,
     * stream_id, receiver_id, group_tag, address_type, port, address, code, text: message. */
    LGN_ON_PUBLICATION_ERROR = 0x0F0C,
    LGN_ON_NEXT_SESSION_ID = 0x0F0D, /* session_id */
};

enum lgn_driver_error {
    LGN_DRIVER_INVALID_CHANNEL = 1,
    LGN_DRIVER_UNKNOWN_SUBSCRIPTION = 2,
    LGN_DRIVER_UNKNOWN_PUBLICATION = 3,
    LGN_DRIVER_UNKNOWN_COUNTER = 5,
    LGN_DRIVER_UNKNOWN_COMMAND = 6,
    LGN_DRIVER_MALFORMED_COMMAND = 7,
    LGN_DRIVER_NOT_SUPPORTED = 8,
    LGN_DRIVER_TRY_AGAIN = 10,
    LGN_DRIVER_GENERIC_ERROR = 11,
    LGN_DRIVER_STORAGE_SPACE = 12,
    LGN_DRIVER_IMAGE_REJECTED = 13,
};

enum { LGN_ADDRESS_TYPE_IPV4 = 1, LGN_ADDRESS_TYPE_IPV6 = 2 };

struct lgn_response {
    int32_t type;
    int64_t correlation_id, registration_id, receiver_id, group_tag;
    int32_t session_id, stream_id, counter_id, status_id, code;
    uint16_t address_type, port;
    uint8_t address[16];
    struct lgn_span text, source;
};

/* Room for any message whose texts are within their own limits. */
enum { LGN_DRIVER_MESSAGE_MAX = 8192 };

/* Encoders return the length, or -EMSGSIZE. */
int lgn_command_encode(const struct lgn_command *command, void *bytes, size_t capacity);
int lgn_response_encode(const struct lgn_response *response, void *bytes, size_t capacity);

/* Decoders return 0, -ENOTSUP for an unknown type or -EBADMSG, and set no text. Even then a
 * command's client and correlation ids are filled in if it is long enough to hold them. */
int lgn_command_decode(struct lgn_command *command, int32_t type, const void *bytes, size_t length);
int lgn_response_decode(struct lgn_response *response, int32_t type, const void *bytes,
                        size_t length);
