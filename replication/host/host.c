#include "replication/host/host.h"

#include <string.h>
#include <unistd.h>

#include "replication/base/disk_reserve.h"
#include "replication/host/covered_files.h"
#include "replication/host/dir_lock.h"
#include "replication/host/directory.h"
#include "replication/host/pool.h"
#include "replication/host/port.h"
#include "replication/host/process.h"
#include "replication/host/quorum_thread.h"
#include "replication/net/events.h"
#include "replication/net/transport.h"
#include "replication/net/uplinks.h"

enum {
    /* The mount, the loop, locks, the quorum's store, the disk's reserve, and files that are open
     * for a moment. */
    OTHER_DESCRIPTORS = 64,

    TRIM_INTERVAL_MS = 10000,
    CLOSE_TIMEOUT_MS = 5000,
};

struct host {
    char *path;
    const char *mount_point;
    struct logger logger;
    struct node_directory directory;
    char boot_id[BOOT_ID_BYTES_MAX + 1];
    uint32_t node_descriptors;
    struct tls *tls;
    struct dir_lock dir_lock;
    struct port port;

    struct event_base *events;
    struct event *alarm;
    uint64_t alarm_ms; /* When it will ring, or NEVER. */
    struct event *trim_timer;

    /* From host_start(). */
    struct disk *disk;
    struct pool *pool;
    struct quorum_thread *quorum;
    struct transport *transport;
    struct uplinks *uplinks; /* A client has these in place of the last two. */
    struct network *network;
    struct node *node;
    struct covered_files_check *covered_files;
    bool stopping;
};

static int take_port(struct host *host, struct problem *problem)
{
    host->port = (struct port){.path = host->path,
                               .directory = &host->directory,
                               .tls = host->tls,
                               .logger = host->logger};
    return port_open(&host->port, problem);
}

static int lacks_resources(int error, struct problem *problem)
{
    problem_set(problem, error, "cannot set up the event loop and its threads: %s",
                strerror(-error));
    return problem_remedy(problem, "raise the limits on open files and processes");
}

static void on_alarm(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    ((struct host *)context)->alarm_ms = NEVER;
}

static void on_trim_timer(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    (void)context;
    process_trim();
}

static int make_loop(struct host *host, struct problem *problem)
{
    struct event_config *config = event_config_new();
    assert(config);
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    host->events = event_base_new_with_config(config);
    event_config_free(config);
    if (!host->events)
        return lacks_resources(-EMFILE, problem);
    host->alarm = events_new(host->events, -1, 0, on_alarm, host);
    host->alarm_ms = NEVER;
    host->trim_timer = events_new(host->events, -1, EV_PERSIST, on_trim_timer, NULL);
    events_add_after(host->trim_timer, TRIM_INTERVAL_MS);
    return 0;
}

/* The node divides its share between links and logs as members come and go. */
static int share_descriptors(struct host *host, struct problem *problem)
{
    struct roster roster;
    cluster_roster(&host->directory.cluster, &roster);
    uint32_t links = PEER_DESCRIPTORS * nodeset_count(roster.members);
    uint32_t spare = 0;
    int rc = process_spare_descriptors(OTHER_DESCRIPTORS + TRANSPORT_DESCRIPTORS + links, &spare,
                                       problem);
    host->node_descriptors = spare + links;
    return rc;
}

static int read_configuration(struct host *host, struct slice overrides, struct problem *problem)
{
    const struct node_directory *directory = &host->directory;
    int rc = node_directory_read(host->path, overrides, &host->directory, problem);
    if (rc == 0)
        rc = tls_open(host->path, directory->cluster.id, directory->number, &host->tls, problem);
    if (rc == 0)
        rc = process_read_boot_id(directory->settings.boot_id_file, host->boot_id, problem);
    return rc < 0 ? rc : share_descriptors(host, problem);
}

