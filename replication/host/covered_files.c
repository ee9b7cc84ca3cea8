#include "replication/host/covered_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "replication/net/events.h"

enum { INTERVAL_MS = 3000, DEPTH_MAX = 8, DIRECTORIES_MAX = 1000 };

struct covered_files_check {
    int directory;
    struct workers *workers;
    struct node *node; /* NULL once stopped. */
    struct event *timer;

    struct job job;
    bool submitted; /* Then the rest is the job's. */
    struct covered_files found;
    uint32_t directories_left;
};

/* The example is the first by name, so that it does not depend on the order of a listing. */
static void count(struct covered_files *found, const char *path)
{
    if (found->count++ == 0 || strcmp(path, found->example) < 0)
        snprintf(found->example, sizeof found->example, "%s", path);
}

/* An empty directory hides nothing. One that is not looked into counts as a file. */
/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void visit(struct covered_files_check *check, int parent, const char *name, const char *path,
                  uint32_t depth)
{
    if (depth > DEPTH_MAX || check->directories_left == 0) {
        count(&check->found, path);
        return;
    }
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        if (depth > 0 && errno != ENOENT)
            count(&check->found, path);
        if (fd >= 0)
            close(fd);
        return;
    }

    check->directories_left--;
    for (struct dirent *entry;
         check->found.count < COVERED_FILES_MAX && (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *below = memory_format("%s%s%s", path, depth ? "/" : "", entry->d_name);
        visit(check, fd, entry->d_name, below, depth + 1);
        free(below);
    }
    closedir(listing);
}

static void search(struct job *job)
{
    struct covered_files_check *check = CONTAINER_OF(job, struct covered_files_check, job);
    check->found = (struct covered_files){0};
    check->directories_left = DIRECTORIES_MAX;
    visit(check, check->directory, ".", "", 0);
}

static void release(struct covered_files_check *check)
{
    close(check->directory);
    free(check);
}

static void publish(struct covered_files_check *check)
{
    node_set_covered_files(check->node, &check->found);
    events_add_after(check->timer, INTERVAL_MS);
}

static void on_searched(struct job *job)
{
    struct covered_files_check *check = CONTAINER_OF(job, struct covered_files_check, job);
    check->submitted = false;
    if (check->node)
        publish(check);
    else
        release(check);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd;
    (void)what;
    struct covered_files_check *check = context;
    check->submitted = true;
    check->workers->submit(check->workers, &check->job);
}

struct covered_files_check *covered_files_start(int directory, struct event_base *events,
                                                struct workers *workers, struct node *node)
{
    struct covered_files_check *check = memory_zeroed(sizeof *check);
    *check = (struct covered_files_check){
        .directory = fcntl(directory, F_DUPFD_CLOEXEC, 0),
        .workers = workers,
        .node = node,
        .timer = events_new(events, -1, 0, on_timer, check),
        .job = {.run = search, .done = on_searched},
    };
    search(&check->job);
    publish(check);
    return check;
}

void covered_files_stop(struct covered_files_check *check)
{
    if (!check)
        return;
    event_free(check->timer);
    check->node = NULL;
    if (!check->submitted)
        release(check);
}
