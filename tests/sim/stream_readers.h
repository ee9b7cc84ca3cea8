/* A seed's stream readers. They follow and replay files and whole partitions at their own pace, and
 * when a node fails them they resume on another. stream_client.h says what is checked. */
#pragma once

#include "tests/sim/world.h"

struct stream_readers *stream_readers_new(struct world *world);

/* They start no more calls, but stay open. */
void stream_readers_stop_calls(struct stream_readers *readers);

/* In a cluster that has recovered, each must read on to the last record. Frees them. */
void stream_readers_finish(struct stream_readers *readers);
