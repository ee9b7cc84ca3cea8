/* disk_fault halt|freeze|thaw DIRECTORY
 *
 * Stops the ext4 at DIRECTORY without flushing it, or makes its writers wait. Either would stop any
 * ext4, the machine's own too, so the open descriptor itself must prove to be on a loop device that
 * holds DIRECTORY.img, inside the test's sandbox. */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define EXT4_IOC_SHUTDOWN _IOR('X', 125, uint32_t)
enum { EXT4_GOING_FLAGS_NOLOGFLUSH = 2 };

static bool find_backing_file(int fd, char path[PATH_MAX])
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;

    snprintf(path, PATH_MAX, "/sys/dev/block/%u:%u/loop/backing_file", major(status.st_dev),
             minor(status.st_dev));
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = fgets(path, PATH_MAX, file);
    fclose(file);
    path[strcspn(path, "\n")] = '\0';
    return found;
}

static bool is_our_loop_disk(int fd, const char *directory)
{
    const char *sandbox = getenv("ISRFS_SANDBOX");
    char backing[PATH_MAX];
    if (!sandbox || !*sandbox || !find_backing_file(fd, backing))
        return false;
    if (strncmp(backing, sandbox, strlen(sandbox)) != 0 || backing[strlen(sandbox)] != '/')
        return false;

    char image[PATH_MAX];
    snprintf(image, sizeof image, "%s.img", directory);
    struct stat actual;
    struct stat expected;
    return stat(backing, &actual) == 0 && stat(image, &expected) == 0 &&
           actual.st_dev == expected.st_dev && actual.st_ino == expected.st_ino;
}

static unsigned long request_named(const char *name)
{
    if (strcmp(name, "halt") == 0)
        return EXT4_IOC_SHUTDOWN;
    if (strcmp(name, "freeze") == 0)
        return FIFREEZE;
    return strcmp(name, "thaw") == 0 ? FITHAW : 0;
}

int main(int argc, char **argv)
{
    unsigned long request = argc == 3 ? request_named(argv[1]) : 0;
    if (!request)
        errx(2, "usage: disk_fault halt|freeze|thaw DIRECTORY");

    int fd = open(argv[2], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", argv[2]);
    if (!is_our_loop_disk(fd, argv[2]))
        errx(1, "%s is not a loop disk of this test", argv[2]);

    uint32_t flags = EXT4_GOING_FLAGS_NOLOGFLUSH;
    if (ioctl(fd, request, &flags) < 0)
        err(1, "%s %s", argv[1], argv[2]);
    return 0;
}
