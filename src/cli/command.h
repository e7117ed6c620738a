/* The command table. A row gives a command's parsing, its --help and its suggestions. */
#pragma once

#include "base/error.h"
#include "server/settings/settings.h"
#include "wire/uri.h"

/* A command returns 0, a failure with its message set, or one of these. */
enum {
    LGN_CLI_USAGE = -10001,           /* The message is set, and the exit status is 2. */
    LGN_CLI_INTERRUPTED = -ECANCELED, /* A signal came before the work was done. */
    LGN_CLI_READER_GONE = -10003,     /* Standard output was closed, which is no failure. */
    LGN_CLI_FAILED = -10004,          /* The failure has been told already. */
};

enum { LGN_CLI_OPTIONS_MAX = 32, LGN_CLI_OPERANDS_MAX = 2, LGN_CLI_VALUES_MAX = 2 };
enum { LGN_CLI_REPEATS_MAX = 1024 };

struct lgn_cli_option {
    const char *name;
    /* One word for each value that it takes, or NULL. One option of a command may end in "...",
     * and can then be repeated. */
    const char *values;
    const char *help;
};

struct lgn_cli_arguments;

struct lgn_cli_command {
    const char *name;
    const char *operands; /* For the usage line. */
    int min_operands, max_operands;
    const char *summary, *details, *example;
    struct lgn_cli_option options[LGN_CLI_OPTIONS_MAX];
    bool takes_settings; /* The settings' flags, -Dname=value and .properties files. */
    int (*run)(const struct lgn_cli_arguments *arguments);
};

extern const struct lgn_cli_command lgn_demo_command, lgn_serve_command, lgn_pub_command,
    lgn_sub_command, lgn_record_command, lgn_list_command, lgn_gaps_command, lgn_replay_command,
    lgn_replicate_command, lgn_backup_command, lgn_truncate_command, lgn_purge_command,
    lgn_verify_command, lgn_stat_command, lgn_errors_command, lgn_top_command, lgn_doctor_command,
    lgn_bench_command, lgn_add_user_command, lgn_remove_user_command, lgn_manual_command,
    lgn_completion_command, lgn_role_command, lgn_promote_command, lgn_drop_standby_command,
    lgn_thaw_command, lgn_restore_command;

struct lgn_cli_arguments {
    const struct lgn_cli_command *command;
    const struct lgn_cli_command *const *all_commands; /* Ends with NULL. */
    const char *operands[LGN_CLI_OPERANDS_MAX];
    const char *values[LGN_CLI_OPTIONS_MAX][LGN_CLI_VALUES_MAX];
    const char *repeats[LGN_CLI_REPEATS_MAX]; /* All the values of the option that can be. */
    size_t repeat_count;
    struct lgn_settings settings;
    bool wants_help, wants_all_help;
};

#define LGN_CLI_JSON_OPTION                                                                        \
    {                                                                                              \
        "json", NULL, "Print one JSON value."                                                      \
    }

/* `words` ends with NULL. Free the settings whatever the result. */
int lgn_cli_parse(struct lgn_cli_arguments *arguments, const struct lgn_cli_command *command,
                  char **words, bool is_aeronmd);

/* In any argument that is a channel. The driver warns too, but once, and in its own log. */
void lgn_cli_warn_of_unknown_parameters(const struct lgn_cli_arguments *arguments);

/* An option's value; "" if it takes none; NULL if it was not given, or is not this command's. */
const char *lgn_cli_option(const struct lgn_cli_arguments *arguments, const char *name);
const char *lgn_cli_second_value(const struct lgn_cli_arguments *arguments, const char *name);

/* --archive-dir, or else where `serve` would keep its archive. */
const char *lgn_cli_archive_dir(const struct lgn_cli_arguments *arguments);

/* Each fails with LGN_CLI_USAGE, naming the value as `what`. NULL text leaves `*value` alone. */
int lgn_cli_number(const char *what, const char *text, int64_t *value);    /* 0 or more. */
int lgn_cli_moment(const char *what, const char *text, int64_t *epoch_ms); /* 1 or more. */
/* --since and --until, likewise. */
int lgn_cli_time_range(const struct lgn_cli_arguments *arguments, int64_t *since_epoch_ms,
                       int64_t *until_epoch_ms);
int lgn_cli_stream_id(const char *text, int32_t *stream_id);

/* Likewise, for the option `name`. The bounds are durations too, and `most` may be NULL. */
int lgn_cli_duration(const struct lgn_cli_arguments *arguments, const char *name, const char *least,
                     const char *most, int64_t *ns);

/* How messages are laid out in a pipe or a file. */
enum lgn_cli_format { LGN_FORMAT_LINES, LGN_FORMAT_BINARY, LGN_FORMAT_RAW, LGN_FORMAT_JSON };

/* From --format, whose choices end at `last`. */
int lgn_cli_format(const struct lgn_cli_arguments *arguments, enum lgn_cli_format last,
                   enum lgn_cli_format *format);

#define LGN_CLI_OUTPUT_FORMAT_OPTION                                                               \
    {                                                                                              \
        "format", "lines|binary|raw|json",                                                         \
            "lines (the default), binary (a 32-bit little-endian length before each), raw "        \
            "(payloads only) or json (one object a line)."                                         \
    }

struct lgn_cli_stream {
    const char *channel;
    int32_t id;
    struct lgn_uri uri;
};

int lgn_cli_stream(const char *channel, const char *id, struct lgn_cli_stream *stream);

/* Whether `known` is what someone who typed `typed` may have meant, and better than `*best`. */
bool lgn_cli_is_closer(const char *typed, const char *known, size_t *best);

/* A setting's help, with its default. */
const char *lgn_cli_setting_help(const struct lgn_setting *row, char *text, size_t capacity);

void lgn_cli_print_overview(const struct lgn_cli_command *const *commands);
void lgn_cli_print_help(const struct lgn_cli_command *command, bool all);
