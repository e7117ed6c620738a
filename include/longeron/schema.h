/**
 * Decodes recorded messages into Arrow columns, by a schema of FIX Simple Binary Encoding (SBE).
 * docs/sbe.md says what each of SBE's types becomes.
 *
 * Link with liblongeron-reader or liblongeron-server. Results work as in longeron.h.
 *
 *     lgn_schema_open(&schema, "market.xml");
 *     lgn_decoder_open(&decoder, schema, type, NULL, 0);
 *     if (lgn_schema_identify(schema, message, &header) == 0 && header.type == type)
 *         lgn_decoder_add(decoder, message, 1);
 *     lgn_decoder_take(decoder, &array);
 *
 * Threads. Any may share a schema. A decoder belongs to one at a time.
 */
#ifndef LONGERON_SCHEMA_H
#define LONGERON_SCHEMA_H

#include "archive.h"

#ifdef __cplusplus
extern "C" {
#endif

struct lgn_schema;
struct lgn_decoder;

/* Those of Arrow's C data interface. Any Arrow library's header defines them. */
struct ArrowSchema;
struct ArrowArray;

/* ---- Schemas ---- */

/**
 * Reads a schema's XML file, and the local files that it includes.
 *
 * @return 0, a failure to read a file, or -EINVAL. lgn_errmsg() names the file and the line.
 */
LGN_API int lgn_schema_open(struct lgn_schema **schema, const char *path);

/** Close its decoders first. NULL is fine. */
LGN_API void lgn_schema_close(struct lgn_schema *schema);

/** Types of message, and the fields of each, count from 0 in the file's order. NULL past the end.
 */
LGN_API const char *lgn_schema_type_name(const struct lgn_schema *schema, int type);
LGN_API const char *lgn_schema_field_name(const struct lgn_schema *schema, int type, int field);

/** The type of a message that a later version of the schema has added. */
#define LGN_UNKNOWN_TYPE (-1)

struct lgn_schema_header {
    int64_t template_id, version;
    int type; /**< Or LGN_UNKNOWN_TYPE. */
};

/**
 * Reads a message's header.
 *
 * @return 0, or -EPROTO if the message is too short, is of another schema, or has a template that
 *   the schema lacks and is no newer than it. lgn_errmsg() names its recording and position.
 */
LGN_API int lgn_schema_identify(const struct lgn_schema *schema,
                                const struct lgn_recorded_message *message,
                                struct lgn_schema_header *header);

/* ---- Decoders ---- */

/**
 * Makes a column for each of `fields` of one type of message, or for NULL, for all of them.
 *
 * @return 0, or -EINVAL for a type or a field that there is not, or a field named twice.
 */
LGN_API int lgn_decoder_open(struct lgn_decoder **decoder, const struct lgn_schema *schema,
                             int type, const int *fields, size_t field_count);

/** NULL is fine. What it has described or given stays valid. */
LGN_API void lgn_decoder_close(struct lgn_decoder *decoder);

/**
 * Adds a row for each message, which must be of the decoder's type. It keeps no pointer to them.
 * Many in one call are much faster than one at a time.
 *
 * @return How many it added: fewer than `count` if the next does not fit, or once the call has
 *   added 16 MiB. If the first does not fit, -EPROTO, and lgn_errmsg() names its recording and
 *   position. The rows before a failure stay, and more may be added after it.
 */
LGN_API int lgn_decoder_add(struct lgn_decoder *decoder,
                            const struct lgn_recorded_message *messages, int count);

/** About how many bytes the rows take. */
LGN_API size_t lgn_decoder_size(const struct lgn_decoder *decoder);

/** Fills in a struct type with a child for each column. Release it as Arrow says. */
LGN_API int lgn_decoder_describe(const struct lgn_decoder *decoder, struct ArrowSchema *type);

/**
 * Hands over the rows, uncopied, as an array of that type. Release it as Arrow says. The decoder is
 * then empty, even after -ENOMEM.
 */
LGN_API int lgn_decoder_take(struct lgn_decoder *decoder, struct ArrowArray *array);

#ifdef __cplusplus
}
#endif

#endif
