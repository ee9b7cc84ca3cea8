#include "replication/host/process.h"

#include <ctype.h>
#include <fcntl.h>
#include <malloc.h>
#include <openssl/rand.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "replication/net/events.h"

enum { SPARE_DESCRIPTORS_MIN = 32, DESCRIPTORS_MAX = 1 << 16 };

static uint64_t monotonic_ms(struct clock *clock)
{
    (void)clock;
    return events_now_ms();
}

static int64_t wall_ns(struct clock *clock)
{
    (void)clock;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

struct clock *process_clock(void)
{
    static struct clock clock = {monotonic_ms, wall_ns};
    return &clock;
}

void process_prepare(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

#ifdef __GLIBC__
    /* Left alone, glibc hands blocks the size of a batch back to the kernel as they are freed,
     * and every page of the next batch then costs a fault. */
    mallopt(M_MMAP_THRESHOLD, 8 * MIB);
    mallopt(M_TRIM_THRESHOLD, 32 * MIB);
    mallopt(M_ARENA_MAX, 2);
#endif
}

void process_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

int process_spare_descriptors(uint32_t reserved, uint32_t *spare, struct problem *problem)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {MIN(limit.rlim_max, DESCRIPTORS_MAX), limit.rlim_max};
    if (raised.rlim_cur > limit.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        limit = raised;

    uint32_t allowed = (uint32_t)MIN(limit.rlim_cur, DESCRIPTORS_MAX);
    if (allowed < reserved + SPARE_DESCRIPTORS_MIN) {
        problem_set(problem, -EMFILE, "the limit on open files is %u, and this node needs %u",
                    allowed, reserved + SPARE_DESCRIPTORS_MIN);
        return problem_remedy(problem, "raise it with 'ulimit -n' or systemd's LimitNOFILE");
    }
    *spare = allowed - reserved;
    return 0;
}

int process_read_boot_id(const char *path, char id[static BOOT_ID_BYTES_MAX + 1],
                         struct problem *problem)
{
    /* Files in /proc have no size, which disk_load() would go by. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, id, BOOT_ID_BYTES_MAX + 1);
    int rc = size < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);

    /* A longer id is not cut short, as the part that changes might be lost. */
    bool fits = size <= BOOT_ID_BYTES_MAX;
    while (size > 0 && isspace((unsigned char)id[size - 1]))
        size--;
    if (rc < 0) {
        problem_set(problem, rc, "cannot read the boot id from %s: %s", path, strerror(-rc));
    } else if (!fits || size == 0 || memchr(id, '\0', (size_t)size)) {
        problem_set(problem, -EINVAL, "%s does not hold a boot id: text of 1 to %d bytes", path,
                    BOOT_ID_BYTES_MAX);
    } else {
        id[size] = '\0';
        return 0;
    }
    return problem_remedy(problem, "set boot.id.file to a file that changes with every boot");
}

uint64_t process_random(void)
{
    uint64_t value;
    int drawn = RAND_bytes((uint8_t *)&value, sizeof value);
    assert(drawn == 1);
    return value;
}