int host_open(const struct host_options *options, struct host **out, struct problem *problem)
{
    process_prepare();
    struct host *host = memory_zeroed(sizeof *host);
    host->path = memory_string(options->node_directory);
    host->mount_point = options->mount_point;
    host->logger = options->logger;
    host->dir_lock = DIR_LOCK_NONE;

    int rc = read_configuration(host, options->overrides, problem);
    if (rc == 0)
        rc = dir_lock_acquire(&host->dir_lock, host->path, problem);
    if (rc == 0 && host->directory.self)
        rc = take_port(host, problem);
    if (rc == 0)
        rc = dir_lock_acquire_data(&host->dir_lock, host_data_directory(host), problem);
    if (rc == 0)
        rc = make_loop(host, problem);
    if (rc < 0)
        host_close(host);
    else
        *out = host;
    return rc;
}

static void on_quorum(void *context, const struct quorum_event *event)
{
    node_on_quorum(((struct host *)context)->node, event);
}

static int make_member_services(struct host *host)
{
    struct transport_options options = {
        .events = host->events,
        .tls = host->tls,
        .workers = pool_workers(host->pool),
        .listener = &host->port.listener,
        .cluster = &host->directory.cluster,
        .self = host->directory.self,
    };
    host->transport = transport_new(&options);
    host->network = transport_network(host->transport);
    return quorum_thread_new(host->events, (struct quorum_mailbox){host, on_quorum}, &host->quorum);
}

static int make_services(struct host *host, struct problem *problem)
{
    host->disk =
        disk_reserve_new(host_data_directory(host), host->directory.settings.disk_reserve_bytes);
    int rc = pool_open(host->events, &host->pool);
    if (rc == 0 && host->directory.self) {
        rc = make_member_services(host);
    } else if (rc == 0) {
        host->uplinks = uplinks_new(host->events, host->tls);
        host->network = uplinks_network(host->uplinks);
    }
    return rc < 0 ? lacks_resources(rc, problem) : 0;
}

static int open_node(struct host *host, struct ledger *ledger, struct problem *problem)
{
    const struct node_settings *settings = &host->directory.settings;
    char *lost_directory = memory_format("%s/lost+found", host->path);
    struct node_options options = {
        .cluster = &host->directory.cluster,
        .self = host->directory.self,
        .client = tls_identity(host->tls)->client,
        .node_directory = host->path,
        .data_directory = settings->data_dir,
        .lost_directory = lost_directory,
        .mount_point = host->mount_point,
        .boot_id = host->boot_id,
        .timeout_ms = settings->timeout_ms,
        .lock_grace_ms = (uint32_t)settings->lock_grace_ms,
        .disk_reserve_bytes = settings->disk_reserve_bytes,
        .spool_bytes = settings->spool_bytes,
        .disk_warn_percent = settings->disk_warn_percent,
        .scrub_ms = settings->scrub_ms,
        .descriptors_max = host->node_descriptors,
        .member_descriptors = PEER_DESCRIPTORS,
        .certificate_expiry_s = tls_expiry_s(host->tls),
        .random = process_random(),
        .ledger = ledger,
        .clock = process_clock(),
        .disk = host->disk,
        .workers = pool_workers(host->pool),
        .network = host->network,
        .quorum = host->quorum ? quorum_thread_inbox(host->quorum) : (struct quorum_mailbox){0},
        .logger = host->logger,
    };
    struct node *node;
    int rc = node_open(&options, &node, problem);
    if (rc == 0)
        host->node = node;
    free(lost_directory);
    return rc;
}

int host_start(struct host *host, struct ledger *ledger, struct problem *problem)
{
    int rc = dir_lock_publish(&host->dir_lock, host->path, problem);
    if (rc == 0)
        rc = make_services(host, problem);
    if (rc == 0)
        rc = open_node(host, ledger, problem);
    if (rc < 0)
        return rc;
    if (host->uplinks) {
        uplinks_start(host->uplinks, node_receiver(host->node));
        return node_start(host->node, problem);
    }

    host->port.node = host->node;
    host->port.transport = host->transport;
    host->port.workers = pool_workers(host->pool);

    struct quorum_options options = {0};
    node_quorum_options(host->node, &options);
    rc = quorum_thread_start(host->quorum, options, problem);
    if (rc == 0)
        rc = node_start(host->node, problem);
    if (rc == 0)
        transport_start(host->transport, node_storage_chain(host->node), node_receiver(host->node));
    return rc;
}

