#include "fs/mount_point.h"

#define FUSE_USE_VERSION 35
#include <fcntl.h>
#include <fuse.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/text.h"

int mount_point_resolve(const char *path, char resolved[PATH_MAX])
{
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, resolved, PATH_MAX - 1);
    int rc = size < 0 ? -errno : 0;
    resolved[MAX(size, 0)] = '\0';
    close(fd);
    return rc;
}

bool mount_point_covers(const char *point, const char *path)
{
    size_t size = strlen(point);
    return size == 1 || (strncmp(path, point, size) == 0 && (!path[size] || path[size] == '/'));
}

bool mount_point_find(const char *path, struct mounted *mounted)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return false;

    bool found = false;
    struct mntent entry;
    char line[4 * PATH_MAX];
    while (getmntent_r(table, &entry, line, sizeof line)) {
        if (strcmp(entry.mnt_dir, path) == 0) {
            snprintf(mounted->type, sizeof mounted->type, "%s", entry.mnt_type);
            snprintf(mounted->source, sizeof mounted->source, "%s", entry.mnt_fsname);
            found = true;
        }
    }
    endmntent(table);
    return found;
}

dev_t mount_point_device(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, 0, &status) < 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

static bool is_own(const struct mounted *mounted, const char *node_directory)
{
    return strcmp(mounted->type, MOUNT_TYPE) == 0 && strcmp(mounted->source, node_directory) == 0;
}

/* Other users than root unmount through libfuse's set-user-id helper. */
static bool detach_with_helper(const char *path)
{
    char *arguments[] = {"fusermount3", "-u", "-z", "-q", "--", (char *)path, NULL};
    pid_t child;
    if (posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) != 0)
        return false;
    int status;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR)
            return false;
    }
    return status == 0;
}

int mount_point_detach(const char *path, const char *node_directory, struct problem *problem)
{
    struct mounted mounted;
    if (!mount_point_find(path, &mounted) || !is_own(&mounted, node_directory))
        return 0;
    if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        return 0;

    int error = errno;
    if (error == EPERM && detach_with_helper(path))
        return 0;
    if (!mount_point_find(path, &mounted))
        return 0; /* Someone else was quicker. */
    problem_set(problem, -error, "cannot unmount %s: %s", text_escape(path).text, strerror(error));
    return problem_remedy(problem, "run umount -l on it as root");
}

static int check_device(struct problem *problem)
{
    int fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fd >= 0) {
        close(fd);
        return 0;
    }
    int error = errno;
    problem_set(problem, -error, "cannot open /dev/fuse: %s", strerror(error));
    if (error == EACCES)
        return problem_remedy(problem, "mount as root, or have root run 'chmod 666 /dev/fuse'");
    return problem_remedy(problem, "run 'modprobe fuse', or start the container with "
                                   "'--device /dev/fuse --cap-add SYS_ADMIN'");
}

static int clear_dead_mount(const char *path, const char *node_directory, struct problem *problem)
{
    /* An automounter's own mount is there to be covered. */
    struct mounted mounted;
    if (!mount_point_find(path, &mounted) || strcmp(mounted.type, "autofs") == 0)
        return 0;

    /* It can still be alive: its node directory may have been replaced under it. */
    struct stat status;
    if (is_own(&mounted, node_directory) && stat(path, &status) < 0)
        return mount_point_detach(path, node_directory, problem);

    problem_set(problem, -EBUSY, "%s is in use: %s (%s) is mounted there", text_escape(path).text,
                text_escape(mounted.source).text, mounted.type);
    return problem_remedy(problem, "unmount that, or choose another directory");
}

static int refused(const char *path, const char *options, struct problem *problem)
{
    problem_set(problem, -EPERM, "cannot mount on %s", text_escape(path).text);
    if (geteuid() == 0)
        return problem_remedy(problem, "in a container, add '--cap-add SYS_ADMIN'");
    if (strstr(options, ",allow_other"))
        return problem_remedy(problem, "own that directory, and have root put user_allow_other in "
                                       "/etc/fuse.conf");
    return problem_remedy(problem, "own that directory, and install the fuse3 package");
}

int mount_point_attach(const char *path, const char *node_directory, const char *options,
                       int *covered, struct problem *problem)
{
    int rc = check_device(problem);
    if (rc == 0)
        rc = clear_dead_mount(path, node_directory, problem);
    if (rc < 0)
        return rc;

    /* Looking into an automounter's directory would ask it for this very mount. */
    struct mounted mounted;
    *covered = mount_point_find(path, &mounted) ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    struct buffer all = {0};
    buffer_format(&all, "subtype=isrfs%s,nosuid,nodev,default_permissions,fsname=", options);
    for (const char *next = node_directory; *next; next++)
        buffer_format(&all, *next == ',' || *next == '\\' ? "\\%c" : "%c", *next);
    int device = fuse_open_channel(path, (const char *)all.data);
    buffer_free(&all);
    if (device >= 0)
        return device;
    if (*covered >= 0)
        close(*covered);
    return refused(path, options, problem);
}
