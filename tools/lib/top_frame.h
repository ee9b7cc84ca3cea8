/* Draws a sample as lines of text, for `isrfs top`. No I/O. */
#pragma once

#include "replication/base/memory.h"
#include "tools/lib/top_sample.h"

/* The most rows of a screen that go to anything but partitions. */
enum { TOP_MARGIN_ROWS = 15 };

struct top_canvas {
    uint32_t width, height; /* Both 0 for a pipe: nothing is cut off, and no keys are offered. */
    bool colour;
    bool unicode;
    uint64_t silent_ms; /* For how long the node has kept the next sample waiting, if it is late. */
};

/* Returns how many of the sample's partitions fit. */
size_t top_frame_draw(struct buffer *text, const struct top_sample *sample,
                      struct top_canvas canvas);
