/* Makes one system call for each line of its input, and answers "ok" or the name of the errno.
 * A shell cannot do this: it closes a duplicate after every write, and ignores close()'s result.
 *
 *     append SLOT PATH    view SLOT PATH    write SLOT TEXT    read SLOT
 *     fsync SLOT          lockf SLOT        flock SLOT         unlock SLOT    close SLOT
 *
 * SLOT is a digit. In TEXT, | stands for a newline. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static bool write_text(int fd, char *text)
{
    for (char *bar = strchr(text, '|'); bar; bar = strchr(bar, '|'))
        *bar = '\n';
    return write(fd, text, strlen(text)) == (ssize_t)strlen(text);
}

static bool perform(const char *call, int *fd, char *argument)
{
    char bytes[4096];
    if (strcmp(call, "append") == 0)
        return (*fd = open(argument, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644)) >= 0;
    if (strcmp(call, "view") == 0)
        return (*fd = open(argument, O_RDONLY | O_CLOEXEC)) >= 0;
    if (strcmp(call, "write") == 0)
        return write_text(*fd, argument);
    if (strcmp(call, "read") == 0)
        return pread(*fd, bytes, sizeof bytes, 0) >= 0;
    if (strcmp(call, "fsync") == 0)
        return fsync(*fd) == 0;
    if (strcmp(call, "lockf") == 0)
        return lockf(*fd, F_TLOCK, 0) == 0;
    if (strcmp(call, "flock") == 0)
        return flock(*fd, LOCK_EX) == 0;
    if (strcmp(call, "unlock") == 0)
        return flock(*fd, LOCK_UN) == 0;
    if (strcmp(call, "close") == 0)
        return close(*fd) == 0;
    errx(2, "unknown call '%s'", call);
}

int main(void)
{
    int slots[10];
    memset(slots, -1, sizeof slots);

    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char call[16];
        char slot[2];
        char argument[sizeof line] = "";
        if (sscanf(line, "%15s %1[0-9] %4095[^\n]", call, slot, argument) < 2)
            errx(2, "cannot read '%s'", line);

        errno = EMSGSIZE; /* Stands for a short write. */
        puts(perform(call, &slots[slot[0] - '0'], argument) ? "ok" : strerrorname_np(errno));
        fflush(stdout);
    }
    return 0;
}
