/* Carries locks through a restart of their node. The ledger has what each owner holds, and the
 * metadata keeps what the mount holds. Only the client's own modules use this; lock_set_id() is the
 * part that owners see. */
#pragma once

struct client;
struct lock;

/* Call it whenever the lock's mode changes, or whether it is lost. */
void saved_lock_save(struct lock *lock);

/* With client_resumed(): forgets the saved locks that no owner has claimed. */
void saved_locks_resumed(struct client *client);

/* Once the node has registered too, has what the mount holds beyond its owners' locks released. */
void saved_locks_step(struct client *client);
