#include "replication/replica/storage.h"

#include <string.h>

/* Release 1.0.0 raises the revision by one, and later ones to the next multiple of this. So the
 * record shows which of them wrote it last, and 1.0.0 can still read it. */
#define REVISION_STEP (UINT64_C(1) << 32)

void storage_code_lap(struct codec *codec, struct storage_identity *identity)
{
    if (codec_decoding(codec) ? codec->input.size > 0 : identity->lap > 0)
        node_lap_code(codec, &identity->lap);
}

static void code_identity(struct codec *codec, struct storage_identity *identity)
{
    codec_u64(codec, &identity->revision);
    codec_string(codec, identity->cluster, sizeof identity->cluster);
    codec_node(codec, &identity->node);
    codec_u64(codec, &identity->storage_id);
    codec_u32(codec, &identity->incarnation);
    codec_string(codec, identity->boot_id, sizeof identity->boot_id);
    codec_bool(codec, &identity->has_quorum_store);
    codec_bool(codec, &identity->clean);
    codec_bool(codec, &identity->rebooted);
    storage_code_lap(codec, identity);
}

static void encode_identity(struct storage_identity *identity, struct buffer *record)
{
    struct codec codec = storage_envelope_begin(record);
    code_identity(&codec, identity);
    storage_envelope_finish(record);
}

static int load_identity(struct storage *storage)
{
    struct buffer record = {0};
    struct codec codec;
    int rc = two_copy_file_read(&storage->identity_file, &record);
    if (rc == 0)
        rc = storage_envelope_open(buffer_slice(&record), 0, &codec);
    if (rc == 0) {
        code_identity(&codec, &storage->identity);
        storage->upgrading = storage->identity.revision % REVISION_STEP != 0;
        storage->first_upgrade = storage->upgrading && storage->identity.revision < REVISION_STEP;
        rc = codec_complete(&codec) && storage->identity.storage_id ? 0 : -EBADMSG;
    }
    buffer_free(&record);
    return rc;
}

static int explain_failure(const struct storage *storage, int rc, const char *verb,
                           struct problem *problem)
{
    problem_set(problem, rc, "cannot %s the data directory %s: %s", verb, storage->directory,
                strerror(-rc));
    return problem_remedy(problem, "check its permissions and its disk, or set data.dir");
}

static int refuse_version(const struct storage *storage, const char *name, struct problem *problem)
{
    problem_set(problem, -EPROTONOSUPPORT, "%s/%s has an unknown format version",
                storage->directory, name);
    return problem_remedy(problem, "run the version of isrfs that wrote it, or a later one");
}

int storage_save(struct storage *storage, struct problem *problem)
{
    struct buffer record = {0};
    storage->identity.revision += REVISION_STEP - storage->identity.revision % REVISION_STEP;
    encode_identity(&storage->identity, &record);
    int rc = two_copy_file_write(&storage->identity_file, buffer_slice(&record));
    buffer_free(&record);
    return rc < 0 ? explain_failure(storage, rc, "write to", problem) : 0;
}

int storage_write_applied(struct storage *storage, uint64_t index, bool sync)
{
    struct disk *disk = storage->disk;
    struct buffer record = {0};
    struct codec codec = storage_envelope_begin(&record);
    codec_u64(&codec, &index);
    storage_envelope_finish(&record);

    int rc = disk->write(disk, storage->applied_fd, record.data, record.size, 0);
    buffer_free(&record);
    return rc == 0 && sync ? disk->sync(disk, storage->applied_fd) : rc;
}

