#include "fs/kernel.h"

#include <string.h>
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
