/* The client of any filesystem. Whether a write waits is the mount's choice, not the writer's. */
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"

enum { READ_BYTES = 128 * KIB };

struct writer {
    int fd;
};

struct reader {
    int fd;
    uint8_t buffer[READ_BYTES];
};

static int open_log(const char *place, int flags)
{
    int fd = open(place, flags | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", place);
    return fd;
}

struct writer *writer_open(const char *place, enum writer_mode mode)
{
    (void)mode;
    struct writer *writer = memory_zeroed(sizeof *writer);
    writer->fd = open_log(place, O_WRONLY | O_APPEND);
    return writer;
}

void writer_append(struct writer *writer, const char *data, size_t size)
{
    ssize_t written = write(writer->fd, data, size);
    if (written != (ssize_t)size)
        err(1, "a write of %zu bytes gave %zd", size, written);
}

void writer_sync(struct writer *writer)
{
    if (fdatasync(writer->fd) < 0)
        err(1, "fdatasync");
}

void writer_close(struct writer *writer)
{
    if (close(writer->fd) < 0)
        err(1, "close");
    free(writer);
}

/* Only isrfs can be followed. */
struct reader *reader_open(const char *place, bool follows)
{
    const char *name = strrchr(place, '/');
    if (!name)
        errx(2, "%s is not in a partition", place);
    char *stream = memory_format("%.*s/.follow/start%s", (int)(name - place), place, name);
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->fd = open_log(follows ? stream : place, O_RDONLY);
    free(stream);
    return reader;
}

struct slice reader_next(struct reader *reader)
{
    ssize_t size = read(reader->fd, reader->buffer, sizeof reader->buffer);
    if (size < 0)
        err(1, "read");
    return (struct slice){reader->buffer, (size_t)size};
}

void reader_close(struct reader *reader)
{
    close(reader->fd);
    free(reader);
}
