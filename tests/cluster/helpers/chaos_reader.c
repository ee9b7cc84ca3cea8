/* chaos_reader FILE COPY BOOT_ID_FILE STOP_FILE
 *
 * Follows FILE through every outage until STOP_FILE exists, and keeps all that it has seen in COPY.
 * It fails if bytes that it reads again have changed, or if FILE shrinks while its host stays up.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHUNK_BYTES = 256 * 1024, OVERLAP_BYTES = 4096, BOOT_ID_BYTES = 36, PAUSE_US = 50000 };

struct reader {
    const char *path;
    const char *boot_id_path;
    int copy;
    off_t copied;
    off_t shown; /* The largest size since this boot. */
    char boot_id[BOOT_ID_BYTES];
};

/* Compares as much of a chunk as the copy has, and adds the rest to it. */
static void read_at(struct reader *reader, int fd, off_t position, size_t size)
{
    static char fresh[CHUNK_BYTES];
    static char known[CHUNK_BYTES];
    ssize_t got = pread(fd, fresh, size, position);
    if (got <= 0)
        return;

    ssize_t old = pread(reader->copy, known, (size_t)got, position);
    if (old < 0 || pwrite(reader->copy, fresh + old, (size_t)(got - old), position + old) < 0)
        err(1, "the copy of %s", reader->path);
    if (memcmp(fresh, known, (size_t)old) != 0)
        errx(1, "%s changed within %zd bytes from %lld", reader->path, old, (long long)position);
    reader->copied = MAX(reader->copied, position + got);
    reader->shown = MAX(reader->shown, position + got);
}

/* A new id is written while the node is down, so an open descriptor belongs to this one. */
static void notice_reboot(struct reader *reader)
{
    char boot_id[BOOT_ID_BYTES] = "";
    int fd = open(reader->boot_id_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, boot_id, sizeof boot_id) < 0)
        err(1, "%s", reader->boot_id_path);
    close(fd);
    if (memcmp(boot_id, reader->boot_id, sizeof boot_id) != 0)
        reader->shown = 0;
    memcpy(reader->boot_id, boot_id, sizeof boot_id);
}

static void look(struct reader *reader, int fd, off_t turn)
{
    notice_reboot(reader);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return;
    if (status.st_size < reader->shown)
        errx(1, "%s shrank from %lld to %lld", reader->path, (long long)reader->shown,
             (long long)status.st_size);
    reader->shown = status.st_size;

    /* The newest bytes, which a failover would change, and then some from anywhere. */
    read_at(reader, fd, MAX(reader->copied - OVERLAP_BYTES, 0), CHUNK_BYTES);
    read_at(reader, fd, turn * 104729 % (reader->copied + 1), OVERLAP_BYTES);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: chaos_reader FILE COPY BOOT_ID_FILE STOP_FILE");
    struct reader reader = {.path = argv[1], .boot_id_path = argv[3]};
    reader.copy = open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0644);
    if (reader.copy < 0)
        err(1, "%s", argv[2]);
    reader.copied = lseek(reader.copy, 0, SEEK_END);

    for (off_t turn = 0; access(argv[4], F_OK) < 0; turn++) {
        int fd = open(reader.path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0) {
            look(&reader, fd, turn);
            close(fd);
        }
        usleep(PAUSE_US);
    }
    return 0;
}
