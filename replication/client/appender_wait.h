/* Makes a write or a flush wait for its batches, until its deadline or a signal. Only the
 * appender's own files call it. */
#pragma once

#include "replication/client/appender_queue.h"

/* Holds a call on one of the producer's lists, for delivery.timeout.ms at most. */
struct appender_wait *appender_hold(struct appender_wait **list, struct appender_wait wait);

/* Ends the call once no batch up to its ticket is left. Ticket 0 means the newest. */
void appender_await(struct appender *appender, struct appender_wait wait);

/* Gives a replayed write the outcome of the last one, when there is one. */
void appender_repeat_outcome(struct appender *appender, struct call *call);

int appender_explain_interruption(struct problem *problem);
