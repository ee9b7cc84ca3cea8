/* Writes what the write-ahead ring holds into the logs' files, where recovery then finds it.
 * log_store_open_ring() does that for every log, and empties the ring. */
#pragma once

struct log;

/* For log_open(), before recovery. If a sync of this log's files has failed, the kernel may have
 * dropped bytes that the ring still has. It blocks, and syncs nothing. */
int ring_replay_log(struct log *log);
