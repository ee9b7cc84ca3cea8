/* A seed's stream readers. They follow and replay files and whole partitions at their own pace, and
 * when a node fails them they resume on another. viewer.h says what is checked. */
#pragma once

#include "tests/sim/world.h"

struct audience *audience_new(struct world *world);

/* They start no more calls, but stay open. */
void audience_hush(struct audience *audience);

/* In a cluster that has recovered, each must read on to the last record. Frees them. */
void audience_finish(struct audience *audience);
