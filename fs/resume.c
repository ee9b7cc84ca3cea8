#include "fs/resume.h"

#include "fs/append.h"
#include "fs/caller.h"
#include "fs/file.h"
#include "fs/inode_alias.h"
#include "fs/listing.h"
#include "fs/locks/record_lock.h"
#include "fs/open_file.h"
#include "fs/operations.h"
#include "fs/poller.h"
#include "fs/streams/cursor_hold.h"
#include "fs/streams/from_file.h"
#include "fs/streams/stream.h"
#include "fs/streams/stream_names.h"
#include "fs/virtual/control_file.h"
#include "fs/virtual/transfer_file.h"
#include "fs/virtual/virtual.h"

enum { CRASHES_MAX = 2 };

/* A function returns false if the thing has gone. Each may rely on the rows before it. */
static const struct {
    enum saved_kind kind;
    bool (*restore)(struct fs *fs, uint64_t key, struct codec *codec);
} kinds[] = {
    {SAVED_STREAM_NAME, stream_names_restore},
    {SAVED_ALIAS, inode_alias_restore},
    {SAVED_FILE, file_restore},
    {SAVED_LISTING, listing_restore},
    {SAVED_VIEW, virtual_restore},
    {SAVED_CONTROL_FILE, control_file_restore},
    {SAVED_TRANSFER_FILE, transfer_file_restore},
    {SAVED_FROM_FILE, from_file_restore},
    {SAVED_STREAM, stream_restore},
    {SAVED_CURSOR_HOLD, cursor_hold_restore},
    {SAVED_RANGES, record_lock_restore},
    {SAVED_POLLER, poller_restore},
};

void resume_load(struct fs *fs)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (const struct ledger_value *value = ledger_loaded(fs->ledger, kinds[i].kind); value;
             value = value->next) {
            struct codec codec = codec_decoder(value->bytes);
            if (!kinds[i].restore(fs, value->key, &codec))
                ledger_remove(fs->ledger, kinds[i].kind, value->key);
        }
    }
}

/* Reading a request */

static const void *arguments_of(const struct fuse_in_header *request)
{
    return request + 1;
}

/* The id of the file handle that a request names, or 0. */
static uint64_t fh_id_of(const struct fuse_in_header *request)
{
    const struct fuse_getattr_in *getattr = arguments_of(request);
    switch (request->opcode) {
    case FUSE_GETATTR:
        return getattr->getattr_flags & FUSE_GETATTR_FH ? getattr->fh : 0;
    case FUSE_READ:
    case FUSE_WRITE:
    case FUSE_FLUSH:
    case FUSE_FSYNC:
    case FUSE_RELEASE:
    case FUSE_READDIR:
    case FUSE_RELEASEDIR:
    case FUSE_GETLK:
    case FUSE_SETLK:
    case FUSE_SETLKW:
    case FUSE_IOCTL:
    case FUSE_POLL:
        return *(const uint64_t *)arguments_of(request); /* Each begins with it. */
    default:
        return 0;
    }
}

/* The ordinary file that a request is for, if it has this opcode; or NULL. */
static struct open_file *open_file_for(const struct fs *fs, const struct fuse_in_header *request,
                                       uint32_t opcode)
{
    struct fh *fh = request->opcode == opcode ? fh_find(fs, fh_id_of(request)) : NULL;
    return fh && fh->type->saved == SAVED_FILE ? open_file_of(fh) : NULL;
}

static bool changes_metadata(uint32_t opcode)
{
    return opcode == FUSE_SETATTR || opcode == FUSE_MKNOD || opcode == FUSE_MKDIR ||
           opcode == FUSE_RENAME || opcode == FUSE_RENAME2 || opcode == FUSE_UNLINK ||
           opcode == FUSE_RMDIR;
}

/* Requests that were left */

static void refuse_crasher(struct fs *fs, const struct inbox_entry *entry)
{
    struct problem problem;
    problem_set(&problem, -EIO,
                "a request of process %u (FUSE opcode %u) has crashed this node twice, and fails",
                entry->request.pid, entry->request.opcode);
    problem_remedy(&problem, "report it as a bug, with the node's log and core dump");
    client_report(fs->client, 0, NULL, &problem);

    struct open_file *open_file = open_file_for(fs, &entry->request, FUSE_WRITE);
    if (open_file)
        append_note_lost_write(open_file);
    ledger_commit(fs->ledger);
    inbox_reply(fs->options.device, entry, -EIO);
}

/* The kernel has not had the handle that an OPEN made. It will not release it. */
static void undo_open(struct fs *fs, const struct inbox_entry *entry)
{
    struct fh *fh = fh_find(fs, entry->request.unique);
    if (fh)
        operations_release(fs, fh);
}

/* A dying process's FLUSH still ends its locks, and decides the fate of its unfinished line. */
static bool review_let_go(struct fs *fs, const struct inbox_entry *entry)
{
    undo_open(fs, entry);
    struct open_file *open_file = open_file_for(fs, &entry->request, FUSE_FLUSH);
    const struct fuse_flush_in *flush = arguments_of(&entry->request);
    if (open_file)
        append_note_killed(open_file, flush->lock_owner);
    return entry->request.opcode == FUSE_FLUSH;
}

bool resume_review(struct fs *fs, struct inbox_entry *entry)
{
    /* A FORGET that was counted twice would free what the kernel still uses. */
    if (!inbox_needs_reply(entry))
        return entry->request.opcode != FUSE_INTERRUPT && entry->state == INBOX_PARKED;
    if (entry->state == INBOX_PASSED) /* It has yet to end its process's locks. */
        return entry->crashes < CRASHES_MAX;
    if (entry->state == INBOX_LET_GO)
        return entry->crashes < CRASHES_MAX && review_let_go(fs, entry);
    if (inbox_probe(fs->options.device, entry) == INBOX_OVER)
        return false;
    undo_open(fs, entry);
    if (entry->crashes < CRASHES_MAX)
        return true;
    refuse_crasher(fs, entry);
    return false;
}

/* All requests */

static bool knows_inode(const struct fs *fs, uint64_t number)
{
    enum inode_kind kind = inode_from_number(number).kind;
    if (kind == INODE_ALIAS)
        return inode_alias_find(fs, number);
    return (kind != INODE_START && kind != INODE_STREAM) || stream_names_has(fs, number);
}

/* An earlier node's inotify process may still be inside a call. That was only meant to raise an
 * event, and would now be taken for a real change. */
static bool is_from_old_inotify_process(const struct fs *fs, pid_t thread)
{
    return caller_is_named(thread, INOTIFY_PROCESS_NAME) &&
           caller_process(thread) != fs->options.inotify_process.pid;
}

int resume_admit(const struct fs *fs, const struct fuse_in_header *request)
{
    if (!fs->options.resuming || request->opcode == FUSE_FORGET)
        return 0;
    uint64_t id = fh_id_of(request);
    if ((id && !fh_find(fs, id)) || !knows_inode(fs, request->nodeid))
        return -ESTALE;
    if (changes_metadata(request->opcode) && is_from_old_inotify_process(fs, (pid_t)request->pid))
        return -EPERM;
    return 0;
}
