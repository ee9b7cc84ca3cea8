#include "fs/kernel_version.h"

#include <linux/fuse.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/utsname.h>

static bool is_at_least(const char *release)
{
    static struct utsname running;
    if (!running.release[0])
        uname(&running);
    return strverscmp(running.release, release) >= 0;
}

bool kernel_pins_buffers(void)
{
    return is_at_least("6.9");
}

bool kernel_may_splice_from_cache(void)
{
    return is_at_least("6.5");
}

bool kernel_can_prune(void)
{
    return is_at_least("6.18");
}

/* FUSE_NOTIFY_PRUNE, which the oldest libfuse and kernel headers that we support do not have. */
void kernel_prune(int device, const uint64_t *numbers, size_t count)
{
    enum { NOTIFY_PRUNE = 9 };
    struct {
        struct fuse_out_header header;
        uint32_t count;
        uint32_t reserved[3];
    } head = {.header.error = NOTIFY_PRUNE, .count = (uint32_t)count};
    struct iovec parts[] = {{&head, sizeof head}, {(void *)numbers, count * sizeof *numbers}};
    head.header.len = (uint32_t)(parts[0].iov_len + parts[1].iov_len);
    if (kernel_can_prune())
        (void)!writev(device, parts, 2);
}
