/* A node in a real process: one libevent loop, TLS connections, worker threads and the quorum's
 * thread. Whoever serves the node's users adds events to the same loop. */
#pragma once

#include "replication/node/driver.h"

struct event_base;
struct host;
struct node_settings;

enum stop_kind { STOP_FOR_GOOD, STOP_FOR_RESTART };

struct host_options {
    const char *node_directory; /* An absolute path. */
    const char *mount_point; /* For the commands that errors suggest. It must outlive the host. */
    struct slice overrides; /* Node settings as `key=value` lines, which win over isrfs.conf. */
    struct logger logger;
};

/* Reads the node directory, locks it and the data directory (waiting for a predecessor that is
 * exiting), and takes the port. Nothing stored has changed yet, and no thread runs. */
int host_open(const struct host_options *options, struct host **out, struct problem *problem);

/* Writes isrfs.pid, opens the storage, and starts the node and its threads, which block every
 * signal. Fork before this, not after, and let the parent exit without host_close(). */
int host_start(struct host *host, struct ledger *ledger, struct problem *problem);

struct event_base *host_events(const struct host *host);
struct node *host_node(const struct host *host);
const char *host_data_directory(const struct host *host);
const struct node_settings *host_settings(const struct host *host);

/* After host_start(): has the node report files in `directory`, the one under its mount, which must
 * stay open for this call only. */
void host_check_covered_files(struct host *host, int directory);

/* Reads the certificates and the key again, for connections yet to be made. If they are unfit, it
 * reports why and keeps the old ones. */
void host_reload_certificate(struct host *host);

/* Calls node_stop(), and lets a successor know that this process is worth waiting for. Call it as
 * soon as the mount is gone or a signal has come. A second call does nothing. */
void host_stop(struct host *host, enum stop_kind kind);

/* Runs the loop until the node has stopped, after host_stop() or on a fault. */
int host_run(struct host *host, struct problem *problem);

/* Closes the node, which ends its calls and frees its handles, and then everything else. Events
 * that others added to the loop must be gone, or go as those calls end. It gives up on a
 * thread that a hung disk holds, and the locks then last until the process exits. */
void host_close(struct host *host);
