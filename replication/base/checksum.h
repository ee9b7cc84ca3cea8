/* CRC32C, the checksum of every stored format. */
#pragma once

#include "replication/base/base.h"

/* Continues `crc`, which is 0 for no bytes: checksum(checksum(0, a), b) covers a then b. */
uint32_t checksum(uint32_t crc, const void *data, size_t size);
