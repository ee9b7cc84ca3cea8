#include "fs/streams/stream_names.h"

#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "fs/kernel_version.h"
#include "fs/tree.h"

/* The kernel forgets an alias just before it looks the name up again. The name must outlast that,
 * or its st_ino would change between a program's stat() and its open(). */
enum { IDLE_NAMES_MAX = 1024 };

/* Left to itself, the kernel keeps a name until it is short of memory, and each START is new. */
enum { USED_NAMES_MAX = 1024 };

static struct stream_name *find(const struct fs *fs, uint64_t number)
{
    struct stream_name *name;
    HASH_FIND(by_number, fs->stream_names, &number, sizeof number, name);
    return name;
}

struct stream_name *stream_names_find(const struct fs *fs, struct inode inode)
{
    struct stream_name *name = find(fs, inode_number(inode));
    assert(name);
    return name;
}

bool stream_names_has(const struct fs *fs, uint64_t number)
{
    return find(fs, number);
}

static void code_name(struct codec *codec, void *object)
{
    struct stream_name *name = object;
    codec_u64(codec, &name->lookups);
    saved_code_text(codec, &name->path);
    saved_code_text(codec, &name->key);
    uint32_t kind = name->start.kind;
    codec_small(codec, &kind, START_TIME);
    name->start.kind = (enum start_kind)kind;
    codec_u64(codec, &name->start.offset);
    codec_i32(codec, &name->start.epoch);
    codec_i64(codec, &name->start.time_ms);
    codec_bool(codec, &name->start.framed);
    codec_bool(codec, &name->start.json);
    codec_u64(codec, &name->start.cursor);
    codec_u64(codec, &name->filter.id);
    codec_bool(codec, &name->filter.chain);
    codec_u64(codec, &name->filter.cursor);
    command_code_attributes(codec, &name->attributes);
    codec_u64(codec, &name->directory);
    codec_u64(codec, &name->charge.holder);
}

static void save(const struct fs *fs, struct stream_name *name)
{
    ledger_encode(fs->ledger, SAVED_STREAM_NAME, name->number, code_name, name);
}

static void add(struct fs *fs, struct stream_name *name)
{
    charge_set(&name->charge, 1);
    HASH_ADD(by_number, fs->stream_names, number, sizeof name->number, name);
    HASH_ADD_KEYPTR(by_key, fs->stream_names_by_key, name->key, strlen(name->key), name);
}

static void remove_from_idle(struct fs *fs, struct stream_name *name)
{
    if (!name->prev)
        return;
    assert(name->lookups == 0 && fs->idle_stream_name_count > 0);
    DL_DELETE(fs->idle_stream_names, name);
    fs->idle_stream_name_count--;
    name->prev = NULL;
}

static void remove_from_used(struct fs *fs, struct stream_name *name)
{
    if (!name->used_prev)
        return;
    DL_DELETE2(fs->used_stream_names, name, used_prev, used_next);
    fs->used_stream_name_count--;
    name->used_prev = NULL;
}

/* A START can go only after its last FILE, so each FILE asks for it again. */
static void mark_used(struct fs *fs, struct stream_name *name)
{
    remove_from_used(fs, name);
    DL_APPEND2(fs->used_stream_names, name, used_prev, used_next);
    if (++fs->used_stream_name_count <= USED_NAMES_MAX)
        return;
    struct stream_name *oldest = fs->used_stream_names;
    remove_from_used(fs, oldest);
    uint64_t numbers[] = {oldest->alias ? oldest->alias : oldest->number, oldest->directory};
    bool in_start = inode_from_number(oldest->directory).kind == INODE_START;
    kernel_prune(fs->options.device, numbers, in_start ? 2 : 1);
}

static void drop(struct fs *fs, struct stream_name *name)
{
    remove_from_used(fs, name);
    remove_from_idle(fs, name);
    HASH_DELETE(by_number, fs->stream_names, name);
    HASH_DELETE(by_key, fs->stream_names_by_key, name);
    ledger_remove(fs->ledger, SAVED_STREAM_NAME, name->number);
    charge_set(&name->charge, 0);
    free(name->path);
    free(name->key);
    free(name);
}

