/* isrfs mount: runs a node, and serves its file system until it is unmounted or signalled. */
#include <event2/event.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "fs/fs.h"
#include "fs/mount_point.h"
#include "replication/base/text.h"
#include "replication/host/directory.h"
#include "replication/host/host.h"
#include "replication/net/events.h"
#include "replication/net/tls.h"
#include "tools/lib/attachment.h"
#include "tools/lib/background.h"
#include "tools/lib/cli.h"
#include "tools/lib/logger.h"
#include "tools/lib/mount_options.h"
#include "tools/lib/successor.h"
#include "tools/lib/systemd.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs mount NODEDIR MOUNTPOINT [-f] [-o OPTION,...] [--set KEY=VALUE]...\n"
    "\n"
    "Runs the node that 'isrfs init' wrote to NODEDIR, and mounts it. It returns once the\n"
    "mount answers, with or without peers. After a crash, run it again to resume the mount.\n"
    "A directory that 'isrfs client add' wrote is mounted in the same way.\n"
    "\n"
    "  SIGTERM, umount  stop the node, and end the mount\n"
    "  SIGUSR2          execute the installed program anew; programs that use the mount pause\n"
    "  SIGUSR1          exit, and leave the mount waiting for the next 'isrfs mount'\n"
    "  SIGHUP           load the node's certificate again\n"
    "\n"
    "  -f               stay in the foreground, and log to standard error instead of syslog\n"
    "  -o OPTION,...    allow_other (root's default), allow_root, ro, noexec, sync,\n"
    "                   wait=TIME (for the node's address or name to appear on this host)\n"
    "  --set KEY=VALUE  a node setting for this run, on top of NODEDIR/isrfs.conf\n";

enum { ADDRESS_RETRY_MS = 500 };

struct mount {
    char node_directory[PATH_MAX];
    char point[PATH_MAX];
    struct mount_options options;
    struct buffer overrides;
    bool foreground;

    struct background background;
    struct successor successor;
    struct attachment attachment;
    struct host *host;
    struct fs *fs;
    struct inotify_process inotify_process;
    struct event *signals;
    struct call session;
    bool ready; /* The mount has answered. */
    bool stopping;
    int restart_signal; /* SIGUSR1 or SIGUSR2, once the mount has been left to the keeper. */
};

static void write_log(void *context, enum severity severity, const char *line)
{
    (void)context;
    logger_write(severity == SEVERITY_WARNING ? LOG_WARNING : LOG_NOTICE, "%s", line);
}

static void log_event(const struct mount *mount, const char *event)
{
    logger_write(LOG_NOTICE, "%s: %s", text_escape(mount->point).text, event);
}

static void log_problem(int priority, const struct problem *problem)
{
    logger_write(priority, "%s%s%s", problem->cause, problem->remedy[0] ? "; " : "",
                 problem->remedy);
}

/* Once the node runs, its errors are logged too. */
static void report(struct keeper_link *link, const struct problem *problem)
{
    const struct mount *mount = CONTAINER_OF(link, struct mount, attachment.keeper);
    if (mount->fs)
        node_report(host_node(mount->host), 0, NULL, problem);
    else
        log_problem(LOG_WARNING, problem);
}

/* Checking the directories */

/* Resolves a directory that may not exist yet to the nearest one above it that does, and returns
 * whether that is the directory itself. */
