#include "sim/system/servers.h"

#include <longeron/server.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "sim/system/model.h"
#include "sim/system/tier.h"
#include "store/verify.h"

static const char *const common_settings[] = {
    "term-length=64k",
    "ipc-term-length=64k",
    "segment-length=64k",
    "file-io-max-length=64k",
    "command-buffer-length=66304",
    "response-buffer-length=65664",
    "counters-buffer-length=256k",
    "error-buffer-length=64k",
    "loss-report-length=64k",
    "timer-interval=200ms",
    "client-liveness-timeout=2s",
    "unblock-timeout=2500ms",
    "driver-timeout-ms=2000",
    "image-liveness-timeout=1500ms",
    "connection-timeout=1s",
    "linger=500ms",
    "flow-receiver-timeout=1s",
    "untethered-window-limit-timeout=500ms",
    "untethered-resting-timeout=500ms",
    "connect-timeout=1500ms",
    "message-timeout=2s",
};

#define set(site, ...)                                                                             \
    do {                                                                                           \
        char *text = malloc(2 * SIM_PATH_MAX);                                                     \
        lgn_format(text, 2 * SIM_PATH_MAX, __VA_ARGS__);                                           \
        lgn_list_push(&(site)->settings, text);                                                    \
    } while (0)

void sim_site_set(struct sim_site *site, const char *setting)
{
    sim_trace("host %d has %s", site->host->number, setting);
    set(site, "%s", setting);
}

/* Either server of a pair may be the primary, so the second has the first's logins and rules. */
static const struct sim_site *model_for(const struct sim_site *site)
{
    return sim_world.is_pair && site != sim_world.sites ? sim_world.sites : NULL;
}

static void choose_retention(struct sim_site *site)
{
    const struct sim_site *model = model_for(site);
    const int64_t one_in = sim_world.is_pair ? 10 : 5;
    if (model) {
        site->retain_bytes = model->retain_bytes;
        site->retain_age_ns = model->retain_age_ns;
        site->keeps_room = model->keeps_room;
    } else {
        site->retain_bytes = sim_one_in(one_in) ? sim_between(1, 4) * SIM_TERM_LENGTH : 0;
        site->retain_age_ns = sim_one_in(one_in) ? SIM_ONE_OF(int64_t, 1, 3, 600) * LGN_SECOND : 0;
        site->keeps_room = sim_one_in(12);
    }
    if (site->retain_bytes && sim_one_in(3))
        set(site, "retain-streams=1:bytes=%" PRId64 ",2,3", site->retain_bytes);
    else if (site->retain_bytes)
        set(site, "retain-bytes=%" PRId64, site->retain_bytes);
    if (site->retain_age_ns)
        set(site, "retain-age=%" PRId64 "s", site->retain_age_ns / LGN_SECOND);
    if (site->keeps_room)
        set(site, "min-free=200m");
}

/* The hashes are as cheap as can be, and hold the only randomness that is not the seed's. */
static void write_credentials(struct sim_site *site)
{
    char path[2 * SIM_PATH_MAX], hash[crypto_pwhash_STRBYTES];
    lgn_format(path, sizeof path, "%s.users", site->host->archive_dir);
    FILE *file = fopen(path, "w");
    sim_require(file && sodium_init() >= 0 &&
                    crypto_pwhash_str(hash, "admin", strlen("admin"), crypto_pwhash_OPSLIMIT_MIN,
                                      crypto_pwhash_MEMLIMIT_MIN) == 0 &&
                    fprintf(file, "longeron-credentials 1\nadmin admin %s\nreader read %s\n", hash,
                            hash) > 0 &&
                    fclose(file) == 0,
                "cannot write %s", path);
    set(site, "credentials-file=%s", path);
}

static void write_login(struct sim_site *site)
{
    char path[2 * SIM_PATH_MAX];
    lgn_format(path, sizeof path, "%s.login", site->host->archive_dir);
    FILE *file = fopen(path, "w");
    sim_require(file && fputs("admin:admin\n", file) >= 0 && fclose(file) == 0, "cannot write %s",
                path);
    set(site, "login-file=%s", path);
}

static void choose_login(struct sim_site *site)
{
    site->login =
        sim_one_in(2) ? SIM_NO_LOGIN : SIM_ONE_OF(int, SIM_SAMPLE_LOGIN, SIM_CREDENTIALS_FILE);
    if (model_for(site))
        site->login = model_for(site)->login;
    if (site->login == SIM_CREDENTIALS_FILE)
        write_credentials(site);
    if (site->login == SIM_SAMPLE_LOGIN)
        set(site, "authenticator=io.aeron.samples.archive.SampleAuthenticatorSupplier");
    if (site->login != SIM_NO_LOGIN && sim_world.is_pair)
        write_login(site);
}

static bool is_driver_only(const struct sim_site *site)
{
    return sim_world.is_pair && site->host->number > 2;
}

