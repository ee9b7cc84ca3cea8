#include "replication/base/checksum.h"

#include <isa-l/crc.h>
#include <limits.h>

uint32_t checksum(uint32_t crc, const void *data, size_t size)
{
    assert(size <= INT_MAX);
    /* ISA-L leaves out the standard's two inversions, and does not write through the pointer. */
    return size ? ~crc32_iscsi((unsigned char *)data, (int)size, ~crc) : crc;
}
