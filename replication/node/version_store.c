#include "replication/node/version_store.h"

#include <string.h>

struct storage_version version_table_known(const struct version_table *table,
                                           const struct metadata *metadata, node_id peer)
{
    const struct meta_node *meta = metadata->nodes[peer];
    if (meta && meta->storage_id && meta->storage_id != table->peers[peer].storage_id)
        return (struct storage_version){.storage_id = meta->storage_id};
    return table->peers[peer];
}

struct two_copy_file version_store_file(struct disk *disk, const char *data_directory)
{
    return (struct two_copy_file){.disk = disk, .directory = data_directory, .name = "versions"};
}

void version_store_code_peers(struct codec *codec, struct storage_version *peers)
{
    nodeset known = 0;
    for (node_id id = 1; id <= NODES_MAX; id++)
        known |= peers[id].storage_id ? nodeset_of(id) : 0;
    codec_u64(codec, &known);
    NODESET_FOREACH(id, known)
        storage_version_code(codec, &peers[id]);
}

static void code_table(struct codec *codec, struct version_table *table)
{
    codec_u64(codec, &table->revision);
    storage_chain_code(codec, &table->chain);
    version_store_code_peers(codec, table->peers);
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

int version_store_read(struct two_copy_file *file, uint64_t storage_id, uint32_t last_incarnation,
                       bool writing, struct version_table *table, struct problem *problem)
{
    *table = (struct version_table){.chain.storage_id = storage_id};
    struct buffer record = {0};
    int rc = two_copy_file_read(file, &record);
    if (rc == 0) {
        rc = decode_table(buffer_slice(&record), storage_id, table);
        if (rc == 0 && writing)
            rc = two_copy_file_resync(file, buffer_slice(&record));
    } else if (rc == -ENOENT) {
        table->chain.count = last_incarnation > 0;
        table->chain.incarnations[0].number = last_incarnation;
        table->fresh = true;
        encode_table(table, &record);
        rc = writing ? two_copy_file_create(file, buffer_slice(&record)) : 0;
    }
    buffer_free(&record);
    return rc < 0 ? explain(file, rc, problem) : 0;
}

int version_store_write(struct two_copy_file *file, const struct version_table *table)
{
    struct buffer record = {0};
    encode_table(table, &record);
    int rc = two_copy_file_write(file, buffer_slice(&record));
    buffer_free(&record);
    return rc;
}

int version_store_read_joined(struct disk *disk, const char *node_directory,
                              struct storage_version *version)
{
    *version = (struct storage_version){0};
    char *path = memory_format("%s/" JOINED_FILE, node_directory);
    struct buffer file = {0};
    struct codec codec;
    int rc = disk_load(disk, path, KIB, &file);
    if (rc == 0 && storage_envelope_open(buffer_slice(&file), 0, &codec) == 0)
        storage_version_code(&codec, version);
    buffer_free(&file);
    free(path);
    return rc;
}

int version_store_write_joined(struct disk *disk, const char *node_directory,
                               const struct storage_version *version, bool create)
{
    struct buffer record = {0};
    struct codec codec = storage_envelope_begin(&record);
    storage_version_code(&codec, (struct storage_version *)version);
    storage_envelope_finish(&record);

    struct slice bytes = buffer_slice(&record);
    int rc = create ? disk_replace(disk, node_directory, JOINED_FILE, bytes)
                    : storage_envelope_overwrite(disk, node_directory, JOINED_FILE, bytes, 0);
    buffer_free(&record);
    return rc;
}