static void choose_settings(struct sim_site *site)
{
    const struct sim_host *host = site->host;
    site->is_split = sim_one_in(4) || is_driver_only(site);
    site->sync = SIM_ONE_OF(const char *, "interval", "interval", "interval", "always", "always",
                            sim_world.is_pair ? "interval" : "never");
    const char *checksum = SIM_ONE_OF(const char *, "CRC-32C", "CRC-32C", "CRC-32C", "CRC-32");
    site->has_checksums = !sim_one_in(12) || sim_world.is_pair;
    set(site, "sync=%s", site->sync);
    set(site, "sync-interval=%" PRId64 "ms", SIM_ONE_OF(int64_t, 1, 10, 100));
    set(site, "checksum=%s", site->has_checksums ? checksum : "none");
    if (sim_one_in(2))
        set(site, "archive-threading-mode=%s", sim_one_in(2) ? "SHARED" : "DEDICATED");
    choose_login(site);
    if ((site->has_events = sim_one_in(6))) {
        set(site, "events=true");
        set(site, "events-channel=aeron:ipc");
    }
    choose_retention(site);

    const char *setting = NULL;
    LGN_LIST_EACH (setting, &site->settings)
        sim_trace("host %d has %s", host->number, setting);
    set(site, "dir=%s", host->dir);
    set(site, "archive-dir=%s", host->archive_dir);
    set(site, "control-channel=aeron:udp?endpoint=%s:%d", host->address, SIM_CONTROL_PORT);
    for (size_t i = 0; i < LGN_COUNT_OF(common_settings); i++)
        set(site, "%s", common_settings[i]);
    if (!is_driver_only(site))
        sim_tier_choose(site, model_for(site));
}

/* ---- Verifying ---- */

struct verification {
    bool repairs;
    int64_t unrepaired;
};

static void trace_finding(void *context, const struct lgn_finding *finding)
{
    sim_trace("found in recording %" PRId64 ", %s: %s%s", finding->id, finding->file,
              finding->reason, finding->repaired ? " (repaired)" : "");
}

static void verify(void *argument)
{
    struct verification *verification = argument;
    const struct lgn_verify_options options = {.directory = sim_here()->archive_dir,
                                               .id = -1,
                                               .repair = verification->repairs,
                                               .was_longerons = true,
                                               .found = trace_finding};
    struct lgn_verify_totals totals;
    if (lgn_store_verify(&options, &totals) < 0)
        sim_trace("failed: %s", lgn_errmsg());
    else
        verification->unrepaired = totals.findings - totals.repaired;
}

int64_t sim_site_verify(struct sim_site *site, bool repairs)
{
    struct verification verification = {repairs, -1};
    sim_await_end(sim_spawn(site->host, repairs ? "repair" : "verify", verify, &verification));
    return verification.unrepaired;
}

/* ---- Serving ---- */

/* A clean stop keeps what was published to a recording on the same driver. */
static void stop_serving(struct sim_site *site, struct lgn_server *server, bool was_calm)
{
    struct lgn_list owed = {0};
    const struct sim_recording *recording = NULL;
    LGN_LIST_EACH (recording, &sim_recordings)
        if (was_calm && recording->site == site && recording->stream->path != SIM_REMOTE &&
            recording->active_since_ns > site->calm_since_ns && recording->offered &&
            !recording->damaged && !site->is_harmed) {
            lgn_list_push(&owed, (void *)recording);
            lgn_list_push(&owed, recording->offered);
        }
    const int faults = sim_world.faults_begun;
    const int rc = lgn_server_stop(server);
    sim_trace("has stopped%s%s", rc < 0 ? ": " : "", rc < 0 ? lgn_errmsg() : "");
    sim_require(rc == 0 || site->is_harmed || site->was_full || site->has_lost_segment,
                "a clean stop failed");
    for (size_t i = 0; faults == sim_world.faults_begun && i < owed.count; i += 2)
        if (((struct sim_recording *)owed.items[i])->cuts == 0 &&
            !((struct sim_recording *)owed.items[i])->was_revoked)
            sim_confirm(owed.items[i], owed.items[i + 1],
                        strcmp(site->sync, "never") == 0 ? LGN_RECORDED : LGN_DURABLE);
    lgn_list_free(&owed);
}

static int start_server(const struct sim_site *site, const char *only, struct lgn_server **server)
{
    const char *settings[64] = {0};
    memcpy((void *)settings, (const void *)site->settings.items,
           site->settings.count * sizeof *settings);
    size_t count = site->settings.count;
    if (*site->standby_of)
        settings[count++] = site->standby_of;
    settings[count] = only;
    return lgn_server_start(server, LGN_SERVER_OPTIONS(.settings = settings));
}

/* It may find the directories free only if a fault has ended the first server meanwhile. */
static void serve_twice(void *only)
{
    const int64_t began_ns = sim.now_ns;
    struct lgn_server *server;
    const int rc = start_server(sim_site_here(), only, &server);
    sim_trace("%s", rc < 0 ? lgn_errmsg() : "is ready");
    sim_require(rc == -EBUSY || !sim_is_calm_since(began_ns), "a second server was not refused");
    lgn_server_stop(server);
}

void sim_site_start_second(struct sim_site *site)
{
    sim_run_on(site, "second", serve_twice, sim_one_in(2) ? "only=archive" : NULL);
}

