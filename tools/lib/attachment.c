#include "tools/lib/attachment.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fs/fs.h"
#include "fs/keeper/ended_ledger.h"
#include "fs/keeper/inbox.h"
#include "fs/mount_point.h"
#include "replication/base/text.h"
#include "replication/client/saved_writes.h"

void attachment_shed_descriptors(const char *point)
{
    struct mounted mounted;
    if (!mount_point_find(point, &mounted) || strcmp(mounted.type, MOUNT_TYPE) != 0)
        return;
    dev_t device = mount_point_device(point);
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (const struct dirent *entry; device && (entry = readdir(descriptors));) {
        char *path = memory_format("/proc/self/fd/%s", entry->d_name);
        if (mount_point_device(path) == device)
            dup2(null, (int)strtol(entry->d_name, NULL, 10));
        free(path);
    }
    close(null);
    closedir(descriptors);
}

/* What the keeper remembers of the options, to compare with those of the next start. */
static void describe_options(const struct attachment *attachment, struct kept_mount *mount)
{
    char *text = mount_options_text(attachment->options, getuid() == 0);
    snprintf(mount->options, sizeof mount->options, "%s%s", text,
             attachment->options->allow_root ? ",allow_root" : "");
    free(text);
}

static void report_lost_lines(struct keeper_link *keeper, struct problem *problem)
{
    problem_remedy(problem, "see which of the last mount's latest lines are in the files");
    keeper->report(keeper, problem);
}

/* Fills the empty memory file with the unsent lines of a mount that has ended, if there are any.
 * Returns false if it has spoilt that file instead. */
static bool inherit_lines(struct attachment *attachment)
{
    struct keeper_link *keeper = &attachment->keeper;
    struct problem problem;
    struct ledger *ledger = NULL;
    int rc = ended_ledger_read(keeper->node_directory, keeper->fds[KEEPER_LEDGER]);
    if (rc == -ENOENT)
        return true;
    if (rc < 0)
        problem_set(&problem, rc, "cannot read " ENDED_LEDGER_FILE ": %s", strerror(-rc));
    if (rc < 0 || ledger_open(keeper->fds[KEEPER_LEDGER], &ledger, &problem) < 0) {
        report_lost_lines(keeper, &problem);
        return false;
    }
    if (ledger_damaged_bytes(ledger)) {
        problem_set(&problem, -EBADMSG, "%" PRIu64 " bytes of " ENDED_LEDGER_FILE " are damaged",
                    ledger_damaged_bytes(ledger));
        report_lost_lines(keeper, &problem);
    }
    saved_writes_end_mount(ledger);
    ledger_close(ledger);
    attachment->inherited = true;
    return true;
}

static int open_new_ledger(struct attachment *attachment, struct problem *problem)
{
    int rc = keeper_link_new_file(&attachment->keeper, KEEPER_LEDGER, problem);
    if (rc == 0 && !inherit_lines(attachment))
        rc = keeper_link_new_file(&attachment->keeper, KEEPER_LEDGER, problem);
    if (rc < 0)
        return rc;
    if (ledger_open(attachment->keeper.fds[KEEPER_LEDGER], &attachment->ledger, problem) < 0)
        return problem_remedy(problem, "raise the limits on address space and file size");
    return 0;
}

static int mount_afresh(struct attachment *attachment, struct problem *problem)
{
    struct keeper_link *keeper = &attachment->keeper;
    attachment->resuming = false;
    int rc = attachment->ledger ? 0 : open_new_ledger(attachment, problem);
    if (rc == 0)
        rc = keeper_link_new_file(keeper, KEEPER_INBOX, problem);
    if (rc < 0)
        return rc;
    rc = inbox_create(keeper->fds[KEEPER_INBOX]);
    if (rc < 0)
        return problem_set(problem, rc, "cannot make the mount's inbox: %s", strerror(-rc));

    /* Before a keeper has both, or a successor would pair the new mount with the old handles. */
    fs_forget_mount(attachment->ledger);

    char *options = mount_options_text(attachment->options, getuid() == 0);
    int device = mount_point_attach(attachment->point, keeper->node_directory, options,
                                    &attachment->covered, problem);
    free(options);
    if (device < 0)
        return device;
    keeper->mount = (struct kept_mount){.device_number = mount_point_device(attachment->point)};
    snprintf(keeper->mount.point, sizeof keeper->mount.point, "%s", attachment->point);
    describe_options(attachment, &keeper->mount);
    keeper_link_give(keeper, device);
    ended_ledger_remove(keeper->node_directory);
    return 0;
}

