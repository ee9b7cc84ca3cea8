/* read_call CALL FILE: copies FILE to standard output in one way, and falls back to no other. It
 * exits 3 if the kernel refuses that way before anything is copied, as programs then use read().
 *
 *     sendfile, splice, copy_file_range    until they return 0, without asking for the size
 *     map          a private mmap() of st_size bytes
 *     backwards    st_size bytes, by pread() from the last block to the first
 *     tails        the last 8 KiB by sendfile(), 300 times, each from a new descriptor
 *     paused       sendfile(), with a wait for a line of standard input after the first call
 *     fork         read() in a thread, while another forks for each line of standard input */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_REFUSED = 3, PAGE_BYTES = 4096, CHUNK_BYTES = 65536, TAIL_BYTES = 8192, TAILS = 300 };

static int open_or_exit(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

static size_t size_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        err(1, "fstat");
    return (size_t)status.st_size;
}

static void put(const void *bytes, size_t size)
{
    if (write(STDOUT_FILENO, bytes, size) != (ssize_t)size)
        err(1, "write");
}

static ssize_t by_sendfile(int fd)
{
    return sendfile(STDOUT_FILENO, fd, NULL, CHUNK_BYTES);
}

/* Standard output must be a pipe. */
static ssize_t by_splice(int fd)
{
    return splice(fd, NULL, STDOUT_FILENO, NULL, CHUNK_BYTES, 0);
}

static ssize_t by_range(int fd)
{
    return copy_file_range(fd, NULL, STDOUT_FILENO, NULL, CHUNK_BYTES, 0);
}

static void copy(int fd, ssize_t (*step)(int fd))
{
    ssize_t size = step(fd);
    if (size < 0 && (errno == EINVAL || errno == EXDEV))
        exit(EXIT_REFUSED);
    while (size > 0)
        size = step(fd);
    if (size < 0)
        err(1, "copying");
}

/* It touches some pages itself, and leaves the others for write() to fault in. */
static void copy_mapped(int fd)
{
    size_t size = size_of(fd);
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        err(1, "mmap");
    if (bytes[size - 1] != '\n')
        errx(1, "the mapping does not end in a newline");
    put(bytes, size);
}

static void copy_backwards(int fd)
{
    size_t size = size_of(fd);
    char *bytes = malloc(size + 1);
    for (size_t end = size; end > 0;) {
        size_t length = MIN(end, 5000);
        end -= length;
        if (pread(fd, bytes + end, length, (off_t)end) != (ssize_t)length)
            err(1, "a short pread at %zu", end);
    }
    put(bytes, size);
    free(bytes);
}

static void copy_tails(const char *path)
{
    for (int i = 0; i < TAILS; i++) {
        int fd = open_or_exit(path);
        off_t position = MAX((off_t)size_of(fd) - TAIL_BYTES, 0);
        if (sendfile(STDOUT_FILENO, fd, &position, CHUNK_BYTES) < 0 && errno != EINVAL)
            err(1, "sendfile");
        close(fd);
    }
}

static void copy_with_pause(int fd)
{
    if (by_sendfile(fd) < 0)
        err(1, "sendfile");
    getchar();
    copy(fd, by_sendfile);
}

/* The reader has the first half, and the other thread writes to the second after each fork. */
static _Alignas(PAGE_BYTES) char page[PAGE_BYTES];

static void *follow(void *path)
{
    for (int fd = open_or_exit(path);;) {
        ssize_t size = read(fd, page, PAGE_BYTES / 2);
        if (size > 0)
            put(page, (size_t)size);
        else if (size == 0 || errno != EINTR)
            err(1, "read");
    }
}

static void copy_while_forking(char *path)
{
    pthread_t reader;
    if (pthread_create(&reader, NULL, follow, path) != 0)
        errx(1, "no thread");
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        *(volatile char *)&page[PAGE_BYTES - 1] = 1;
        waitpid(child, NULL, 0);
        fputs(line, stderr);
    }
    _exit(0);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: read_call CALL FILE");
    const char *call = argv[1];
    if (strcmp(call, "sendfile") == 0)
        copy(open_or_exit(argv[2]), by_sendfile);
    else if (strcmp(call, "splice") == 0)
        copy(open_or_exit(argv[2]), by_splice);
    else if (strcmp(call, "copy_file_range") == 0)
        copy(open_or_exit(argv[2]), by_range);
    else if (strcmp(call, "map") == 0)
        copy_mapped(open_or_exit(argv[2]));
    else if (strcmp(call, "backwards") == 0)
        copy_backwards(open_or_exit(argv[2]));
    else if (strcmp(call, "tails") == 0)
        copy_tails(argv[2]);
    else if (strcmp(call, "paused") == 0)
        copy_with_pause(open_or_exit(argv[2]));
    else if (strcmp(call, "fork") == 0)
        copy_while_forking(argv[2]);
    else
        errx(2, "unknown call '%s'", call);
    return 0;
}