static void become_idle(struct fs *fs, struct stream_name *name)
{
    DL_APPEND(fs->idle_stream_names, name);
    if (++fs->idle_stream_name_count > IDLE_NAMES_MAX)
        drop(fs, fs->idle_stream_names);
}

bool stream_names_restore(struct fs *fs, uint64_t number, struct codec *codec)
{
    struct stream_name *name = memory_zeroed(sizeof *name);
    name->number = number;
    name->charge = session_charge(fs, BUDGET_INODES, 0);
    code_name(codec, name);
    add(fs, name);
    fs->last_serial = MAX(fs->last_serial, inode_from_number(number).serial);
    if (!codec_complete(codec))
        drop(fs, name);
    else if (name->lookups == 0)
        become_idle(fs, name);
    return codec_complete(codec);
}

void stream_names_forget(struct fs *fs, uint64_t number, uint64_t lookups)
{
    struct stream_name *name = find(fs, number);
    if (!name || name->lookups == 0)
        return;
    name->lookups -= MIN(lookups, name->lookups);
    save(fs, name);
    if (name->lookups == 0)
        become_idle(fs, name);
}

void stream_names_free(struct fs *fs)
{
    while (fs->stream_names)
        drop(fs, fs->stream_names);
}

struct attributes stream_names_attributes(const struct fs *fs, struct inode inode,
                                          struct attributes partition)
{
    /* A START lists its partition's names, and .all shows them. */
    struct stream_name *name = stream_names_find(fs, inode);
    const struct meta_file *head = file_filter_head(session_metadata(fs), name->filter);
    if (head) {
        name->attributes = head->attributes;
        save(fs, name);
    }
    struct attributes attributes = name->filter.id ? name->attributes : partition;
    attributes.mode &= inode.kind == INODE_START ? 0555 : 0444;

    /* A stream that has no size is never the same twice. tar believes the size, but then sees this
     * and fails. One that has a size gets its mtime from its alias. */
    if (inode.kind == INODE_STREAM && (inode.entry == STREAMS_FOLLOW || !name->filter.id))
        attributes.mtime_ns = attributes.ctime_ns = client_time_ns(fs->client);
    return attributes;
}

struct reader_options stream_names_options(const struct fs *fs, struct inode inode)
{
    const struct stream_name *name = stream_names_find(fs, inode);
    return (struct reader_options){
        .partition = inode.partition,
        .filter = name->filter,
        .start = name->start,
        .follow = inode.entry == STREAMS_FOLLOW,
        .path = name->path,
    };
}

char *stream_names_path(const struct fs *fs, struct inode directory, const char *entry)
{
    const char *parent = directory.kind == INODE_START ? stream_names_find(fs, directory)->path
                                                       : tree_name(session_metadata(fs), directory);
    return memory_format("%s/%s", parent, entry);
}

static uint64_t unused_number(struct fs *fs, struct inode inode)
{
    do
        inode.serial = fs->last_serial = (fs->last_serial + 1) % INODE_SERIALS_MAX;
    while (find(fs, inode_number(inode)));
    return inode_number(inode);
}

struct stream_name *stream_names_obtain(struct fs *fs, uid_t user, struct inode directory,
                                        const char *entry, struct start start,
                                        struct file_filter filter)
{
    assert(directory.kind == INODE_STREAMS || directory.kind == INODE_START);
    char *key = memory_format("%" PRIx64 " %" PRIx64 " %d %s", inode_number(directory), filter.id,
                              filter.chain, entry);
    struct stream_name *name;
    HASH_FIND(by_key, fs->stream_names_by_key, key, strlen(key), name);
    if (name) {
        free(key);
        remove_from_idle(fs, name);
    } else {
        struct inode inode = directory;
        inode.kind = directory.kind == INODE_STREAMS ? INODE_START : INODE_STREAM;
        name = memory_resize(NULL, sizeof *name);
        *name = (struct stream_name){
            .number = unused_number(fs, inode),
            .path = stream_names_path(fs, directory, entry),
            .start = start,
            .filter = filter,
            .directory = inode_number(directory),
            .charge = session_charge(fs, BUDGET_INODES, user),
            .key = key,
        };
        add(fs, name);
    }

    name->lookups++;
    save(fs, name);
    mark_used(fs, name);
    return name;
}
