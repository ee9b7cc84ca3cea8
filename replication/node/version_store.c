#include "replication/node/version_store.h"

#include <string.h>

const struct meta_node *version_table_member(const struct version_table *table,
                                             const struct metadata *metadata, node_id peer)
{
    return table->numbers.laps[peer] == metadata->numbers.laps[peer] ? metadata->nodes[peer] : NULL;
}

struct storage_version version_table_latest(const struct version_table *table,
                                            const struct metadata *metadata, node_id peer)
{
    const struct meta_node *meta = version_table_member(table, metadata, peer);
    if (meta && meta->storage_id && meta->storage_id != table->peers[peer].storage_id)
        return (struct storage_version){.storage_id = meta->storage_id};
    return table->peers[peer];
}

struct storage_version version_table_known(const struct version_table *table,
                                           const struct metadata *metadata, node_id peer,
                                           const struct storage_chain *chain)
{
    struct storage_version latest = version_table_latest(table, metadata, peer);
    struct storage_version witnessed = {table->peers[peer].storage_id, table->witnessed[peer],
                                        table->self};
    bool lacked = witnessed.storage_id == latest.storage_id && witnessed.incarnation.number &&
                  !storage_chain_contains(chain, &witnessed);
    return lacked ? witnessed : latest;
}

static struct two_copy_file versions_file(struct disk *disk, const char *data_directory)
{
    return (struct two_copy_file){.disk = disk, .directory = data_directory, .name = "versions"};
}

void version_store_code_peers(struct codec *codec, struct node_numbers *numbers,
                              struct storage_version *peers)
{
    node_numbers_code(codec, numbers);
    nodeset known = 0;
    for (node_id id = 1; id <= NODES_MAX; id++)
        known |= peers[id].storage_id ? nodeset_of(id) : 0;
    codec_u64(codec, &known);
    NODESET_FOREACH(id, known) {
        codec_u64(codec, &peers[id].storage_id);
        incarnation_code(codec, &peers[id].incarnation);
    }
}

static void code_table(struct codec *codec, struct version_table *table)
{
    codec_u64(codec, &table->revision);
    codec_u64(codec, &table->identity_revision);
    storage_chain_code(codec, &table->chain);
    version_store_code_peers(codec, &table->numbers, table->peers);
    for (node_id id = 1; id <= NODES_MAX; id++) {
        if (table->peers[id].storage_id)
            incarnation_code(codec, &table->witnessed[id]);
    }
}

static void encode_table(const struct version_table *table, struct buffer *record)
{
    struct codec codec = storage_envelope_begin(record);
    code_table(&codec, (struct version_table *)table);
    storage_envelope_finish(record);
}

static int decode_table(struct slice record, uint64_t storage_id, struct version_table *table)
{
    struct codec codec;
    int rc = storage_envelope_open(record, 0, &codec);
    if (rc < 0)
        return rc;
    code_table(&codec, table);
    table->chain.token = 0; /* That process has ended, and may have got further than this copy. */
    return codec_complete(&codec) && table->chain.storage_id == storage_id ? 0 : -EBADMSG;
}

static int explain(const struct two_copy_file *file, int rc, struct problem *problem)
{
    if (rc == -EPROTONOSUPPORT) {
        problem_set(problem, rc, "%s/%s has an unknown format version", file->directory,
                    file->name);
        return problem_remedy(problem, "run the version of isrfs that wrote it, or a later one");
    }
    if (rc == -EBADMSG) {
        problem_set(problem, rc, "%s/%s is damaged in both of its copies, or is another node's",
                    file->directory, file->name);
        return problem_remedy(problem,
                              "this node cannot rejoin without it, so use 'isrfs node replace'; "
                              "its replicas are untouched, and 'isrfs dump' reads them");
    }
    problem_set(problem, rc, "cannot use %s/%s: %s", file->directory, file->name, strerror(-rc));
    return problem_remedy(problem, "check its permissions and its disk");
}

/* For storage that is new, or is from release 1.0.0. */
static void begin_table(const struct storage_identity *identity, uint32_t last_incarnation,
                        struct version_table *table)
{
    *table =
        (struct version_table){.self = identity->node, .chain.storage_id = identity->storage_id};
    table->chain.count = last_incarnation > 0;
    table->chain.incarnations[0].number = last_incarnation;
}

/* The node never registered under this release, and 1.0.0 has run on the storage since. */
static bool is_outdated(const struct storage *storage, const struct version_table *table)
{
    return storage->upgrading && storage_chain_latest(&table->chain).incarnation.token == 0;
}

