/* One simulated host: its disk, and the process that runs a node, its quorum and its workers.
 * On a host of fleet.h that process is a client, and has no quorum. */
#pragma once

#include "replication/client/client.h"
#include "replication/node/driver.h"
#include "tests/sim/disk.h"
#include "tests/sim/keeper.h"
#include "tests/sim/sync_time.h"
#include "tests/sim/workers.h"
#include "tests/sim/world.h"

#define NODE_DIRECTORY "/"
#define DATA_DIRECTORY "/data"
#define LOST_DIRECTORY "/lost+found"
#define FOUNDED_NS INT64_C(1772366400000000000)

enum { DISK_RESERVE_BYTES = MIB, SPOOL_BYTES = 16 * MIB, WORKER_THREADS = 16 };

struct machine {
    struct world *world;
    node_id id;
    struct roster joined; /* What its directory says, if it was added. */
    struct sim_disk *disk;
    struct sync_time sync_time;
    struct node *node; /* NULL unless the process runs. */
    struct sim_keeper keeper;
    uint32_t start_count;
    struct problem failure; /* Why it last failed to start or exited; code 0 if it did neither. */

    /* Of a client's host. On a node they are zero. */
    client_id client;
    struct uplinks *uplinks;
    uint64_t mount_id; /* The latest. */
    uint64_t rights_index; /* Of the command that last changed or removed the client. */
    uint64_t checked_index; /* At which its view was last checked. */

    bool powered;
    bool stopping;
    bool paused; /* Like SIGSTOP. */
    bool workers_hung; /* No sync or cold read ends. */
    bool quorum_hung; /* The node hears of no new metadata, and does not vote. */

    /* What has been done to it, which the waivers depend on. */
    uint64_t power_lost_us; /* When last, or 0. */
    bool state_damaged; /* A bit was flipped outside its partitions. */
    bool wiped;

    /* Private. */
    struct clock clock;
    uint64_t uptime_offset_ms;
    int64_t wall_offset_ns;
    uint32_t boot_count;
    struct sim_workers workers;
    struct quorum *quorum;
    struct queued_event *to_node, *to_quorum;
    struct timeline_entry turn, quorum_turn, worker_turn;
    uint64_t loop_busy_us, quorum_busy_us; /* Until when these threads are in a sync. */
    struct worker_thread {
        struct job *job; /* It has run, but is in a sync until `busy_us`. */
        uint64_t busy_us;
    } threads[WORKER_THREADS];
    uint32_t spin_count;
    uint64_t faults_at_start;
    bool power_cut_pending;
    enum power_cut cut;
};

struct machine *machine_new(struct world *world, node_id id);
void machine_free(struct machine *machine);

/* Boots the host if it is off, and starts the process. Returns 0 or a negative errno. */
int machine_start(struct machine *machine);

/* SIGTERM: the process exits by itself some steps later. */
void machine_stop(struct machine *machine);

/* SIGKILL. Peers find the port closed. If `keeper.wanted`, writers wait for the next start. */
void machine_crash(struct machine *machine);

/* Peers hear nothing, and the next start has a new boot id. */
void machine_power_cut(struct machine *machine, enum power_cut cut);

/* The same two, but once this process, or else the next, has made `calls` more calls of its disk.
 */
void machine_crash_after(struct machine *machine, uint64_t calls);
void machine_power_cut_after(struct machine *machine, uint64_t calls, enum power_cut cut);

/* Crashes the process and empties the disk. */
void machine_wipe(struct machine *machine);

/* Flips a bit of the byte at `position`, and tells the oracle. False if there is no such byte. */
bool machine_flip(struct machine *machine, const char *path, uint64_t position);

/* The same in any file that has `part` in its path. */
bool machine_flip_random(struct machine *machine, const char *part);

/* Leaves `free_bytes` on the disk; NEVER leaves plenty. The node keeps DISK_RESERVE_BYTES. */
void machine_fill_disk(struct machine *machine, uint64_t free_bytes);

void machine_pause(struct machine *machine, bool paused);
void machine_hang_workers(struct machine *machine, bool hung);
void machine_hang_quorum(struct machine *machine, bool hung);

/* Whether what the process does still counts. Between the death of its disk and the end of that
 * step it goes on running, but is already dead. */
static inline bool machine_alive(const struct machine *machine)
{
    return machine->node && !machine->disk->dead;
}

/* The `start_count` of its latest process that the controller has registered, or 0. Each has a
 * certificate that lasts a second longer than the last one's, and the metadata records that. */
uint32_t machine_registered_start(const struct machine *machine);

/* Gives the node's loop a turn in `delay_us` at the latest. */
void machine_wake(struct machine *machine, uint64_t delay_us);

/* Whoever calls into a node says so first, so that taps.c knows whose logs are changing. */
void machine_enter(struct machine *machine);
struct machine *machine_entered(void);
