/* What a node tells the others of its own condition, with each heartbeat. */
#pragma once

#include "replication/base/cluster_clock.h"

enum {
    COVERED_FILES_MAX = 1000,
    SYNC_MS_MAX = 1500, /* The slowest sync that timeouts allow for. */
};

#define BLOCKED_LANE_REMEDY "check the MTU and any firewall on that path; it rejoins by itself"

/* Files in the directory that the node's mount hides. */
struct covered_files {
    uint32_t count; /* Counting stops at COVERED_FILES_MAX. */
    char example[128]; /* A path from the mount point, which may be cut short. */
};

struct node_health {
    uint32_t disk_percent; /* In use, rounded up as df does. */
    bool disk_inodes; /* That figure, or the lack of room, is of inodes and not of bytes. */
    bool disk_high; /* That has reached its disk.warn.percent. */
    bool disk_hung;
    uint64_t room_bytes; /* What it can store before its disk is high, or down to the reserve. */
    bool fell_silent; /* Not sent. The receiver sets it if the node stops, but its host does not. */
    uint32_t sync_ms; /* How long its syncs take at present, up to SYNC_MS_MAX. */
    uint32_t damaged_count; /* Of its replicas, those with damage that is not mended yet. */
    uint32_t damaged_partition; /* One of them. */
    struct clock_report clock;
    struct covered_files covered_files;
    uint32_t spool_age_s; /* How long the oldest line in its spool has waited. */
    nodeset unreached; /* Peers that work, but that it does not reach at their addresses. */
};
