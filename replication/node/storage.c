/* `identity` holds two copies of its record, a block apart and synced in turn, so that neither a
 * torn write nor a flipped bit loses it. */
#include "replication/node/storage.h"

#include <string.h>

#include "replication/node/seal.h"

enum { COPY_BYTES = 4 * KIB, COPIES = 2 };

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
}

static void encode_identity(struct storage_identity *identity, struct buffer *record)
{
    struct codec codec = seal_begin(record);
    code_identity(&codec, identity);
    seal_end(record);
}

static int decode_identity(struct slice file, struct storage *storage)
{
    struct storage_identity *identity = &storage->identity;
    int rc = -EBADMSG;
    for (size_t i = 0; i < COPIES; i++) {
        struct codec codec;
        struct storage_identity copy;
        int opened = seal_open(file, i * COPY_BYTES, &codec);
        if (opened == -EPROTONOSUPPORT)
            return opened;
        if (opened < 0)
            continue;
        code_identity(&codec, &copy);
        if (codec_complete(&codec) && (rc < 0 || copy.revision > identity->revision)) {
            *identity = copy;
            storage->weaker_copy = (i + 1) % COPIES;
            rc = 0;
        }
    }
    return rc;
}

static int cannot(const struct storage *storage, int rc, const char *verb, struct problem *problem)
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

static int write_copy(struct storage *storage, size_t copy)
{
    struct disk *disk = storage->disk;
    char *path = memory_format("%s/identity", storage->directory);
    int fd = disk->open(disk, path, DISK_WRITE);
    free(path);
    if (fd < 0)
        return fd;

    struct buffer record = {0};
    encode_identity(&storage->identity, &record);
    int rc = disk->write(disk, fd, record.data, record.size, copy * COPY_BYTES);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    buffer_free(&record);
    return rc;
}

int storage_save(struct storage *storage, struct problem *problem)
{
    /* A copy is changed only while the other is sound. */
    storage->identity.revision++;
    for (size_t i = 0; i < COPIES; i++) {
        int rc = write_copy(storage, storage->weaker_copy);
        if (rc < 0)
            return cannot(storage, rc, "write to", problem);
        storage->weaker_copy = (storage->weaker_copy + 1) % COPIES;
    }
    return 0;
}

int storage_write_applied(struct storage *storage, uint64_t index, bool sync)
{
    struct disk *disk = storage->disk;
    struct buffer record = {0};
    struct codec codec = seal_begin(&record);
    codec_u64(&codec, &index);
    seal_end(&record);

    int rc = disk->write(disk, storage->applied_fd, record.data, record.size, 0);
    buffer_free(&record);
    if (rc == 0 && sync)
        rc = disk->sync(disk, storage->applied_fd);
    if (rc == 0 && sync)
        storage->synced = index;
    return rc;
}