static bool resolve_nearest(const char *path, char resolved[PATH_MAX])
{
    char *prefix = memory_string(path);
    bool exact = true;
    snprintf(resolved, PATH_MAX, "/");
    for (char *slash;
         mount_point_resolve(prefix, resolved) < 0 && (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        exact = false;
    }
    free(prefix);
    return exact;
}

/* A node that reached its own storage through its own mount would wait for itself. */
static int check_overlap(const struct mount *mount, struct problem *problem)
{
    struct node_directory directory;
    int rc = node_directory_read(mount->node_directory, buffer_slice(&mount->overrides), &directory,
                                 problem);
    if (rc < 0)
        return rc;

    char data[PATH_MAX];
    bool exists = resolve_nearest(directory.settings.data_dir, data);
    if (mount_point_covers(mount->point, mount->node_directory))
        problem_set(problem, -EINVAL, "mounting on %s would hide the node directory",
                    text_escape(mount->point).text);
    else if (mount_point_covers(mount->point, data) ||
             (exists && mount_point_covers(data, mount->point)))
        problem_set(problem, -EINVAL, "mounting on %s would hide the node's data in %s",
                    text_escape(mount->point).text, text_escape(directory.settings.data_dir).text);
    else
        return 0;
    return problem_remedy(problem, "mount on an empty directory elsewhere");
}

static int resolve_directories(struct mount *mount, const char *node_directory, const char *point,
                               struct problem *problem)
{
    int rc = mount_point_resolve(node_directory, mount->node_directory);
    if (rc < 0) {
        problem_set(problem, rc, "cannot open the node directory %s: %s",
                    text_escape(node_directory).text, strerror(-rc));
        return problem_remedy(problem, "name one that 'isrfs init DIR' made, such as DIR/1");
    }
    rc = mount_point_resolve(point, mount->point);
    if (rc < 0) {
        problem_set(problem, rc, "cannot mount on %s: %s", text_escape(point).text, strerror(-rc));
        return problem_remedy(problem, "make an empty directory there with mkdir");
    }
    return check_overlap(mount, problem);
}

/* Running */

static void stop(struct mount *mount, const char *event)
{
    if (mount->stopping)
        return;
    mount->stopping = true;
    log_event(mount, event);
    systemd_notify("STOPPING=1");
    keeper_link_unwatch(&mount->attachment.keeper);
    host_stop(mount->host, STOP_FOR_GOOD);
}

/* A successor that could not start would cost the mount. */
static int check_successor(const struct mount *mount, struct problem *problem)
{
    struct node_directory directory;
    struct problem fault;
    struct tls *tls = NULL;
    int rc = node_directory_read(mount->node_directory, buffer_slice(&mount->overrides), &directory,
                                 &fault);
    if (rc == 0)
        rc = tls_open(mount->node_directory, directory.cluster.id, directory.number, &tls, &fault);
    tls_close(tls);
    if (rc == 0)
        return successor_check(&mount->successor, problem);
    problem_set(problem, fault.code, "not restarting, because %s", fault.cause);
    return problem_remedy(problem, "%s, then send SIGUSR2 again", fault.remedy);
}

/* The keeper gets the mount at once, so callers can be killed however long the node takes to stop.
 * Signals from now on wait for the successor. */
static void restart(struct mount *mount, int number)
{
    struct problem problem;
    if (mount->stopping)
        return;
    if (number == SIGUSR2 && check_successor(mount, &problem) < 0) {
        report(&mount->attachment.keeper, &problem);
        return;
    }
    if (!keeper_link_ensure(&mount->attachment.keeper)) {
        if (number == SIGUSR1)
            stop(mount, "stopping on SIGUSR1, with no keeper to leave the mount to");
        else
            log_event(mount, "not restarting, because there is no keeper to hold the mount");
        return;
    }
    event_del(mount->signals);
    mount->stopping = true;
    mount->restart_signal = number;
    log_event(mount, number == SIGUSR2 ? "restarting on SIGUSR2"
                                       : "leaving the mount to the keeper on SIGUSR1");
    systemd_notify(number == SIGUSR2 ? "RELOADING=1" : "STOPPING=1");
    fs_leave(mount->fs);
    inotify_process_kill(&mount->inotify_process);
    attachment_leave(&mount->attachment);
    host_stop(mount->host, STOP_FOR_RESTART);
}

/* Nothing is closed, since closing the node would fail the writes that its successor is to finish.
 */
static _Noreturn void finish_restart(const struct mount *mount, int rc,
                                     const struct problem *problem)
{
    if (rc < 0)
        log_problem(LOG_ERR, problem);
    logger_close();
    if (mount->restart_signal == SIGUSR2)
        successor_execute(&mount->successor);
    _exit(rc < 0 ? EXIT_FAILED : EXIT_DONE);
}

static void announce_ready(struct call *call, int rc)
{
    struct mount *mount = CONTAINER_OF(call, struct mount, session);
    if (rc < 0)
        log_event(mount, "no node has begun a session for this client yet");
    mount->ready = true;
    log_event(mount, mount->attachment.resuming ? "resumed the mount" : "mounted");
    systemd_notify("READY=1");
    if (mount->background.pipe >= 0)
        background_ready(&mount->background);
}

/* A client waits a little for a node, so that one which is refused fails its `isrfs mount`. */
static void on_ready(void *context)
{
    struct mount *mount = context;
    node_await_session(host_node(mount->host), call_begin(&mount->session, announce_ready));
}

static void on_unmounted(void *context)
{
    stop(context, "unmounted; stopping");
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct mount *mount = context;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) != sizeof signal)
        return;
    int number = (int)signal.ssi_signo;
    if (number == SIGHUP)
        host_reload_certificate(mount->host);
    else if (number == SIGUSR1 || number == SIGUSR2)
        restart(mount, number);
    else
        stop(mount, number == SIGTERM ? "stopping on SIGTERM" : "stopping on SIGINT");
}

