#include "fs/kernel_version.h"

#include <linux/fuse.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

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

/* FUSE_NOTIFY_PRUNE, which the oldest libfuse and kernel headers that we support do not have. */
void kernel_prune(int device, uint64_t number)
{
    enum { NOTIFY_PRUNE = 9 };
    struct {
        struct fuse_out_header header;
        uint32_t count;
        uint32_t reserved[3];
        uint64_t number;
    } message = {{.len = sizeof message, .error = NOTIFY_PRUNE}, .count = 1, .number = number};
    if (is_at_least("6.18"))
        (void)!write(device, &message, sizeof message);
}
