#include "cli/io/terminal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/io/signals.h"
#include "wire/damage.h"
#include "wire/gap_text.h"

enum { LINE_MAX_BYTES = 4096, BAR_WIDTH = 24 };

static bool is_progress_shown;
static int64_t progress_due_ns;

static bool is_terminal(void)
{
    static int known = -1;
    if (known < 0)
        known = isatty(STDERR_FILENO);
    return known;
}

void lgn_cli_clear_progress(void)
{
    if (is_progress_shown)
        (void)fputs("\r\033[K", stderr);
    is_progress_shown = false;
}

LGN_PRINTF(2, 0) static const char *compose(char *line, const char *format, va_list arguments)
{
    char raw[LINE_MAX_BYTES];
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    return lgn_escape(lgn_span_of(raw), line, LINE_MAX_BYTES);
}

LGN_PRINTF(1, 0) static void say(const char *format, va_list arguments)
{
    char line[LINE_MAX_BYTES];
    lgn_cli_clear_progress();
    (void)fprintf(stderr, "%s\n", compose(line, format, arguments));
}

void lgn_cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void lgn_cli_hint(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (is_terminal())
        say(format, arguments);
    va_end(arguments);
}

bool lgn_cli_is_progress_due(void)
{
    return is_terminal() && lgn_monotonic_ns() >= progress_due_ns;
}

void lgn_cli_progress(const char *format, ...)
{
    if (!lgn_cli_is_progress_due())
        return;
    char line[LINE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    compose(line, format, arguments);
    va_end(arguments);

    struct winsize size = {0}; /* A line that wrapped could not be replaced. */
    const int width =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
    (void)fprintf(stderr, "\r%.*s\033[K", width - 1, line);
    is_progress_shown = true;
    progress_due_ns = lgn_monotonic_ns() + LGN_CLI_NAP_NS;
}

void lgn_cli_progress_bar(const char *what, int64_t done, int64_t total, const char *detail)
{
    const double share = done < total ? (double)lgn_max(done, 0) / (double)total : 1;
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < share * BAR_WIDTH ? '#' : '.';
    lgn_cli_progress("%s [%s] %3d%%  %s", what, bar, (int)(share * 100), detail);
}

/* Unbuffered, so that no copy of a secret stays behind. */
static int read_line(char *line, size_t capacity)
{
    const ssize_t length = read(STDIN_FILENO, line, capacity - 1);
    if (lgn_cli_is_interrupted())
        return LGN_CLI_INTERRUPTED;
    line[lgn_max(length, 0)] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    return 0;
}

void lgn_cli_say_gap(void *context, const struct lgn_gap *gap)
{
    (void)context;
    char text[LGN_GAP_WORDS_MAX];
    lgn_cli_say("Going on past a %sgap: %s.", gap->is_known ? "" : "possible ",
                lgn_gap_words(gap, text));
}

int lgn_cli_advise_on_damage(int result)
{
    if ((result != -EBADMSG && result != -EREMOTEIO) || !strstr(lgn_errmsg(), LGN_DAMAGE_WORDS))
        return result;
    return lgn_fail(result, "%s, and --skip-gaps goes on from there", lgn_errmsg());
}

int lgn_cli_confirm(const char *question)
{
    if (!isatty(STDIN_FILENO))
        return 0;
    char answer[256];
    (void)fprintf(stderr, "%s [y/N] ", question);
    const int rc = read_line(answer, sizeof answer);
    if (rc < 0 || lgn_is_one_of(answer, "y yes"))
        return rc;
    return lgn_fail(-EINTR, "cancelled; nothing was deleted");
}

int lgn_cli_ask_secret(const char *prompt, char *secret, size_t capacity)
{
    struct termios shown;
    if (tcgetattr(STDIN_FILENO, &shown) < 0)
        return lgn_fail(-ENOTTY, "there is no terminal to ask for the secret on; use --login-file");
    struct termios hidden = shown;
    hidden.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    (void)fputs(prompt, stderr);
    const int rc = read_line(secret, capacity);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &shown);
    (void)fputc('\n', stderr);
    return rc;
}

struct lgn_words lgn_cli_integer(int64_t value)
{
    struct lgn_words words;
    lgn_format(words.text, sizeof words.text, "%" PRId64, value);
    return words;
}

struct lgn_words lgn_cli_position(int64_t position)
{
    return position < 0 ? (struct lgn_words){"-"} : lgn_cli_integer(position);
}

struct lgn_words lgn_cli_count(int64_t count)
{
    const struct lgn_words plain = lgn_cli_integer(count);
    struct lgn_words words = {{0}};
    char *out = words.text;
    for (const char *digit = plain.text; *digit; digit++) {
        *out++ = *digit;
        if (*digit != '-' && digit[1] && strlen(digit + 1) % 3 == 0)
            *out++ = ',';
    }
    return words;
}