/* Until the node has its directory and port, a signal to stop has its usual effect. */
static sigset_t block_signals(bool stopping_too)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGUSR2);
    if (stopping_too) {
        sigaddset(&signals, SIGTERM);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGUSR1);
    }
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    return signals;
}

/* They stay blocked to the end. So a second SIGTERM cannot cut the exit short, and a signal that
 * has not been read is still pending for a successor. */
static int watch_signals(struct mount *mount, struct problem *problem)
{
    sigset_t signals = block_signals(true);
    int fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot watch for signals: %s", strerror(errno));
    mount->signals =
        events_new(host_events(mount->host), fd, EV_READ | EV_PERSIST, on_signal, mount);
    event_add(mount->signals, NULL);
    return 0;
}

static void unwatch_signals(struct mount *mount)
{
    if (!mount->signals)
        return;
    int fd = event_get_fd(mount->signals);
    event_free(mount->signals);
    close(fd);
}

static int open_fs(struct mount *mount, struct problem *problem)
{
    struct attachment *attachment = &mount->attachment;
    int device = attachment_take(attachment, problem);
    if (device < 0)
        return device;
    if (inotify_process_attach(&mount->inotify_process, problem) < 0) {
        close(device);
        return problem->code;
    }
    if (attachment->covered >= 0)
        host_check_covered_files(mount->host, attachment->covered);
    struct fs_options options = {
        .device = device,
        .device_number = attachment->keeper.mount.device_number,
        .inbox = attachment->keeper.fds[KEEPER_INBOX],
        .ledger = attachment->ledger,
        .resuming = attachment->resuming,
        .owner_and_root_only = mount->options.allow_root,
        .events = host_events(mount->host),
        .client = node_client(host_node(mount->host)),
        .data_directory = host_data_directory(mount->host),
        .inotify_process = mount->inotify_process,
        .context = mount,
        .on_ready = on_ready,
        .on_unmounted = on_unmounted,
    };
    return fs_open(&options, &mount->fs, problem);
}

static int serve(struct mount *mount, struct problem *problem)
{
    logger_capture_libraries();
    int rc = host_start(mount->host, mount->attachment.ledger, problem);
    if (rc == 0 && chdir("/") < 0)
        rc = problem_set(problem, -errno, "cannot leave the working directory");
    if (rc == 0)
        rc = open_fs(mount, problem);
    if (rc < 0)
        return rc;
    keeper_link_watch(&mount->attachment.keeper, host_events(mount->host));
    rc = host_run(mount->host, problem);
    if (mount->restart_signal)
        finish_restart(mount, rc, problem);
    fs_stop(mount->fs);
    return rc;
}

static int attach_and_serve(struct mount *mount, struct problem *problem)
{
    mount->attachment.keeper.hold_ms = host_settings(mount->host)->mount_hold_ms;
    int rc = attachment_prepare(&mount->attachment, problem);
    if (rc < 0)
        return rc;
    rc = serve(mount, problem);
    if (!mount->ready)
        attachment_keep_lines(&mount->attachment);
    struct problem later;
    int ended = attachment_end(&mount->attachment, rc < 0 ? &later : problem);
    return rc < 0 ? rc : ended;
}

