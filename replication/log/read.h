/* Reads committed bytes by whole, verified blocks: for log_read(), iterators and repairs. */
#pragma once

#include "replication/log/data.h"
#include "replication/log/log.h"

/* Reads and verifies the blocks that cover `span` into the store's buffer. Fails as log_read(). */
int read_blocks(struct log *log, const struct log_summary_file *file, struct span span, bool wait,
                struct damage *damage);
