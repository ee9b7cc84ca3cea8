/* Partition and node settings: their names, ranges and defaults, and the text that sets them.
 * Text may have comments, blank lines, CRLF, a byte-order mark, any letter case, and units. */
#pragma once

#include <limits.h>

#include "replication/base/memory.h"
#include "replication/base/problem.h"

/* These numbers are stored in the metadata: add new ones at the end. */
enum setting {
    SETTING_REPLICATION_FACTOR, /* 0 until set: 3, or all nodes if fewer. */
    SETTING_MIN_ISR, /* 0 until set: 2 with three or more replicas, else 1. */
    SETTING_LAG_TIME_MAX_MS,
    SETTING_UNCLEAN_ELECTION,
    SETTING_ACKS,
    SETTING_FRAMING,
    SETTING_FLUSH_MS,
    SETTING_DELIVERY_TIMEOUT_MS,
    SETTING_DELETE,
    SETTING_LEADER_RETURN_MS, /* 0: never. */
    SETTING_ROTATE_BYTES, /* These four are 0 when they are off. */
    SETTING_ROTATE_MS,
    SETTING_RETENTION_BYTES,
    SETTING_RETENTION_MS,
    SETTING_RETENTION_LOCK,
    SETTING_QUOTA_BYTES, /* These two are also 0 when they are off. */
    SETTING_REPLACE_MS,
    SETTING_COUNT,
};

/* As bits: the settings that suit one cluster, and are not copied to another. */
#define SETTINGS_OF_REPLICAS (1U << SETTING_REPLICATION_FACTOR | 1U << SETTING_MIN_ISR)

enum acks { ACKS_ALL, ACKS_CLOSE, ACKS_LEADER, ACKS_LOCAL };
enum framing { FRAMING_LINE, FRAMING_WRITE };

struct partition_settings {
    uint64_t value[SETTING_COUNT];
};

/* A change to some partition settings. */
struct settings_patch {
    uint32_t given; /* One bit per enum setting. */
    uint64_t value[SETTING_COUNT];
};

struct node_settings {
    char listen[ADDRESS_BYTES_MAX + 1]; /* Empty: the node's address in the cluster. */
    char data_dir[PATH_MAX]; /* Empty: NODEDIR/data. */
    char boot_id_file[PATH_MAX];
    uint64_t timeout_ms;
    uint64_t disk_reserve_bytes;
    uint64_t disk_warn_percent;
    uint64_t spool_bytes;
    uint64_t mount_hold_ms;
    uint64_t lock_grace_ms;
    uint64_t scrub_ms;
};

struct partition_settings settings_partition_defaults(void);
void settings_node_defaults(struct node_settings *settings);

/* Whether a stored or received value is one that text could have set. */
bool settings_valid(enum setting setting, uint64_t value);

/* retention.lock turns off delete.enable and unclean.leader.election.enable. */
void settings_apply(struct partition_settings *settings, const struct settings_patch *patch);

/* Whether it turns on a setting by which records could go before their retention.ms. */
bool settings_allow_removal(const struct settings_patch *patch);

/* For a patch that release 1.0.0 stored. Its default flush.ms was 1000, and its snapshots do not
 * say who chose a value, so a 1000 becomes today's default. Commands and cluster.json follow the
 * same rule, or a node that replays them would differ from one that loads a snapshot. */
void settings_upgrade_format_1(struct settings_patch *patch);

/* Reads `key=value` lines into `patch` and `node`, on top of what they hold. Pass NULL for the
 * kind that is not accepted here. On -EINVAL neither has changed, and the problem quotes the line,
 * with the nearest valid key or the valid values. */
int settings_parse(struct slice text, struct settings_patch *patch, struct node_settings *node,
                   struct problem *problem);

/* Warns, by returning -EINVAL, if the settings in `given` are valid but are unlikely to be meant.
 */
int settings_review(const struct partition_settings *settings, uint32_t given,
                    struct problem *problem);

const char *settings_name(enum setting setting);

/* Appends one value as text that settings_parse() reads back. */
void settings_format_value(struct buffer *text, enum setting setting, uint64_t value);

/* Appends every setting as a `key=value` line. */
void settings_format(struct buffer *text, const struct partition_settings *settings);