/* A mistyped command must not cost the programs that wait for the mount their descriptors. */
static int check_same_mount(const struct attachment *attachment, struct problem *problem)
{
    const struct kept_mount *kept = &attachment->keeper.mount;
    struct kept_mount wanted;
    describe_options(attachment, &wanted);
    if (strcmp(kept->point, attachment->point) != 0)
        problem_set(problem, -EBUSY, "the keeper still holds this node's mount on %s",
                    text_escape(kept->point).text);
    else if (strcmp(kept->options, wanted.options) != 0)
        problem_set(problem, -EBUSY, "the keeper still holds this node's mount, with options '%s'",
                    text_escape(kept->options + (kept->options[0] == ',')).text);
    else
        return 0;
    return problem_remedy(problem, "mount it as before; or end it first, by sending SIGTERM to the "
                                   "process that " KEEPER_PID_FILE " names");
}

static bool load_ledger(struct attachment *attachment)
{
    struct problem problem;
    int fd = attachment->keeper.fds[KEEPER_LEDGER];
    int rc = lseek(fd, 0, SEEK_END) == 0 /* It would pass for a new one. */
                 ? problem_set(&problem, -EBADMSG, "the mount's saved state is damaged")
                 : ledger_open(fd, &attachment->ledger, &problem);
    if (rc == 0 && ledger_damaged_bytes(attachment->ledger))
        rc = problem_set(&problem, -EBADMSG,
                         "%" PRIu64 " bytes of the mount's saved state are "
                         "damaged",
                         ledger_damaged_bytes(attachment->ledger));
    if (rc == 0)
        return true;
    problem_remedy(&problem, "the mount ends and a new one is made, so restart the programs that "
                             "had files open on it");
    attachment->keeper.report(&attachment->keeper, &problem);
    return false;
}

int attachment_prepare(struct attachment *attachment, struct problem *problem)
{
    struct keeper_link *keeper = &attachment->keeper;
    int rc = keeper_link_open(keeper, problem);
    if (rc < 0)
        return rc;
    if (!keeper->resumable)
        return mount_afresh(attachment, problem);

    /* After `umount -l` a mount lasts while it is in use, but whoever mounts wants to see one. */
    bool wanted = attachment->succeeding ||
                  mount_point_device(keeper->mount.point) == keeper->mount.device_number;
    if (wanted && check_same_mount(attachment, problem) < 0)
        return problem->code;
    attachment->resuming = load_ledger(attachment) && wanted;
    attachment->inherited = attachment->ledger;
    if (attachment->resuming)
        return 0;
    keeper_link_end(keeper);
    return mount_afresh(attachment, problem);
}

int attachment_take(struct attachment *attachment, struct problem *problem)
{
    struct keeper_link *keeper = &attachment->keeper;
    if (attachment->resuming && !keeper_link_take(keeper)) {
        problem_set(problem, -ENOTCONN, "the mount ended while this node was starting");
        problem_remedy(problem, "restart the programs that had files open on it, and raise "
                                "mount.hold.ms if a start takes longer than that");
        keeper->report(keeper, problem);
        if (mount_afresh(attachment, problem) < 0)
            return problem->code;
    }
    int device = fcntl(keeper->fds[KEEPER_DEVICE], F_DUPFD_CLOEXEC, 0);
    if (device >= 0)
        return device;
    return problem_set(problem, -errno, "cannot use /dev/fuse: %s", strerror(errno));
}

int attachment_end(struct attachment *attachment, struct problem *problem)
{
    int rc = mount_point_detach(attachment->point, attachment->keeper.node_directory, problem);
    keeper_link_unwatch(&attachment->keeper);
    keeper_link_end(&attachment->keeper);
    return rc;
}

void attachment_keep_lines(struct attachment *attachment)
{
    struct keeper_link *keeper = &attachment->keeper;
    int rc = attachment->inherited
                 ? ended_ledger_write(keeper->node_directory, keeper->fds[KEEPER_LEDGER])
                 : 0;
    if (rc == 0)
        return;
    struct problem problem;
    problem_set(&problem, rc, "cannot write " ENDED_LEDGER_FILE ": %s", strerror(-rc));
    report_lost_lines(keeper, &problem);
}

void attachment_leave(struct attachment *attachment)
{
    keeper_link_close(&attachment->keeper);
}

void attachment_close(struct attachment *attachment)
{
    keeper_link_close(&attachment->keeper);
    ledger_close(attachment->ledger);
    if (attachment->covered >= 0)
        close(attachment->covered);
}
