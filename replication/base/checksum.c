#include "replication/base/checksum.h"

#include <isa-l/crc.h>
#include <limits.h>

/* ISA-L 2.30 returns with the upper halves of the vector registers in use. Until they are cleared,
 * SSE instructions are slow, and the compiler and OpenSSL use those everywhere. */
static void clear_vector_registers(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper");
#endif
}

uint32_t checksum(uint32_t crc, const void *data, size_t size)
{
    assert(size <= INT_MAX);
    if (size == 0)
        return crc;

    /* ISA-L leaves out the standard's two inversions, and does not write through the pointer. */
    crc = ~crc32_iscsi((unsigned char *)data, (int)size, ~crc);
    clear_vector_registers();
    return crc;
}
