#include "fs/snapshot.h"

#include "fs/attributes.h"
#include "fs/replay.h"
#include "fs/stream_names.h"
#include "fs/tree.h"
#include "fs/virtual.h"

struct snapshot *snapshot_find(const struct fs *fs, uint64_t number)
{
    struct snapshot *snapshot = NULL;
    if (inode_from_number(number).kind == INODE_SNAPSHOT)
        HASH_FIND(hh, fs->snapshots, &number, sizeof number, snapshot);
    return snapshot;
}

static void set_content(struct snapshot *snapshot, struct content *content)
{
    assert(snapshot->opens == 0);
    if (snapshot->content)
        snapshot->content->free(snapshot->content);
    snapshot->content = content;
}

static void drop(struct fs *fs, struct snapshot *snapshot)
{
    HASH_DELETE(hh, fs->snapshots, snapshot);
    if (snapshot->subject.kind == INODE_STREAM)
        stream_names_forget(fs, inode_number(snapshot->subject), 1);
    set_content(snapshot, NULL);
    free(snapshot);
}

void snapshot_forget(fuse_req_t fuse, fuse_ino_t number, uint64_t lookups)
{
    struct fs *fs = fuse_req_userdata(fuse);
    struct snapshot *snapshot = snapshot_find(fs, number);
    if (snapshot && snapshot->opens > 0)
        snapshot->forgotten = true;
    else if (snapshot)
        drop(fs, snapshot);
    else
        stream_names_forget(fs, number, lookups);
    fuse_reply_none(fuse);
}

void snapshot_free_all(struct fs *fs)
{
    while (fs->snapshots)
        drop(fs, fs->snapshots);
}

static uint64_t unused_number(struct fs *fs)
{
    struct inode inode = {.kind = INODE_SNAPSHOT};
    do
        inode.serial = fs->last_serial = (fs->last_serial + 1) % INODE_SERIALS_MAX;
    while (snapshot_find(fs, inode_number(inode)));
    return inode_number(inode);
}

void snapshot_reply_entry(struct request *request, struct inode subject)
{
    struct fs *fs = request->fs;
    struct snapshot *snapshot = memory_resize(NULL, sizeof *snapshot);
    *snapshot = (struct snapshot){.number = unused_number(fs), .subject = subject};
    HASH_ADD(hh, fs->snapshots, number, sizeof snapshot->number, snapshot);

    struct fuse_entry_param entry = {
        .ino = snapshot->number,
        .attr = attributes_entry(fs, subject).attr,
    };
    if (fuse_reply_entry(request_end(request), &entry) < 0)
        drop(fs, snapshot);
}

static void reply_attributes(struct request *request)
{
    const struct content *content = request->snapshot->content;
    attributes_reply_sized(request, content->size, content->mtime_ns);
}

/* Descriptors that were opened through /proc or a bind mount can share a snapshot, so one may have
 * been opened meanwhile. */
void snapshot_on_content(struct request *request)
{
    if (request->snapshot->opens == 0) {
        set_content(request->snapshot, request->content);
        request->content = NULL;
    }
    reply_attributes(request);
}

void snapshot_get_attributes(struct request *request)
{
    if (request->snapshot->opens > 0)
        reply_attributes(request);
    else if (request->inode.kind == INODE_STREAM)
        replay_measure(request);
    else
        virtual_draw(request);
}

bool snapshot_open(struct request *request)
{
    struct snapshot *snapshot = request->snapshot;
    if (!snapshot->content || !tree_exists(session_metadata(request->fs), request->inode)) {
        request_reply(request, -ESTALE);
        return false;
    }
    snapshot->opens++;
    return true;
}

void snapshot_close(struct fs *fs, struct snapshot *snapshot)
{
    assert(snapshot->opens > 0);
    if (--snapshot->opens == 0 && snapshot->forgotten)
        drop(fs, snapshot);
}