static int load(const struct storage *storage, const char *name, struct buffer *content)
{
    char *path = memory_format("%s/%s", storage->directory, name);
    int rc = disk_load(storage->disk, path, (size_t)COPIES * COPY_BYTES, content);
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

static int create_identity(struct storage *storage, const struct storage_identity *claim)
{
    storage->identity = *claim;
    struct buffer record = {0};
    encode_identity(&storage->identity, &record);
    uint8_t file[COPIES * COPY_BYTES] = {0};
    for (size_t i = 0; i < COPIES; i++)
        memcpy(file + i * COPY_BYTES, record.data, record.size);
    buffer_free(&record);

    int rc = disk_ensure_directory(storage->disk, storage->directory);
    if (rc < 0)
        return rc;
    return disk_replace(storage->disk, storage->directory, "identity",
                        (struct slice){file, sizeof file});
}

static int read_identity(struct storage *storage, const struct storage_identity *claim,
                         struct problem *problem)
{
    struct buffer file = {0};
    int rc = load(storage, "identity", &file);
    if (rc == 0)
        rc = decode_identity(buffer_slice(&file), storage);
    buffer_free(&file);

    if (rc == -ENOENT && !holds_anything(storage->disk, storage->quorum_directory) &&
        !holds_anything(storage->disk, storage->partitions_directory)) {
        rc = create_identity(storage, claim);
        return rc < 0 ? cannot(storage, rc, "write to", problem) : 0;
    }
    if (rc == -EPROTONOSUPPORT)
        return refuse_version(storage, "identity", problem);
    if (rc == -ENOENT || rc == -EBADMSG || rc == -EFBIG) {
        problem_set(problem, -EBADMSG, "%s/identity is %s", storage->directory,
                    rc == -ENOENT ? "missing" : "damaged in both of its copies");
        return problem_remedy(problem,
                              "this node cannot rejoin without it, so use 'isrfs node replace'; "
                              "its replicas are untouched, and 'isrfs dump' reads them");
    }
    return rc < 0 ? cannot(storage, rc, "read", problem) : 0;
}

static int read_applied(struct storage *storage)
{
    struct buffer file = {0};
    struct codec codec;
    int rc = load(storage, "applied", &file);
    if (rc == 0)
        rc = seal_open(buffer_slice(&file), 0, &codec);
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
                storage->identity.node);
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

static int check_owner(const struct storage *storage, const struct storage_identity *claim,
                       struct problem *problem)
{
    const struct storage_identity *identity = &storage->identity;
    bool same_cluster = strcmp(identity->cluster, claim->cluster) == 0;
    if (same_cluster && identity->node == claim->node)
        return is_marked_removed(storage) ? storage_explain_removal(storage, problem) : 0;
    problem_set(problem, -EINVAL, "the data directory %s belongs to node %u of %s cluster",
                storage->directory, identity->node, same_cluster ? "this" : "another");
    return problem_remedy(problem, "give each node a data.dir of its own");
}

static void init(struct storage *storage, struct disk *disk, const char *directory)
{
    *storage = (struct storage){
        .disk = disk,
        .directory = memory_string(directory),
        .quorum_directory = memory_format("%s/quorum", directory),
        .partitions_directory = memory_format("%s/partitions", directory),
        .applied_fd = -1,
    };
}

int storage_inspect(struct storage *storage, struct disk *disk, const char *directory,
                    const struct storage_identity *claim, struct problem *problem)
{
    init(storage, disk, directory);
    if (!holds_anything(disk, storage->quorum_directory)) {
        problem_set(problem, -ENOENT, "the data directory %s holds no metadata", directory);
        return problem_remedy(problem, "give the data.dir that the node last ran with");
    }
    if (read_identity(storage, claim, problem) < 0 || check_owner(storage, claim, problem) < 0)
        return problem->code;
    return read_applied(storage) == -EPROTONOSUPPORT ? refuse_version(storage, "applied", problem)
                                                     : 0;
}

int storage_open(struct storage *storage, struct disk *disk, const char *directory,
                 const struct storage_identity *claim, struct problem *problem)
{
    init(storage, disk, directory);
    if (read_identity(storage, claim, problem) < 0 || check_owner(storage, claim, problem) < 0)
        return problem->code;

    struct storage_identity *identity = &storage->identity;
    int rc = read_applied(storage);
    if (rc == -EPROTONOSUPPORT)
        return refuse_version(storage, "applied", problem);

    /* Without the applied index a missing log cannot be told from one not yet made. */
    bool applied_lost = rc < 0 && identity->has_quorum_store;

    /* After a crash or a failed sync, the copy that was read may be only in memory. Writing the
     * same bytes again cannot harm it, and makes it fit to stand alone. */
    rc = write_copy(storage, (storage->weaker_copy + 1) % COPIES);
    if (rc < 0)
        return cannot(storage, rc, "write to", problem);

    bool new_boot = strcmp(identity->boot_id, claim->boot_id) != 0;
    identity->rebooted |= applied_lost || (new_boot && !identity->clean);
    identity->clean = false;
    identity->incarnation++;
    memcpy(identity->boot_id, claim->boot_id, sizeof identity->boot_id);
    rc = storage_save(storage, problem);
    if (rc < 0)
        return rc;

    rc = prepare_files(storage);
    return rc < 0 ? cannot(storage, rc, "write to", problem) : 0;
}

void storage_close(struct storage *storage)
{
    if (storage->applied_fd >= 0)
        storage->disk->close(storage->disk, storage->applied_fd);
    free(storage->directory);
    free(storage->quorum_directory);
    free(storage->partitions_directory);
}
