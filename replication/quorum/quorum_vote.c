#include "replication/quorum/quorum_vote.h"

#include "replication/quorum/quorum_block.h"

enum { FILE_BYTES_MAX = 4 * KIB };

static const char *const names[QUORUM_VOTE_COPIES] = {"vote.1", "vote.2"};

static void code_vote(struct codec *codec, struct quorum_vote *vote)
{
    codec_node(codec, &vote->self);
    quorum_code_counter(codec, &vote->term);
    codec_node(codec, &vote->candidate);
    quorum_code_counter(codec, &vote->floor.term);
    quorum_code_counter(codec, &vote->floor.index);
    codec_u64(codec, &vote->voters_ever);
    codec_require(codec, vote->term != 0 && vote->floor.term <= vote->term);
}

static struct buffer encode(struct quorum_vote *vote)
{
    struct buffer content = {0};
    struct codec codec = codec_encoder(&content);
    size_t start = quorum_block_begin(&content);
    code_vote(&codec, vote);
    quorum_block_end(&content, start);
    return content;
}

static int load_copy(struct disk *disk, const char *path, struct quorum_vote *vote,
                     struct problem *problem)
{
    struct buffer content = {0};
    int rc = disk_load(disk, path, FILE_BYTES_MAX, &content);
    if (rc == 0) {
        struct slice input = buffer_slice(&content);
        struct codec body;
        rc = quorum_block_take(&input, &body, path, problem);
        if (rc == 0) {
            code_vote(&body, vote);
            rc = codec_complete(&body) ? 0 : -EBADMSG;
        }
    } else if (rc == -EFBIG) {
        rc = -EBADMSG;
    } else if (rc != -ENOENT) {
        quorum_disk_problem(problem, rc, "read", path);
    }
    buffer_free(&content);
    return rc;
}

int quorum_vote_load(struct disk *disk, const char *directory, struct quorum_vote *vote,
                     uint32_t *unsound, struct problem *problem)
{
    int outcome = -ENOENT;
    *unsound = 0;
    for (uint32_t i = 0; i < QUORUM_VOTE_COPIES; i++) {
        struct quorum_vote copy;
        char *path = memory_format("%s/%s", directory, names[i]);
        int rc = load_copy(disk, path, &copy, problem);
        free(path);
        if (rc < 0 && rc != -ENOENT && rc != -EBADMSG)
            return rc;
        if (rc < 0)
            *unsound |= 1U << i;
        /* The first copy is written first, so it is never the older. */
        if (rc == 0 && outcome != 0)
            *vote = copy;
        if (rc != -ENOENT && outcome != 0)
            outcome = rc;
    }
    return outcome;
}

int quorum_vote_create(struct disk *disk, const char *directory, struct quorum_vote vote,
                       uint32_t unsound, struct problem *problem)
{
    struct buffer content = encode(&vote);
    int rc = 0;
    for (uint32_t i = 0; i < QUORUM_VOTE_COPIES && rc == 0; i++) {
        if (unsound & (1U << i))
            rc = disk_replace(disk, directory, names[i], buffer_slice(&content));
    }
    buffer_free(&content);
    return rc < 0 ? quorum_disk_problem(problem, rc, "write a vote file in", directory) : 0;
}

/* In place: it takes one sync, and no free space. */
static int overwrite(struct disk *disk, const char *path, struct slice content)
{
    int fd = disk->open(disk, path, DISK_WRITE);
    if (fd < 0)
        return fd;
    int rc = disk->write(disk, fd, content.data, content.size, 0);
    if (rc == 0)
        rc = disk->sync(disk, fd);
    disk->close(disk, fd);
    return rc;
}

int quorum_vote_save(struct disk *disk, const char *directory, struct quorum_vote vote,
                     struct problem *problem)
{
    struct buffer content = encode(&vote);
    int rc = 0;
    for (uint32_t i = 0; i < QUORUM_VOTE_COPIES && rc == 0; i++) {
        char *path = memory_format("%s/%s", directory, names[i]);
        rc = overwrite(disk, path, buffer_slice(&content));
        if (rc < 0)
            quorum_disk_problem(problem, rc, "write", path);
        free(path);
    }
    buffer_free(&content);
    return rc;
}
