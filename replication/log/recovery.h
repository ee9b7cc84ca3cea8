/* Recovery, for log_open(): loads the checkpoint, replays and checks the tail, and cuts off what
 * fails the check.
 *
 * A process crash leaves at worst bytes without an entry, or half an entry, and those are cut
 * silently. Anything else means that records may be lost, and makes the log suspect first. */
#pragma once

#include "replication/base/problem.h"

struct log;

/* Reads the log's directory into an empty log. It blocks, and submits no job. */
int recovery_run(struct log *log, struct problem *problem);
