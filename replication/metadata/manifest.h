/* A manifest: all that is known of one partition at one moment, but for its records. The leader
 * writes one (replica/description.c), and an archive holds it as it is. `isrfs mirror` and `isrfs
 * restore` compare two, and send what differs as the steps of COMMAND_IMPORT. No I/O.
 *
 *     cluster id | head | files | cursors | clients          each list after its count */
#pragma once

#include "replication/metadata/command.h"
#include "replication/wire/message.h"

enum {
    MANIFEST_BYTES_MAX = 128 * MIB, /* More than the limits on files, cursors and clients allow. */
    IMPORT_STEP_BYTES_MAX = 512 * KIB,
};

struct manifest_head {
    struct import_source source; /* The partition that is described. */
    uint64_t index; /* Of the metadata. */
    int32_t leader_epoch;
    struct log_point end; /* HW. */
    int64_t time_ms;
    uint64_t expired_offset;
    struct attributes attributes;
    struct settings_patch settings; /* All but the numbers of replicas. */
    struct import import;
};

/* Most fields are those of struct meta_file. */
struct manifest_file {
    uint64_t id;
    uint64_t source_id, source_chain;
    uint64_t chain;
    uint64_t predecessor, successor; /* Or 0. */
    char name[FILE_NAME_BYTES_MAX + 1];
    struct former_names former_names;
    struct attributes attributes;
    client_id client;
    uint64_t size; /* Below the head's `end`. */
    uint64_t mtime_size;
    uint64_t start_offset;
    bool rotated;
    bool cut; /* An election may have taken records since it was rotated. */
    struct rotation rotation; /* Without its index and epoch. */
};

/* As struct cursor_source. */
struct manifest_source {
    uint64_t file; /* The oldest that exists. */
    uint64_t consumed;
    bool alone;
    bool from_start; /* The chain's files before that one were the cursor's too. */
};

/* As struct cursor_removal. */
struct manifest_removal {
    uint64_t from, until;
};

/* Most fields are those of struct meta_cursor. */
struct manifest_cursor {
    char name[PARTITION_NAME_BYTES_MAX + 1];
    char file_name[FILE_NAME_BYTES_MAX + 1];
    uint32_t owner;
    client_id client;
    uint64_t offset;
    bool shaken;
    bool overflowed;
    uint32_t import_sum;
    struct buffer sources; /* struct manifest_source */
    struct buffer removals; /* struct manifest_removal */
};

struct manifest_client {
    client_id id;
    char name[CLIENT_NAME_BYTES_MAX + 1];
    bool removed;
};

struct manifest {
    struct manifest_head head;
    struct buffer files; /* struct manifest_file: the rotated ones first, in order of rotation. */
    struct buffer cursors; /* struct manifest_cursor */
    struct buffer clients; /* struct manifest_client: all the cluster's, since records bear them. */
};

/* The leader leaves out the cluster's id, which the mount that asks it knows. */
void manifest_encode_cluster(const char *cluster_id, struct buffer *output);
void manifest_encode_rest(const struct manifest *manifest, struct buffer *output);

/* Returns 0, or -EPROTO and leaves nothing to free. */
int manifest_decode(struct slice input, struct manifest *manifest);

/* Both leave it empty. */
void manifest_free(struct manifest *manifest);
void manifest_cursor_free(struct manifest_cursor *cursor);

/* These numbers are stored. Each lists what it uses of the step, and of the command. */
enum import_action {
    IMPORT_BEGIN_RESTORE, /* head; the command's name */
    IMPORT_BEGIN_MIRROR, /* The same. */

    /* file; the command's file, or 0 to make one. A new one joins `chain` unless that is 0. One
     * that becomes rotated gets a live successor, whose source id is `successor`, unless that is 0.
     */
    IMPORT_PUT_FILE,
    IMPORT_REMOVE_FILE, /* The command's file. */
    IMPORT_PUT_CURSOR, /* cursor */
    IMPORT_REMOVE_CURSOR, /* The command's name. */
    IMPORT_PUT_CLIENT, /* client */
    IMPORT_SETTLE, /* head: the copy is whole as of that moment. */
    IMPORT_RELEASE,
    IMPORT_ADVANCE, /* Only the index, so that no step of an earlier manifest can follow. */
};

/* What a COMMAND_IMPORT carries. The ids of files are the target's, unless they say otherwise. */
struct import_step {
    enum import_action action;
    uint64_t index; /* Of the source's manifest that it comes from. */
    struct manifest_head head;
    struct manifest_file file;
    struct manifest_cursor cursor;
    struct manifest_client client;
};

void import_step_encode(const struct import_step *step, struct buffer *output);

/* Returns 0 or -EPROTO. Free its cursor in either case. */
int import_step_decode(struct slice input, struct import_step *step);

/* Whether IMPORT_REMOVE_FILE may take a file, given the values of its partition's settings. Under
 * retention.lock it may take only what retention could. `rotation` is NULL for a live file. */
bool import_may_remove(const uint64_t *settings, const struct rotation *rotation, int64_t now_ms);

/* What a client is told of a partition's import. It may have no right on the source, so the
 * partition's own name stands in for that. */
struct import import_seen(const struct meta_partition *partition);

/* For snapshots too. */
void manifest_code_import(struct codec *codec, struct import *import);