static void serve(void *only)
{
    struct sim_site *site = sim_site_here();
    const bool has_archive = !only || strcmp(only, "only=archive") == 0;
    const int64_t began_ns = sim.now_ns;
    struct lgn_server *server;
    const int rc = start_server(site, only, &server);
    if (rc < 0) {
        sim_trace("cannot start: %s", lgn_errmsg());
        site->needs_repair |= (rc == -EBADMSG || rc == -ENOENT) && site->is_harmed;
        sim_require(!sim_is_calm_since(began_ns) || site->needs_repair, "it must start unaided");
        return;
    }
    sim_trace("is ready");
    *(has_archive ? &site->ready_archive : &site->ready_driver) = sim_self();
    sim_wake_all(site);
    while (!(site->is_asked_to_stop && (has_archive || site->archive->has_ended)) &&
           lgn_server_status(server) == 0)
        sim_wait(site, sim.now_ns + 500 * LGN_MS);
    sim_require(site->is_asked_to_stop || !sim_is_calm_since(began_ns), "gave up: %s",
                lgn_errmsg());
    stop_serving(site, server,
                 has_archive && site->is_asked_to_stop &&
                     site->faults_at_stop == sim_world.faults_begun);
}

static void await_power(struct sim_site *site)
{
    while (site->is_off || site->is_asked_to_stop)
        sim_wait(site, INT64_MAX);
}

static void supervise_driver(void *argument)
{
    struct sim_site *site = argument;
    for (;; sim_sleep(sim_between(LGN_MS, 200 * LGN_MS))) {
        await_power(site);
        sim_await_end(site->driver = sim_spawn(site->host, "driver", serve, "only=driver"));
    }
}

static bool is_up(const struct sim_process *ready)
{
    return ready && !ready->has_ended;
}

static void supervise_archive(void *argument)
{
    struct sim_site *site = argument;
    for (;; sim_sleep(sim_between(LGN_MS, 200 * LGN_MS))) {
        await_power(site);
        if (site->needs_repair) {
            site->needs_repair = false;
            sim_site_verify(site, true);
        } else if (!site->is_split) {
            site->driver = site->archive = sim_spawn(site->host, "server", serve, NULL);
        } else if (is_up(site->ready_driver)) {
            site->archive = sim_spawn(site->host, "archive", serve, "only=archive");
        }
        sim_await_end(site->archive);
        sim_wake_all(site);
    }
}

void sim_site_replace_disk(struct sim_site *site, struct fake_disk *disk)
{
    struct sim_host *host = site->host;
    if (host->disk) {
        disk->disk.directory_id = host->disk->disk.directory_id + SIM_HOSTS_MAX;
        disk->disk.boot_id = host->disk->disk.boot_id + 1;
        fake_disk_free(host->disk);
    } else {
        disk->disk.directory_id = host->number;
    }
    host->disk = disk;
    disk->max_files = FAKE_FILES - 16;
    sim_require(lgn_remove_tree(host->archive_dir) == 0 &&
                    lgn_make_directories(host->archive_dir) == 0,
                "%s", lgn_errmsg());
}

void sim_site_start(struct sim_site *site, const char *root, int number)
{
    static struct sim_process none = {.has_ended = true};
    struct sim_host *host = &sim.hosts[number - 1];
    *host = (struct sim_host){.number = number,
                              .cores = SIM_ONE_OF(int, 2, 4, 8),
                              .booted_ns = -sim_between(LGN_SECOND, 100000 * LGN_SECOND),
                              .epoch_offset_ns = 1800000000 * LGN_SECOND,
                              .is_clock_synchronised = !sim_one_in(4),
                              .journal_length = SIM_ONE_OF(int64_t, 32, 128) * LGN_KIB,
                              .disk_slowness = 1};
    lgn_format(host->address, sizeof host->address, "192.0.2.%d", number);
    lgn_format(host->dir, sizeof host->dir, "%s/driver-%d", root, number);
    lgn_format(host->archive_dir, sizeof host->archive_dir, "%s/archive-%d", root, number);

    *site = (struct sim_site){.host = host, .driver = &none, .archive = &none};
    sim_site_replace_disk(site, fake_disk_new(lgn_random_next(&sim.random)));
    choose_settings(site);
    if (site->is_split)
        sim_spawn(NULL, "supervisor", supervise_driver, site);
    if (!is_driver_only(site))
        sim_spawn(NULL, "supervisor", supervise_archive, site);
}

void sim_site_await_ready(struct sim_site *site)
{
    const int64_t deadline_ns = sim.now_ns + SIM_RECOVERY_NS;
    while (!is_up(is_driver_only(site) ? site->ready_driver : site->ready_archive))
        sim_require(sim_wait(site, deadline_ns), "the server on host %d does not come up",
                    site->host->number);
}

void sim_site_stop(struct sim_site *site)
{
    site->is_asked_to_stop = true;
    sim_wake_all(site);
    sim_await_end(site->archive);
    sim_wake_all(site);
    sim_await_end(site->driver);
    site->is_asked_to_stop = false;
    sim_wake_all(site);
}

void sim_site_switch_on(struct sim_site *site)
{
    site->is_off = false;
    sim_wake_all(site);
}