struct event_base *host_events(const struct host *host)
{
    return host->events;
}

struct node *host_node(const struct host *host)
{
    return host->node;
}

const char *host_data_directory(const struct host *host)
{
    return host->directory.settings.data_dir;
}

const struct node_settings *host_settings(const struct host *host)
{
    return &host->directory.settings;
}

void host_check_covered_files(struct host *host, int directory)
{
    host->covered_files =
        covered_files_start(directory, host->events, pool_workers(host->pool), host->node);
}

void host_reload_certificate(struct host *host)
{
    struct problem refusal;
    if (tls_reload(host->tls, host->path, &refusal) == 0) {
        node_set_certificate_expiry(host->node, tls_expiry_s(host->tls));
        return;
    }
    struct problem problem;
    problem_set(&problem, refusal.code, "keeping the old certificate: %s", refusal.cause);
    problem_remedy(&problem, "%s, then send SIGHUP again", refusal.remedy);
    node_report(host->node, 0, NULL, &problem);
}

void host_stop(struct host *host, enum stop_kind kind)
{
    if (host->stopping)
        return;
    host->stopping = true;
    dir_lock_announce_exit(&host->dir_lock);
    (kind == STOP_FOR_RESTART ? node_stop_for_restart : node_stop)(host->node);
}

/* Under load the deadline moves later with every turn. An alarm that rings too early costs one
 * idle turn, which is less than setting it each time. */
static void wake_by(struct host *host, uint64_t deadline_ms)
{
    if (deadline_ms >= host->alarm_ms)
        return;
    uint64_t now_ms = events_now_ms();
    host->alarm_ms = deadline_ms;
    events_add_after(host->alarm, deadline_ms - MIN(now_ms, deadline_ms));
}

int host_run(struct host *host, struct problem *problem)
{
    for (;;) {
        uint64_t deadline_ms = node_step(host->node);
        host->network->send_now(host->network);
        if (node_stopped(host->node))
            break;
        if (host->transport)
            port_follow(&host->port);
        wake_by(host, deadline_ms);
        if (event_base_loop(host->events, EVLOOP_ONCE) < 0)
            return problem_set(problem, -EIO, "the event loop failed: %s", strerror(errno));
    }
    dir_lock_announce_exit(&host->dir_lock);
    const struct problem *failure = node_failure(host->node);
    if (failure)
        *problem = *failure;
    return failure ? failure->code : 0;
}

static bool close_threads(struct host *host)
{
    uint64_t deadline_ms = events_now_ms() + CLOSE_TIMEOUT_MS;
    bool quorum_ended = !host->quorum || quorum_thread_close(host->quorum, deadline_ms);
    bool pool_ended = !host->pool || pool_close(host->pool, deadline_ms);
    return quorum_ended && pool_ended;
}

void host_close(struct host *host)
{
    dir_lock_announce_exit(&host->dir_lock);
    covered_files_stop(host->covered_files);
    if (host->node)
        node_close(host->node);

    /* The port goes before any wait for the disk, so that peers know at once. */
    transport_free(host->transport);
    uplinks_free(host->uplinks);
    port_close(&host->port);

    /* A stuck thread may yet write, so no successor may start while this process lives. */
    if (close_threads(host)) {
        disk_reserve_free(host->disk);
        dir_lock_release(&host->dir_lock);
    } else {
        host->logger.write(host->logger.context, SEVERITY_WARNING,
                           "exiting while the disk has not answered a request; check the disk");
    }

    if (host->events) {
        event_free(host->alarm);
        event_free(host->trim_timer);
        event_base_free(host->events);
    }
    tls_close(host->tls);
    free(host->path);
    free(host);
}
