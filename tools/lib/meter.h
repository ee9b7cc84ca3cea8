/* Progress on standard error: one line that is redrawn on a terminal, and elsewhere a new line
 * every few seconds while it changes. A zeroed meter has shown nothing. */
#pragma once

#include <time.h>

#include "replication/base/base.h"

struct meter {
    char line[512]; /* As last shown. */
    time_t shown_s;
};

void meter_show(struct meter *meter, const char *line);

/* Makes room for other output. */
void meter_clear(struct meter *meter);
