#include "server/layout.h"

#include <inttypes.h>

#include "archive/archive.h"
#include "base/log.h"
#include "driver/driver.h"

/* Below these, another thread would take a core from publishers, subscribers or the recorder. */
enum { CORES_FOR_TWO_THREADS = 4, CORES_FOR_THREE_THREADS = 6 };

/* The kernel's shortest. A yield gives away the rest of a slice, and a thread that wakes takes its
 * core at once only from one with longer slices. So the driver gets ahead of the recorder. */
#define DRIVER_SLICE_NS (100 * LGN_US)

enum {
    CONDUCTOR = 1 << LGN_CONDUCTOR,
    SENDER = 1 << LGN_SENDER,
    RECEIVER = 1 << LGN_RECEIVER,
    ARCHIVE = 1 << LGN_ARCHIVE_CONDUCTOR,
    RECORDER = 1 << LGN_ARCHIVE_RECORDER,
    REPLAYER = 1 << LGN_ARCHIVE_REPLAYER,
};

static bool is_tuned(const struct lgn_thread_config *thread)
{
    return thread->idle || thread->cpu >= 0;
}

/* Whoever tunes a thread means it to exist, since Aeron's own default is DEDICATED. */
static const char *driver_mode(const struct lgn_server_config *config, int cores)
{
    if (config->driver_threading)
        return config->driver_threading;
    if (is_tuned(&config->sender) || is_tuned(&config->receiver))
        return "DEDICATED";
    if (config->network.idle)
        return "SHARED_NETWORK";
    if (config->shared.idle && !config->conductor.idle)
        return "SHARED";
    if (cores >= CORES_FOR_THREE_THREADS)
        return "DEDICATED";
    return cores >= CORES_FOR_TWO_THREADS || config->conductor.idle ? "SHARED_NETWORK" : "SHARED";
}

static void add(struct lgn_layout *layout, const char *name, unsigned agents,
                struct lgn_thread_config config)
{
    layout->threads[layout->count++] = (struct lgn_thread_plan){name, agents, config};
}

static struct lgn_thread_config on_cpu(struct lgn_thread_config thread, int64_t cpu)
{
    thread.cpu = cpu;
    return thread;
}

void lgn_layout_check_pin(const struct lgn_layout *layout, const char *agent, int64_t cpu)
{
    for (int i = 0; i < layout->count; i++)
        if (layout->threads[i].config.cpu == cpu)
            return;
    if (cpu >= 0)
        lgn_log(LGN_LOG_WARNING,
                "the %s is not pinned to CPU %" PRId64
                ": in %s mode it shares a thread; use DEDICATED",
                agent, cpu, layout->mode);
}

struct lgn_layout lgn_driver_layout(const struct lgn_server_config *config, int cores)
{
    struct lgn_layout layout = {.mode = driver_mode(config, cores), .slice_ns = DRIVER_SLICE_NS};
    if (strcmp(layout.mode, "SHARED") == 0) {
        add(&layout, "driver", CONDUCTOR | SENDER | RECEIVER,
            on_cpu(config->shared, config->conductor.cpu));
        return layout;
    }
    add(&layout, "conductor", CONDUCTOR, config->conductor);
    if (strcmp(layout.mode, "SHARED_NETWORK") == 0) {
        add(&layout, "network", SENDER | RECEIVER, on_cpu(config->network, config->sender.cpu));
    } else {
        add(&layout, "sender", SENDER, config->sender);
        add(&layout, "receiver", RECEIVER, config->receiver);
    }
    return layout;
}

static struct lgn_thread_config or_archive_idle(struct lgn_thread_config thread,
                                                const struct lgn_server_config *config)
{
    if (!thread.idle)
        thread.idle = config->archive_conductor.idle;
    return thread;
}

struct lgn_layout lgn_archive_layout(const struct lgn_server_config *config, int cores)
{
    const char *mode = config->archive_threading;
    struct lgn_layout layout = {.mode = mode ? mode : "DEDICATED"};
    if (strcmp(layout.mode, "SHARED") == 0) {
        add(&layout, "archive", ARCHIVE | RECORDER | REPLAYER, config->archive_conductor);
        return layout;
    }
    const bool replayer_apart =
        mode || is_tuned(&config->replayer) || cores >= CORES_FOR_TWO_THREADS;
    add(&layout, "archive", replayer_apart ? ARCHIVE : ARCHIVE | REPLAYER,
        config->archive_conductor);
    add(&layout, "recorder", RECORDER, or_archive_idle(config->recorder, config));
    if (replayer_apart)
        add(&layout, "replayer", REPLAYER, or_archive_idle(config->replayer, config));
    return layout;
}
