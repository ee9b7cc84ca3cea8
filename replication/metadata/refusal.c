/* The metadata's refusals, in words. */
#include "replication/metadata/command.h"

static const struct {
    int code;
    const char *cause;
    const char *remedy;
} refusals[REFUSAL_COUNT] = {
    [REFUSAL_NONE] = {0, "", ""},
    [REFUSAL_OUTDATED] = {EAGAIN, "the cluster changed while the request was on its way",
                          "try again"},
    [REFUSAL_NO_PARTITION] = {ENOENT, "there is no such partition", ""},
    [REFUSAL_NO_FILE] = {ENOENT, "there is no such file", ""},
    [REFUSAL_EXISTS] = {EEXIST, "the name is taken", "choose another"},
    [REFUSAL_WOULD_REPLACE] = {EEXIST, "the name is taken, and this rename may not replace a file",
                               "remove that file first, or choose another name"},
    [REFUSAL_STICKY] = {EPERM, "the directory is sticky, and another user's file has that name",
                        "choose another name"},
    [REFUSAL_ROTATED] = {EXDEV, "a rotated file would take no appends under that name",
                         "copy it, as mv does by itself"},
    [REFUSAL_NOT_EMPTY] = {ENOTEMPTY, "the partition still has files", "remove them first"},
    [REFUSAL_DELETE_DISABLED] = {EPERM,
                                 "delete.enable is false, so files cannot be removed or renamed",
                                 "write delete.enable=true to the partition's .state/config"},
    [REFUSAL_RETENTION_LOCKED] = {EPERM,
                                  "retention.lock is true, so nothing can be removed or renamed",
                                  "a rotated file goes by itself, after retention.ms"},
    [REFUSAL_LOCKED_SETTING] = {EPERM,
                                "retention.lock is true, and that could remove records sooner",
                                "retention.ms can only be raised, or turned off"},
    [REFUSAL_LOCK_WITH_BYTES] = {EINVAL, "retention.lock cannot be set while retention.bytes is",
                                 "set retention.bytes=off with it"},
    [REFUSAL_PARTITION_NAME] = {EINVAL, "that is not a valid partition name",
                                "use up to 249 letters, digits, '.', '_' and '-', not starting "
                                "with a dot"},
    [REFUSAL_FILE_NAME] = {EINVAL, "that name is kept for a virtual directory",
                           "choose a name other than .state, .from and .follow"},
    [REFUSAL_PARTITION_LIMIT] = {ENOSPC, "the cluster has reached its limit of 10,000 partitions",
                                 "remove one that is no longer needed"},
    [REFUSAL_FILE_LIMIT] = {ENOSPC, "the cluster has reached its limit of 200,000 files",
                            "remove some that are no longer needed"},
    [REFUSAL_PARTITION_SHARE] = {ENOSPC, "the user has a full share of the cluster's partitions",
                                 "remove one that is no longer needed"},
    [REFUSAL_FILE_SHARE] = {ENOSPC, "the file's owner has a full share of the cluster's files",
                            "remove some that are no longer needed"},
    [REFUSAL_CURSOR_SHARE] =
        {ENOSPC, "the user has a full share of the partition's or the cluster's cursors",
         "write 'CURSOR delete' to .state/cursors for those no longer needed"},
    [REFUSAL_LOCK_SHARE] = {ENOLCK, "the user has a full share of the cluster's locks",
                            "release some"},
    [REFUSAL_REPLICAS] = {EINVAL, "the replicas must be different nodes of this cluster",
                          "take their ids from .cluster/nodes"},
    [REFUSAL_TOO_FEW_NODES] =
        {EINVAL, "replication.factor is larger than the number of nodes",
         "lower it; .cluster/nodes lists the nodes, and witnesses do not count"},
    [REFUSAL_FACTOR_DIFFERS] = {EINVAL, "replication.factor differs from the number of replicas",
                                "leave it out; 'isrfs reassign' changes a partition's replicas"},
    [REFUSAL_NOT_REPLICA] = {EINVAL, "that node holds no replica of the partition",
                             "choose one from .state/ar"},
    [REFUSAL_NOT_IN_SYNC] = {EAGAIN, "that replica is not in sync, and may lack committed records",
                             "wait until .state/isr lists it"},
    [REFUSAL_DISK_FULL] = {ENOSPC, "that node's disk is down to disk.reserve.bytes",
                           "free some space on it"},
    [REFUSAL_NODE_LEAVING] = {EINVAL, "one of those nodes is being removed from the cluster",
                              "choose among the others in .cluster/nodes"},
    [REFUSAL_MOVE_TOO_WIDE] = {EBUSY,
                               "with those of the move under way, the partition would have more "
                               "than 14 replicas",
                               "wait until that move has ended, or undo it first"},
    [REFUSAL_LOCK_LIMIT] = {ENOLCK, "the cluster has reached its limit of 100,000 held locks",
                            "release some"},
    [REFUSAL_NO_CURSOR] = {ENOENT, "there is no such cursor",
                           "see .state/cursors; isrfs consume makes one"},
    [REFUSAL_CURSOR_NAME] =
        {EINVAL, "that is not a valid cursor name",
         "use up to 249 letters, digits, '.', '_' and '-', not starting with a dot"},
    [REFUSAL_CURSOR_LIMIT] = {ENOSPC, "a partition may have 1,000 cursors, and the cluster 50,000",
                              "write 'CURSOR delete' to .state/cursors for those no longer needed"},
    [REFUSAL_DEPOSED] = {ESTALE,
                         "a consumer may not move its cursor: the node was fenced, the cursor was "
                         "set, or there was an unclean election",
                         "none is needed; the records are delivered again"},
    [REFUSAL_NO_NODE] = {EINVAL, "the cluster has no such node", "take its id from .cluster/nodes"},
    [REFUSAL_NODE_LIMIT] = {ENOSPC,
                            "the cluster has reached its limit of 64 nodes, counting those "
                            "removed, whose ids are never given out again",
                            "make a new cluster, and copy the files to it"},
    [REFUSAL_ADDRESS] = {EINVAL, "that is no address at which peers can reach a node",
                         "give HOST:PORT"},
    [REFUSAL_ADDRESS_TAKEN] = {EADDRINUSE, "duplicate address: another node is already there",
                               "give the new node a host or a port of its own"},
    [REFUSAL_NODE_UP] = {EBUSY, "that node is up, and only a dead one is replaced",
                         "use 'isrfs node add' and then 'isrfs node remove', or stop it first"},
    [REFUSAL_HAS_REPLACEMENT] = {EEXIST, "that node is already being replaced",
                                 "start the node that replaces it, or replace that one in turn"},
    [REFUSAL_LAST_NODE] = {EINVAL, "that is the last node that could vote and hold replicas",
                           "add another node and start it first"},
    [REFUSAL_MAJORITY] = {EAGAIN, "without that node, the voters that are up would be no majority",
                          "first start or remove those that .cluster/nodes shows as down"},
    [REFUSAL_LAST_REPLICA] = {EAGAIN,
                              "that node is down, and is the last replica in sync of a partition",
                              "start it, or a replica in .state/elr; or accept the loss, with "
                              "'isrfs elect --unclean' or by removing the partition"},
    [REFUSAL_ID_LIMIT] = {ENOSPC, "the cluster has used up its ids for files and cursors",
                          "copy the files to a new cluster"},
    [REFUSAL_EPOCH_LIMIT] = {EROFS, "no leader: the partition has used up its leader epochs",
                             "copy its files to a new partition"},
    [REFUSAL_DENIED] = {EACCES, "this client has no right to do that",
                        "do it on a node; .cluster/clients there shows the rights, and 'isrfs "
                        "client set' changes them"},
    [REFUSAL_LOCK_DENIED] = {ENOLCK, "the file was removed, or this client has no right to lock it",
                             "locks need the right to append or to read"},
    [REFUSAL_FOREIGN_CURSOR] = {EACCES, "that cursor was not made under this client's name",
                                "choose another name for the cursor"},
    [REFUSAL_NO_CLIENT] = {ENOENT, "the cluster has no such client",
                           "take its name from .cluster/clients"},
    [REFUSAL_CLIENT_NAME] = {EINVAL, "that is not a valid client name", CLIENT_NAME_REMEDY},
    [REFUSAL_CLIENT_EXISTS] = {EEXIST, "a client of that name already exists",
                               "choose another name, or change its rights with 'isrfs client set'"},
    [REFUSAL_CLIENT_LIMIT] =
        {ENOSPC,
         "the cluster has reached its limit of 1,000 clients, or of 100,000 with those removed",
         "let hosts with the same rights share one client's directory"},
    [REFUSAL_CLIENT_REMOVED] =
        {EPERM, "this client was removed from the cluster, and is shut out for good",
         "make a new directory with 'isrfs client add'"},
    [REFUSAL_RULES] = {EINVAL, "those are not valid rights", "write PATTERN:RIGHT[,RIGHT]..."},
    [REFUSAL_SESSION_LIMIT] =
        {EUSERS,
         "the cluster has reached its limit of 20,000 client mounts, or of 10,000 for one name",
         "unmount some; .cluster/clients on a node counts them"},
    [REFUSAL_LINK_LIMIT] = {EUSERS, "a node has no room for another mount of this client",
                            "unmount some, or raise that node's limit on open files"},
    [REFUSAL_WITNESS] = {EINVAL, "one of those nodes is a witness, which holds no replicas",
                         "choose among the others in .cluster/nodes"},
};

int refusal_explain(enum refusal refusal, struct problem *problem)
{
    assert(refusal < REFUSAL_COUNT);
    problem_set(problem, -refusals[refusal].code, "%s", refusals[refusal].cause);
    return problem_remedy(problem, "%s", refusals[refusal].remedy);
}
