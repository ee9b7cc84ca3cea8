/* The least that a durable commit can cost. The writer is the leader, and two processes that it
 * starts are its followers, on loopback TCP. There is no FUSE, TLS or checksum.
 *
 * Each of the three appends the line to a data file and an entry to a journal, as a node does. It
 * then puts both in a ring that was written beforehand, and syncs that alone. The leader sends
 * before it stores, so the three syncs overlap. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "replication/base/memory.h"
#include "tests/bench/client.h"
#include "tests/bench/lines.h"

enum { FOLLOWERS = 2, ENTRY_BYTES = 80, PAGE_BYTES = 4 * KIB, RING_BYTES = 16 * MIB };

struct store {
    int data;
    int journal;
    int ring;
    off_t position; /* In the ring. */
};

struct writer {
    struct store store;
    int links[FOLLOWERS];
};

struct reader {
    int fd;
    uint8_t buffer[128 * KIB];
};

static ssize_t must(ssize_t result, const char *what)
{
    if (result < 0)
        err(1, "%s", what);
    return result;
}

static int open_file(const char *place, const char *name, int node, int flags)
{
    char *path = memory_format("%s/%s.%d", place, name, node);
    int fd = (int)must(open(path, flags | O_CLOEXEC, 0600), path);
    free(path);
    return fd;
}

static struct store store_open(const char *place, int node)
{
    struct store store = {
        .data = open_file(place, "data", node, O_WRONLY | O_CREAT | O_APPEND),
        .journal = open_file(place, "journal", node, O_WRONLY | O_CREAT | O_APPEND),
        .ring = open_file(place, "ring", node, O_WRONLY | O_CREAT),
    };
    /* After larger writes the page cache would keep, and write back, larger pieces. */
    static const char page[PAGE_BYTES];
    for (off_t position = 0; position < RING_BYTES; position += PAGE_BYTES)
        must(pwrite(store.ring, page, sizeof page, position), "filling the ring");
    must(fsync(store.ring), "fsync");
    return store;
}

static void store_line(struct store *store, const char *line)
{
    char record[ENTRY_BYTES + LINE_BYTES] = {0};
    memcpy(record + ENTRY_BYTES, line, LINE_BYTES);
    must(write(store->data, line, LINE_BYTES), "write");
    must(write(store->journal, record, ENTRY_BYTES), "write");
    must(pwrite(store->ring, record, sizeof record, store->position), "pwrite");
    must(fdatasync(store->ring), "fdatasync");
    store->position = (store->position + (off_t)sizeof record) % (RING_BYTES - PAGE_BYTES);
}

/* A byte says that the follower is ready for a line, and so that it has synced the last. */
static void follow(int link, const char *place, int node)
{
    struct store store = store_open(place, node);
    char line[LINE_BYTES];
    while (write(link, "", 1) == 1 && recv(link, line, sizeof line, MSG_WAITALL) == sizeof line)
        store_line(&store, line);
}

static void await_follower(int link)
{
    char ready;
    if (read(link, &ready, 1) != 1)
        errx(1, "a follower has failed");
}

static int open_socket(void)
{
    int fd = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "setsockopt");
    return fd;
}

static int start_follower(const char *place, int node)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = open_socket();
    must(bind(listener, (struct sockaddr *)&address, size), "bind");
    must(listen(listener, 1), "listen");
    must(getsockname(listener, (struct sockaddr *)&address, &size), "getsockname");
    if (must(fork(), "fork") == 0) {
        follow((int)must(accept(listener, NULL, NULL), "accept"), place, node);
        _exit(0);
    }
    int link = open_socket();
    must(connect(link, (struct sockaddr *)&address, size), "connect");
    close(listener);
    await_follower(link);
    return link;
}

struct writer *writer_open(const char *place, enum writer_mode mode)
{
    if (mode != WRITER_WAITS)
        errx(2, "the bare processes commit one line at a time");
    struct writer *writer = memory_zeroed(sizeof *writer);
    for (int i = 0; i < FOLLOWERS; i++)
        writer->links[i] = start_follower(place, i + 1);
    writer->store = store_open(place, 0);
    return writer;
}

void writer_append(struct writer *writer, const char *data, size_t size)
{
    assert(size == LINE_BYTES);
    for (int i = 0; i < FOLLOWERS; i++)
        must(write(writer->links[i], data, size), "sending");
    store_line(&writer->store, data);
    for (int i = 0; i < FOLLOWERS; i++)
        await_follower(writer->links[i]);
}

/* Every line has been synced. */
void writer_sync(struct writer *writer)
{
    (void)writer;
}

/* The second follower inherited the link to the first, so closing would not end that. */
void writer_close(struct writer *writer)
{
    for (int i = 0; i < FOLLOWERS; i++) {
        shutdown(writer->links[i], SHUT_WR);
        wait(NULL);
        close(writer->links[i]);
    }
    close(writer->store.data);
    close(writer->store.journal);
    close(writer->store.ring);
    free(writer);
}

struct reader *reader_open(const char *place, bool follows)
{
    if (follows)
        errx(2, "the bare processes cannot be followed");
    struct reader *reader = memory_zeroed(sizeof *reader);
    reader->fd = open_file(place, "data", FOLLOWERS, O_RDONLY);
    return reader;
}

struct slice reader_next(struct reader *reader)
{
    ssize_t size = must(read(reader->fd, reader->buffer, sizeof reader->buffer), "read");
    return (struct slice){reader->buffer, (size_t)size};
}

void reader_close(struct reader *reader)
{
    close(reader->fd);
    free(reader);
}
