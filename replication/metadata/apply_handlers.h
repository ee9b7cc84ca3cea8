/* The handlers to which apply.c passes commands. Each returns REFUSAL_NONE, or a refusal. It makes
 * every check before its first change, so a command that is refused changes nothing. */
#pragma once

#include "replication/metadata/apply.h"

/* One command that is being applied. */
struct apply_step {
    struct metadata *metadata;
    const struct command *command;
    struct meta_partition *partition; /* The one that the command names by id, if it exists. */
    struct change change;
    uint64_t id; /* For the outcome. */
    bool resumes_mount; /* It registers a node with the mount that it had. */
};

/* Whether the command comes from the leader, and was decided on the present partition epoch. */
static inline bool apply_from_current_leader(const struct apply_step *step)
{
    const struct leadership *leadership = &step->partition->leadership;
    return step->command->partition_epoch == leadership->partition_epoch &&
           step->command->origin == leadership->leader;
}

/* apply_namespace.c */

enum refusal apply_create_partition(struct apply_step *step);
enum refusal apply_remove_partition(struct apply_step *step);
enum refusal apply_configure(struct apply_step *step);
enum refusal apply_create_file(struct apply_step *step);
enum refusal apply_remove_file(struct apply_step *step);
enum refusal apply_rename_file(struct apply_step *step);
enum refusal apply_set_attributes(struct apply_step *step);
enum refusal apply_rotate_file(struct apply_step *step);
enum refusal apply_expire_file(struct apply_step *step);
enum refusal apply_end_removed_file(struct apply_step *step);

/* Removes a file that may be removed. `verb` is for the history. */
void apply_delete_file(struct apply_step *step, struct meta_file *file, const char *verb);

/* apply_import.c */

enum refusal apply_import(struct apply_step *step);

/* Comes before every handler: what a mirror or an unfinished restore refuses. */
enum refusal apply_check_import(const struct apply_step *step);

/* apply_locks.c */

enum refusal apply_lock(struct apply_step *step);
enum refusal apply_end_grace(struct apply_step *step);

/* Follows each command that is not refused. Before it, `was_live` were the live nodes, and
 * `was_kept` the members that were not lost. */
void apply_locks_follow_nodes(struct apply_step *step, nodeset was_live, nodeset was_kept);

/* apply_clients.c */

enum refusal apply_add_client(struct apply_step *step);
enum refusal apply_set_client(struct apply_step *step);
enum refusal apply_remove_client(struct apply_step *step);
enum refusal apply_end_session(struct apply_step *step);

/* COMMAND_REGISTER and COMMAND_SET_EXPIRY, from a client. */
enum refusal apply_register_session(struct apply_step *step);
enum refusal apply_client_expiry(struct apply_step *step);

/* apply_leadership.c */

enum refusal apply_prefer_leader(struct apply_step *step);
enum refusal apply_reassign(struct apply_step *step);
enum refusal apply_drain(struct apply_step *step);
enum refusal apply_add_replica(struct apply_step *step);
enum refusal apply_register_node(struct apply_step *step);
enum refusal apply_set_node_state(struct apply_step *step);
enum refusal apply_set_expiry(struct apply_step *step);
enum refusal apply_set_full(struct apply_step *step);
enum refusal apply_alter_isr(struct apply_step *step);
enum refusal apply_hand_over(struct apply_step *step);
enum refusal apply_elect_recovered(struct apply_step *step);
enum refusal apply_finish_move(struct apply_step *step);
enum refusal apply_suspect(struct apply_step *step);

/* Whether the replicas that a command names are distinct members that may be given one. */
enum refusal apply_check_replicas(const struct metadata *metadata, const struct command *command);
