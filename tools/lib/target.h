/* How a subcommand reaches a running node: it resolves MOUNTPOINT[/NAME], reads the JSON files in
 * .cluster, and sends control requests. fs/virtual/control_protocol.h has the formats. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "replication/metadata/metadata.h"

struct target {
    char mount_point[PATH_MAX];
    char name[PATH_MAX]; /* Empty for the whole mount. It need not exist, or even be valid. */
};

int target_find(const char *path, struct target *target, struct problem *problem);

/* The same, for a command that takes no NAME. */
int target_find_mount(const char *path, struct target *target, struct problem *problem);

/* Opens a file in .cluster. Returns a descriptor or a negative errno. */
int target_open(const struct target *target, const char *name, int flags, struct problem *problem);

/* Puts the errno of a call on such a file into words, and returns it negated. */
int target_explain(const struct target *target, int error, struct problem *problem);

/* Reads a file of JSON in .cluster, which the caller then owns. */
int target_read(const struct target *target, const char *name, json_t **out,
                struct problem *problem);

/* The layout's entries for the partition with the target's name, else for the topic with that
 * name, or with no name for all. They are sorted by topic and number; the caller owns the array. */
int target_partitions(const struct target *target, json_t **partitions, struct problem *problem);

/* The same, but only their names. */
int target_names(const struct target *target, json_t **names, struct problem *problem);

/* A partition's status.json, which the caller owns. */
int target_status(const struct target *target, const char *name, json_t **status,
                  struct problem *problem);

/* The array that a control request takes as "replicas". */
json_t *target_placement(const struct placement *placement);

/* Appends such an array as 2,3,1. */
void target_format_nodes(struct buffer *text, const json_t *nodes);

/* Sends a control request, which it gives a version and frees. The caller owns the answer. */
int target_request(const struct target *target, json_t *request, json_t **answer,
                   struct problem *problem);

/* The same, but it fails if the answer or any result has a problem. Unless `first` is NULL, the
 * caller gets the first result and owns it. */
int target_request_checked(const struct target *target, json_t *request, json_t **first,
                           struct problem *problem);

/* Whether an answer, or one of its results, has a problem. */
bool target_problem(const json_t *object, struct problem *problem);