int version_store_read(const struct storage *storage, struct version_table *table,
                       struct problem *problem)
{
    const struct storage_identity *identity = &storage->identity;
    struct two_copy_file file = versions_file(storage->disk, storage->directory);
    struct buffer record = {0};
    *table = (struct version_table){.self = identity->node};
    int rc = two_copy_file_read(&file, &record);
    if (rc == 0)
        rc = decode_table(buffer_slice(&record), identity->storage_id, table);
    buffer_free(&record);

    if (rc == -ENOENT || (rc == 0 && is_outdated(storage, table))) {
        begin_table(identity, identity->incarnation, table);
        return 0;
    }
    if (rc < 0)
        return explain(&file, rc, problem);
    if (identity->revision >= table->identity_revision)
        return 0;
    problem_set(problem, -EPERM,
                "node %u is refused: its data directory %s is an older copy that was unpacked over "
                "a newer one",
                storage_owner(identity), storage->directory);
    return problem_remedy(problem,
                          "use 'isrfs node replace'; if the whole cluster is lost, unpack the "
                          "backup into an empty directory, and run 'isrfs recover' on that");
}

int version_store_discard_outdated(const struct storage *storage, const struct version_table *table,
                                   struct problem *problem)
{
    if (!is_outdated(storage, table))
        return 0;
    struct disk *disk = storage->disk;
    struct two_copy_file file = versions_file(disk, storage->directory);
    char *path = memory_format("%s/%s", file.directory, file.name);
    int rc = disk->remove(disk, path);
    free(path);
    if (rc == 0)
        rc = disk->sync_directory(disk, file.directory);
    return rc < 0 && rc != -ENOENT ? explain(&file, rc, problem) : 0;
}

int version_store_open(struct two_copy_file *file, const struct storage *storage,
                       struct version_table *table, struct problem *problem)
{
    const struct storage_identity *identity = &storage->identity;
    struct buffer record = {0};
    *file = versions_file(storage->disk, storage->directory);
    *table = (struct version_table){.self = identity->node};
    int rc = two_copy_file_read(file, &record);
    if (rc == 0) {
        rc = decode_table(buffer_slice(&record), identity->storage_id, table);
        if (rc == 0)
            rc = two_copy_file_resync(file, buffer_slice(&record));
    } else if (rc == -ENOENT) {
        begin_table(identity, identity->has_quorum_store ? identity->incarnation - 1 : 0, table);
        rc = version_store_write(file, table);

        /* Only a node that runs can make room. It makes no version known until it has. */
        if (identity->has_quorum_store && (rc == -ENOSPC || rc == -EDQUOT))
            rc = 0;
    }
    table->identity_revision = identity->revision;
    buffer_free(&record);
    return rc < 0 ? explain(file, rc, problem) : 0;
}

int version_store_write(struct two_copy_file *file, const struct version_table *table)
{
    struct buffer record = {0};
    encode_table(table, &record);
    int rc = two_copy_file_write(file, buffer_slice(&record));
    if (rc == -ENOENT)
        rc = two_copy_file_create(file, buffer_slice(&record));
    buffer_free(&record);
    return rc;
}

static void code_joined(struct codec *codec, struct storage_identity *owner,
                        struct storage_version *version)
{
    storage_version_code(codec, version);
    codec_string(codec, owner->cluster, sizeof owner->cluster);
    codec_node(codec, &owner->node);
    storage_code_lap(codec, owner);
}

int version_store_read_joined(struct disk *disk, const char *node_directory,
                              const struct storage_identity *owner, struct storage_version *version)
{
    *version = (struct storage_version){0};
    char *path = memory_format("%s/" JOINED_FILE, node_directory);
    struct buffer file = {0};
    struct codec codec;
    int rc = disk_load(disk, path, KIB, &file);
    if (rc == 0 && storage_envelope_open(buffer_slice(&file), 0, &codec) == 0) {
        struct storage_identity named = {0};
        struct storage_version found;
        code_joined(&codec, &named, &found);
        if (!codec.failed && storage_owner(&named) == storage_owner(owner) &&
            strcmp(named.cluster, owner->cluster) == 0)
            *version = found;
        else if (!codec.failed)
            rc = -ENOENT; /* It was left by the node whose directory this one has taken over. */
    }
    buffer_free(&file);
    free(path);
    return rc;
}

int version_store_write_joined(struct disk *disk, const char *node_directory,
                               const struct storage_identity *owner,
                               const struct storage_version *version, bool create)
{
    struct buffer record = {0};
    struct codec codec = storage_envelope_begin(&record);
    code_joined(&codec, (struct storage_identity *)owner, (struct storage_version *)version);
    storage_envelope_finish(&record);

    struct slice bytes = buffer_slice(&record);
    int rc = create ? disk_replace(disk, node_directory, JOINED_FILE, bytes)
                    : storage_envelope_overwrite(disk, node_directory, JOINED_FILE, bytes, 0);
    buffer_free(&record);
    return rc;
}
