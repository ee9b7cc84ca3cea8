/* Topics. A topic is only a way of naming partitions: orders-0, orders-1 and so on. */
#pragma once

#include "replication/base/base.h"

struct topic_place {
    size_t topic_size; /* The topic is this many bytes from the start of the partition's name. */
    uint32_t number;
};

/* A name that does not end in a dash and a number is partition 0 of a topic of that name. */
struct topic_place topic_place(const char *name);

bool topic_holds(const char *topic, const char *name);

/* Orders names by topic, then by number. */
int topic_compare(const char *a, const char *b);
