/* The file system: answers the kernel's FUSE requests from a node, on the node's event loop. It
 * replies when an answer is ready, so a request that waits holds no thread.
 *
 *     fs_open(); the loop runs; fs_stop(); the node is closed; fs_close().
 */
#pragma once

#include "fs/inotify/inotify_process.h"
#include "replication/client/client.h"

struct event_base;
struct fs;
struct ledger;

struct fs_options {
    int device; /* It becomes the file system's, even on failure. */
    dev_t device_number; /* The mount's st_dev. */
    int inbox; /* A memory file: see keeper/inbox.h. */
    struct ledger *ledger; /* The one that the client has. */
    bool resuming; /* An earlier node has served this mount, and left those two. */
    bool owner_and_root_only; /* What allow_root means: the kernel lets everyone in, we do not. */
    struct event_base *events;
    struct client *client;
    const char *data_directory; /* Whose disk df shows. It must outlive the file system. */
    struct inotify_process inotify_process; /* Likewise. Optional. */

    void *context;
    void (*on_ready)(void *context); /* The kernel has begun to send requests. */
    void (*on_unmounted)(void *context); /* It has let go, and every handle is closed. */
};

/* Removes from a ledger what it has about a mount that has ended. */
void fs_forget_mount(struct ledger *ledger);

int fs_open(const struct fs_options *options, struct fs **out, struct problem *problem);

/* Stops using the node and the loop. Waiting requests are answered as the node ends their calls. */
void fs_stop(struct fs *fs);

/* Instead of that, leaves the mount as a crash would: descriptors stay open, and waiting requests
 * stay in the inbox. The next node answers them. */
void fs_leave(struct fs *fs);

/* Closes the device: from here on the kernel fails every open descriptor with ENOTCONN. */
void fs_close(struct fs *fs);