/* At boot the address may come late, from DHCP or a tunnel, and so may its name. Without it this
 * could as well be a copy of the node on another host, so the node does not start meanwhile. */
static int open_host(struct mount *mount, struct problem *problem)
{
    struct host_options options = {
        .node_directory = mount->node_directory,
        .mount_point = mount->point,
        .overrides = buffer_slice(&mount->overrides),
        .logger = {NULL, write_log},
    };
    uint64_t deadline_ms = events_now_ms() + mount->options.wait_ms;
    for (bool first = true;; first = false) {
        int rc = host_open(&options, &mount->host, problem);
        if (rc != -EADDRNOTAVAIL || events_now_ms() >= deadline_ms)
            return rc;
        if (first) {
            log_problem(LOG_WARNING, problem);
            log_event(mount, "waiting for the node's address");
        }
        usleep(ADDRESS_RETRY_MS * 1000);
    }
}

static int run_node(struct mount *mount, struct problem *problem)
{
    int rc = open_host(mount, problem);
    if (rc < 0)
        return rc;

    rc = watch_signals(mount, problem);
    if (rc == 0)
        rc = attach_and_serve(mount, problem);
    unwatch_signals(mount);
    host_close(mount->host);
    if (mount->fs)
        fs_close(mount->fs);
    attachment_close(&mount->attachment);
    return rc;
}

static int start(struct mount *mount, int argc, char **argv)
{
    struct problem problem;
    background_occupy_standard_descriptors();
    if (resolve_directories(mount, argv[argc - 2], argv[argc - 1], &problem) < 0)
        return cli_fail(&problem);
    attachment_shed_descriptors(mount->point);
    argv[argc - 2] = mount->node_directory;
    argv[argc - 1] = mount->point;
    bool succeeding = successor_init(&mount->successor, mount->point, argc, argv);
    mount->attachment.succeeding = succeeding;

    signal(SIGPIPE, SIG_IGN);
    int status;
    if (!mount->foreground && !succeeding && !background_fork(&mount->background, &status))
        return status;
    block_signals(false);
    if (inotify_process_start(mount->point, &mount->inotify_process, &problem) < 0 ||
        logger_open(mount->foreground ? LOGGER_STDERR : LOGGER_SYSLOG, &problem) < 0) {
        inotify_process_stop(&mount->inotify_process);
        return cli_fail(&problem);
    }

    int rc = run_node(mount, &problem);
    inotify_process_stop(&mount->inotify_process);
    if (rc < 0 && (mount->foreground || mount->ready || succeeding))
        log_problem(LOG_ERR, &problem);
    else if (rc < 0)
        cli_fail(&problem); /* The shell is still waiting to hear. */
    logger_close();
    return rc < 0 ? EXIT_FAILED : EXIT_DONE;
}

static int parse_and_start(struct mount *mount, int argc, char **argv)
{
    static const struct option options[] = {
        {"foreground", no_argument, NULL, 'f'},
        {"set", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct problem problem;
    for (int option; (option = getopt_long(argc, argv, ":fo:h", options, NULL)) != -1;) {
        switch (option) {
        case 'f':
            mount->foreground = true;
            break;
        case 'o':
            if (mount_options_add(&mount->options, optarg, &problem) < 0)
                return cli_usage_error(argv[0], "%s", problem.cause);
            break;
        case 's':
            buffer_format(&mount->overrides, "%s\n", optarg);
            break;
        default:
            return cli_other_option(option, argv, help);
        }
    }
    if (argc - optind != 2)
        return cli_usage_error(argv[0], "mount takes a node directory and a mount point");
    return start(mount, argc, argv);
}

int mount_main(int argc, char **argv)
{
    struct mount mount = {.background.pipe = -1};
    mount.attachment = (struct attachment){
        .point = mount.point, .options = &mount.options, .keeper = KEEPER_LINK_NONE, .covered = -1};
    mount.attachment.keeper.node_directory = mount.node_directory;
    mount.attachment.keeper.report = report;
    int status = parse_and_start(&mount, argc, argv);
    successor_free(&mount.successor);
    buffer_free(&mount.options.passed);
    buffer_free(&mount.overrides);
    return status;
}