int storage_flush_applied(const struct storage *storage)
{
    struct disk *disk = storage->disk;
    char *path = memory_format("%s/applied", storage->directory);
    int fd = disk->open(disk, path, DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;
    int rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

struct storage storage_copy(const struct storage *storage)
{
    struct storage copy = *storage;
    copy.identity_file.directory = copy.directory = memory_string(storage->directory);
    copy.quorum_directory = copy.partitions_directory = NULL;
    copy.applied_fd = -1;
    return copy;
}

static int load(const struct storage *storage, const char *name, struct buffer *content)
{
    char *path = memory_format("%s/%s", storage->directory, name);
    int rc = disk_load(storage->disk, path, (size_t)8 * KIB, content);
    free(path);
    return rc;
}

static bool holds_anything(struct disk *disk, const char *directory)
{
    struct buffer names = {0};
    bool found = disk->list(disk, directory, &names) == 0 && names.size > 0;
    buffer_free(&names);
    return found;
}

/* Makes the file, or readies the one that was read for writing. */
static int prepare_identity(struct storage *storage, const struct storage_identity *expected)
{
    bool exists = storage->identity.storage_id != 0;
    if (!exists)
        storage->identity = *expected;
    struct buffer record = {0};
    encode_identity(&storage->identity, &record);

    int rc = exists ? two_copy_file_resync(&storage->identity_file, buffer_slice(&record))
                    : disk_ensure_directory(storage->disk, storage->directory);
    if (rc == 0 && !exists)
        rc = two_copy_file_create(&storage->identity_file, buffer_slice(&record));
    buffer_free(&record);
    return rc;
}

static int read_identity(struct storage *storage, struct problem *problem)
{
    int rc = load_identity(storage);
    if (rc == -ENOENT && !holds_anything(storage->disk, storage->quorum_directory) &&
        !holds_anything(storage->disk, storage->partitions_directory))
        return 0;
    if (rc == -EPROTONOSUPPORT)
        return refuse_version(storage, "identity", problem);
    if (rc == -ENOENT || rc == -EBADMSG) {
        problem_set(problem, -EBADMSG, "%s/identity is %s", storage->directory,
                    rc == -ENOENT ? "missing" : "damaged in both of its copies");
        return problem_remedy(problem,
                              "this node cannot rejoin without it, so use 'isrfs node replace'; "
                              "its replicas are untouched, and 'isrfs dump' reads them");
    }
    return rc < 0 ? explain_failure(storage, rc, "read", problem) : 0;
}

static int read_applied(struct storage *storage)
{
    struct buffer file = {0};
    struct codec codec;
    int rc = load(storage, "applied", &file);
    if (rc == 0)
        rc = storage_envelope_open(buffer_slice(&file), 0, &codec);
    if (rc == 0)
        codec_u64(&codec, &storage->applied);
    buffer_free(&file);
    return rc;
}

static int prepare_files(struct storage *storage)
{
    char *path = memory_format("%s/applied", storage->directory);
    storage->applied_fd = storage->disk->open(storage->disk, path, DISK_CREATE);
    free(path);
    if (storage->applied_fd < 0)
        return storage->applied_fd;

    /* This also syncs the name of `applied`. */
    int rc = disk_ensure_directory(storage->disk, storage->partitions_directory);
    return rc < 0 ? rc : storage_write_applied(storage, storage->applied, true);
}

int storage_mark_removed(const struct storage *storage)
{
    return disk_replace(storage->disk, storage->directory, "removed",
                        (struct slice){(const uint8_t *)"", 0});
}

int storage_explain_removal(const struct storage *storage, struct problem *problem)
{
    problem_set(problem, -EPERM, "node %u was removed from the cluster, and is shut out for good",
                storage_owner(&storage->identity));
    return problem_remedy(problem, "'isrfs dump' reads any replica that it still has; to use this "
                                   "host again, run 'isrfs node add'");
}

static bool is_marked_removed(const struct storage *storage)
{
    struct buffer content = {0};
    bool found = load(storage, "removed", &content) == 0;
    buffer_free(&content);
    return found;
}

static int check_owner(const struct storage *storage, const struct storage_identity *expected,
                       struct problem *problem)
{
    const struct storage_identity *identity = &storage->identity;
    bool same_cluster = strcmp(identity->cluster, expected->cluster) == 0;
    if (same_cluster && storage_owner(identity) == storage_owner(expected))
        return is_marked_removed(storage) ? storage_explain_removal(storage, problem) : 0;
    if (!identity->node) {
        problem_set(problem, -EINVAL, "the data directory %s belongs to a client",
                    storage->directory);
        return problem_remedy(problem, "give each mount a data.dir of its own");
    }
    problem_set(problem, -EINVAL, "the data directory %s belongs to node %u of %s cluster",
                storage->directory, storage_owner(identity), same_cluster ? "this" : "another");
    return problem_remedy(problem, "give each node a data.dir of its own");
}

int storage_identify(struct storage *storage, struct disk *disk, const char *directory,
                     const struct storage_identity *expected, struct problem *problem)
{
    *storage = (struct storage){
        .disk = disk,
        .directory = memory_string(directory),
        .quorum_directory = memory_format("%s/quorum", directory),
        .partitions_directory = memory_format("%s/partitions", directory),
        .applied_fd = -1,
    };
    storage->identity_file =
        (struct two_copy_file){.disk = disk, .directory = storage->directory, .name = "identity"};
    if (read_identity(storage, problem) < 0)
        return problem->code;
    return storage->identity.storage_id ? check_owner(storage, expected, problem) : 0;
}

int storage_inspect(struct storage *storage, struct disk *disk, const char *directory,
                    const struct storage_identity *expected, struct problem *problem)
{
    if (storage_identify(storage, disk, directory, expected, problem) < 0)
        return problem->code;
    if (!holds_anything(disk, storage->quorum_directory)) {
        problem_set(problem, -ENOENT, "the data directory %s holds no metadata", directory);
        return problem_remedy(problem, "give the data.dir that the node last ran with");
    }
    return read_applied(storage) == -EPROTONOSUPPORT ? refuse_version(storage, "applied", problem)
                                                     : 0;
}

int storage_open(struct storage *storage, struct disk *disk, const char *directory,
                 const struct storage_identity *expected, struct problem *problem)
{
    if (storage_identify(storage, disk, directory, expected, problem) < 0)
        return problem->code;

    struct storage_identity *identity = &storage->identity;
    int rc = read_applied(storage);
    if (rc == -EPROTONOSUPPORT)
        return refuse_version(storage, "applied", problem);

    /* Without the applied index a missing log cannot be told from one not yet made. */
    bool applied_lost = rc < 0 && identity->has_quorum_store;

    rc = prepare_identity(storage, expected);
    if (rc < 0)
        return explain_failure(storage, rc, "write to", problem);

    bool new_boot = strcmp(identity->boot_id, expected->boot_id) != 0;
    identity->rebooted |= applied_lost || (new_boot && !identity->clean);
    identity->clean = false;
    identity->incarnation++;
    memcpy(identity->boot_id, expected->boot_id, sizeof identity->boot_id);
    rc = storage_save(storage, problem);
    if (rc < 0)
        return rc;

    rc = prepare_files(storage);
    return rc < 0 ? explain_failure(storage, rc, "write to", problem) : 0;
}

void storage_close(struct storage *storage)
{
    if (storage->applied_fd >= 0)
        storage->disk->close(storage->disk, storage->applied_fd);
    free(storage->directory);
    free(storage->quorum_directory);
    free(storage->partitions_directory);
}
