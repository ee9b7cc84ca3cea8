/* chaos_writer FILE NAME write|fsync|close STOP_FILE
 *
 * Appends numbered lines to FILE, through every outage, until STOP_FILE exists. A line is
 * "NAME NUMBER ", then NUMBER % 64 dots and a "$". For each group of lines it prints its verdict:
 *
 *     acked NAME FIRST LAST      The call named by the third argument succeeded.
 *     refused NAME FIRST LAST    write() said that nothing was appended.
 *     error NAME ERRNO           Any call failed.
 *
 * Unless it must close for its verdicts, it keeps one descriptor for as long as its mount lives
 * and has the right. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { GROUP_LINES_MAX = 8, LINE_BYTES_MAX = 160, PAUSE_US = 20000, RETRY_US = 100000 };

struct writer {
    const char *path;
    const char *name;
    bool syncs;
    bool closes;
    int fd;
    unsigned long last; /* The number of the last line offered. None is offered twice. */
};

static bool write_lines(struct writer *writer, unsigned long count)
{
    static const char dots[] = "................................................................";
    char text[GROUP_LINES_MAX * LINE_BYTES_MAX];
    size_t size = 0;
    for (unsigned long i = 0; i < count; i++) {
        writer->last++;
        size += (size_t)snprintf(text + size, LINE_BYTES_MAX, "%.64s %lu %.*s$\n", writer->name,
                                 writer->last, (int)(writer->last % 64), dots);
    }

    ssize_t written = write(writer->fd, text, size);
    if (written >= 0 && (size_t)written != size)
        errx(1, "%s: a short write", writer->name);
    int error = errno;
    if (written < 0 && (error == EROFS || error == EACCES)) {
        printf("refused %s %lu %lu\n", writer->name, writer->last - count + 1, writer->last);
        errno = error;
    }
    return written >= 0;
}

static bool close_file(struct writer *writer)
{
    int fd = writer->fd;
    writer->fd = -1;
    return fd < 0 || close(fd) == 0;
}

static bool append_group(struct writer *writer, unsigned long turn)
{
    /* Without O_CREAT, which would make a local file while the node is unmounted. */
    if (writer->fd < 0)
        writer->fd = open(writer->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (writer->fd < 0 || !write_lines(writer, turn % GROUP_LINES_MAX + 1))
        return false;
    if (writer->closes)
        return write_lines(writer, 1) && write_lines(writer, 2) && close_file(writer);
    return !writer->syncs || fsync(writer->fd) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: chaos_writer FILE NAME write|fsync|close STOP_FILE");
    struct writer writer = {.path = argv[1],
                            .name = argv[2],
                            .syncs = strcmp(argv[3], "fsync") == 0,
                            .closes = strcmp(argv[3], "close") == 0,
                            .fd = -1};
    setlinebuf(stdout);

    for (unsigned long turn = 0; access(argv[4], F_OK) < 0; turn++) {
        unsigned long first = writer.last + 1;
        if (append_group(&writer, turn)) {
            printf("acked %s %lu %lu\n", writer.name, first, writer.last);
            usleep(PAUSE_US);
        } else {
            int error = errno;
            printf("error %s %s\n", writer.name, strerrorname_np(error));
            if (writer.closes || error == ENOTCONN || error == ECONNABORTED || error == EACCES ||
                error == ESTALE)
                close_file(&writer);
            usleep(RETRY_US);
        }
    }
    return 0;
}
