/* Whole numbers in arguments and in the names of partitions. */
#pragma once

#include "replication/base/base.h"

/* Reads a decimal number from `lowest` to `highest`, without sign, spaces or leading zeros. */
bool number_parse(const char *text, uint32_t lowest, uint32_t highest, uint32_t *number);
