/* steady_writer FILE STYLE STOP_FILE
 *
 * Writes what `seq` would, until STOP_FILE exists. It exits 1 as soon as any call fails. Otherwise
 * it prints how many lines it wrote, and the longest time that a call took, in milliseconds.
 *
 *     pieces    One descriptor with O_APPEND, and writes that end anywhere in a line
 *     plain     The same without O_APPEND
 *     blocks    Like `pieces`, but writes of up to 32 KiB, and an fsync() now and then
 *     reopen    open(), write() and close() for each line */
#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PIECE_BYTES_MAX = 12, BLOCK_BYTES_MAX = 32768, LINE_BYTES_MAX = 24, PAUSE_US = 2000 };

struct writer {
    const char *path;
    int flags;
    int fd;
    unsigned long lines;
    char text[BLOCK_BYTES_MAX + LINE_BYTES_MAX]; /* Not written yet. */
    size_t size;
    long longest_ms;
};

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void fill(struct writer *writer, size_t size)
{
    while (writer->size < size)
        writer->size +=
            (size_t)snprintf(writer->text + writer->size, LINE_BYTES_MAX, "%lu\n", ++writer->lines);
}

static void write_part(struct writer *writer, size_t size)
{
    long start_ms = now_ms();
    if (writer->fd < 0 && (writer->fd = open(writer->path, writer->flags)) < 0)
        err(1, "open %s", writer->path);
    if (write(writer->fd, writer->text, size) != (ssize_t)size)
        err(1, "write %s, up to line %lu", writer->path, writer->lines);
    writer->size -= size;
    memmove(writer->text, writer->text + size, writer->size);
    if (now_ms() - start_ms > writer->longest_ms)
        writer->longest_ms = now_ms() - start_ms;
}

static void close_file(struct writer *writer)
{
    if (close(writer->fd) < 0)
        err(1, "close %s", writer->path);
    writer->fd = -1;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: steady_writer FILE pieces|plain|blocks|reopen STOP_FILE");
    struct writer writer = {.path = argv[1], .fd = -1};
    writer.flags = O_WRONLY | O_CLOEXEC | (strcmp(argv[2], "plain") == 0 ? 0 : O_APPEND);
    bool blocks = strcmp(argv[2], "blocks") == 0;
    bool reopens = strcmp(argv[2], "reopen") == 0;

    unsigned seed = (unsigned)getpid();
    for (unsigned turn = 1; access(argv[3], F_OK) < 0; turn++) {
        size_t size = 1 + (size_t)rand_r(&seed) % (blocks ? BLOCK_BYTES_MAX : PIECE_BYTES_MAX);
        fill(&writer, reopens ? 1 : size);
        write_part(&writer, reopens ? writer.size : size);
        if (reopens)
            close_file(&writer);
        if (blocks && turn % 8 == 0 && fsync(writer.fd) < 0)
            err(1, "fsync %s", writer.path);
        if (blocks || turn % 8 == 0)
            usleep(blocks ? 10 * PAUSE_US : PAUSE_US);
    }
    fill(&writer, 1);
    write_part(&writer, writer.size);
    close_file(&writer);
    printf("%lu %ld\n", writer.lines, writer.longest_ms);
    return 0;
}
