/* isrfs mount: runs a node, and serves its file system until it is unmounted or signalled. */
#include <event2/event.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/fs.h"
#include "fs/mount_point.h"
#include "replication/base/text.h"
#include "replication/host/directory.h"
#include "replication/host/host.h"
#include "replication/net/events.h"
#include "tools/lib/background.h"
#include "tools/lib/cli.h"
#include "tools/lib/logger.h"
#include "tools/lib/mount_options.h"
#include "tools/lib/systemd.h"
#include "tools/subcommands.h"

static const char help[] =
    "Usage: isrfs mount NODEDIR MOUNTPOINT [-f] [-o OPTION,...] [--set KEY=VALUE]...\n"
    "\n"
    "Runs the node that 'isrfs init' wrote to NODEDIR, and mounts it. It returns once the\n"
    "mount answers, with or without peers. umount or SIGTERM stops the node, and SIGHUP\n"
    "loads its certificate again.\n"
    "\n"
    "  -f               stay in the foreground, and log to standard error instead of syslog\n"
    "  -o OPTION,...    allow_other (root's default), allow_root, ro, noexec, sync,\n"
    "                   wait=TIME (for the node's address or name to appear on this host)\n"
    "  --set KEY=VALUE  a node setting for this run, on top of NODEDIR/isrfs.conf\n";

enum { ADDRESS_RETRY_MS = 500 };

static const int handled_signals[] = {SIGTERM, SIGINT, SIGHUP};

struct mount {
    char node_directory[PATH_MAX];
    char point[PATH_MAX];
    struct mount_options options;
    struct buffer overrides;
    bool foreground;

    struct background background;
    struct host *host;
    struct fs *fs;
    struct inotify_process inotify_process;
    struct event *signals[COUNT_OF(handled_signals)];
    bool ready; /* The mount has answered. */
    bool stopping;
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

/* Checking the directories */

static bool is_within(const char *path, const char *directory)
{
    size_t size = strlen(directory);
    return size == 1 || (strncmp(path, directory, size) == 0 && (!path[size] || path[size] == '/'));
}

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
    if (is_within(mount->node_directory, mount->point))
        problem_set(problem, -EINVAL, "mounting on %s would hide the node directory",
                    text_escape(mount->point).text);
    else if (is_within(data, mount->point) || (exists && is_within(mount->point, data)))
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
    host_stop(mount->host);
}

static void on_ready(void *context)
{
    struct mount *mount = context;
    mount->ready = true;
    log_event(mount, "mounted");
    systemd_notify("READY=1");
    if (!mount->foreground)
        background_ready(&mount->background);
}

static void on_unmounted(void *context)
{
    stop(context, "unmounted; stopping");
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    (void)what;
    if (number == SIGHUP)
        host_reload_certificate(((struct mount *)context)->host);
    else
        stop(context, number == SIGTERM ? "stopping on SIGTERM" : "stopping on SIGINT");
}

static int watch_signals(struct mount *mount, struct problem *problem)
{
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        mount->signals[i] =
            evsignal_new(host_events(mount->host), handled_signals[i], on_signal, mount);
        if (!mount->signals[i] || evsignal_add(mount->signals[i], NULL) < 0)
            return problem_set(problem, -ENOMEM, "cannot watch for signals");
    }
    return 0;
}

static void unwatch_signals(struct mount *mount)
{
    /* Freeing the events restores the default action, and a second SIGTERM must not cut the exit
     * short. */
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaddset(&blocked, handled_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);

    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        if (mount->signals[i])
            event_free(mount->signals[i]);
    }
}

/* Takes over the device. */
static int serve(struct mount *mount, int device, int covered, struct problem *problem)
{
    logger_capture_libraries();
    int rc = inotify_process_attach(&mount->inotify_process, problem);
    if (rc == 0)
        rc = host_start(mount->host, problem);
    if (rc == 0 && chdir("/") < 0)
        rc = problem_set(problem, -errno, "cannot leave the working directory");
    if (rc < 0) {
        close(device);
        return rc;
    }
    if (covered >= 0)
        host_check_covered_files(mount->host, covered);
    struct fs_options options = {
        .device = device,
        .owner_and_root_only = mount->options.allow_root,
        .events = host_events(mount->host),
        .client = node_client(host_node(mount->host)),
        .data_directory = host_data_directory(mount->host),
        .inotify_process = mount->inotify_process,
        .context = mount,
        .on_ready = on_ready,
        .on_unmounted = on_unmounted,
    };
    rc = fs_open(&options, &mount->fs, problem);
    if (rc < 0)
        return rc;
    rc = host_run(mount->host, problem);
    fs_stop(mount->fs);
    return rc;
}

/* The mount is made before the node starts, so that a failure to mount leaves the storage as it
 * was. It is detached before the directory's lock is released, so that this can never detach the
 * mount of a node that was started next. */
static int attach_and_serve(struct mount *mount, struct problem *problem)
{
    char *options = mount_options_text(&mount->options, getuid() == 0);
    int covered;
    int device =
        mount_point_attach(mount->point, mount->node_directory, options, &covered, problem);
    free(options);
    if (device < 0)
        return device;

    int rc = serve(mount, device, covered, problem);
    if (covered >= 0)
        close(covered);
    struct problem later;
    int detached =
        mount_point_detach(mount->point, mount->node_directory, rc < 0 ? &later : problem);
    return rc < 0 ? rc : detached;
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
    return rc;
}

/* Otherwise a file of the node's could be opened as descriptor 2, and get log lines. */
static void occupy_standard_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static int start(struct mount *mount, const char *node_directory, const char *point)
{
    struct problem problem;
    occupy_standard_descriptors();
    if (resolve_directories(mount, node_directory, point, &problem) < 0)
        return cli_fail(&problem);

    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    int status;
    if (!mount->foreground && !background_fork(&mount->background, &status))
        return status;
    if (inotify_process_start(mount->point, &mount->inotify_process, &problem) < 0 ||
        logger_open(mount->foreground ? LOGGER_STDERR : LOGGER_SYSLOG, &problem) < 0) {
        inotify_process_stop(&mount->inotify_process);
        return cli_fail(&problem);
    }

    int rc = run_node(mount, &problem);
    inotify_process_stop(&mount->inotify_process);
    if (rc < 0 && (mount->foreground || mount->ready))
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
    return start(mount, argv[optind], argv[optind + 1]);
}

int mount_main(int argc, char **argv)
{
    struct mount mount = {.background.pipe = -1};
    int status = parse_and_start(&mount, argc, argv);
    buffer_free(&mount.options.passed);
    buffer_free(&mount.overrides);
    return status;
}
