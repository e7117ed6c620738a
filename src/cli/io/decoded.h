/* Prints SBE messages as lines of JSON, from the same columns that Arrow is given. */
#pragma once

#include "cli/io/output.h"

struct lgn_cli_decoding;

int lgn_cli_decoding_open(struct lgn_cli_decoding **decoding, const char *schema_path);

/* NULL is fine. */
void lgn_cli_decoding_close(struct lgn_cli_decoding *decoding);

/* From the first message that does not fit, it prints nothing. */
void lgn_cli_output_decoded(struct lgn_cli_output *output, struct lgn_cli_decoding *decoding,
                            const struct lgn_recorded_message *message);

/* Returns that failure, with its message set again; or if there is none, or no decoding, `result`.
 */
int lgn_cli_decoding_check(const struct lgn_cli_decoding *decoding, int result);
