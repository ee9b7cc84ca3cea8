#include "fs/inode_alias.h"

#include <utlist.h>

#include "fs/streams/stream_names.h"
#include "fs/tree.h"

/* An OPEN that finds its content gone gets ESTALE, and the kernel starts it again only once. So
 * some are kept however large they are. */
enum { IDLE_BYTES_MAX = 8 * MIB, IDLE_ALIASES_MIN = 32 };

struct inode_alias *inode_alias_find(const struct fs *fs, uint64_t number)
{
    struct inode_alias *alias = NULL;
    if (inode_from_number(number).kind == INODE_ALIAS)
        HASH_FIND(hh, fs->aliases, &number, sizeof number, alias);
    return alias;
}

void alias_content_free(struct alias_content *content)
{
    if (!content)
        return;
    charge_set(&content->memory, 0);
    content->free(content);
}

static void leave_idle(struct fs *fs, struct inode_alias *alias)
{
    DL_DELETE(fs->idle_aliases, alias);
    fs->idle_alias_count--;
    fs->idle_alias_bytes -= alias->content->memory.amount;
}

static void drop_content(struct fs *fs, struct inode_alias *alias)
{
    assert(alias->opens == 0);
    if (!alias->content)
        return;
    leave_idle(fs, alias);
    alias_content_free(alias->content);
    alias->content = NULL;
}

/* The user's own idle content makes way. That of others may be about to be opened. */
int alias_content_reserve(struct fs *fs, struct alias_content *content, uid_t user, size_t bytes,
                          struct problem *problem)
{
    if (!content->memory.budget)
        content->memory = session_charge(fs, BUDGET_BUFFERS, user);
    struct inode_alias *idle = fs->idle_aliases;
    while (charge_reserve(&content->memory, bytes, problem) < 0) {
        while (idle && idle->content->memory.holder != user)
            idle = idle->next;
        if (!idle)
            return problem->code;
        struct inode_alias *next = idle->next;
        drop_content(fs, idle);
        idle = next;
    }
    return 0;
}

static void become_idle(struct fs *fs, struct inode_alias *alias)
{
    DL_APPEND(fs->idle_aliases, alias);
    fs->idle_alias_count++;
    fs->idle_alias_bytes += alias->content->memory.amount;
    while (fs->idle_aliases && fs->idle_alias_bytes > IDLE_BYTES_MAX &&
           fs->idle_alias_count > IDLE_ALIASES_MIN)
        drop_content(fs, fs->idle_aliases);
}

void inode_alias_set_content(struct fs *fs, struct inode_alias *alias,
                             struct alias_content *content)
{
    drop_content(fs, alias);
    alias->content = content;
    become_idle(fs, alias);
}

static void code_alias(struct codec *codec, void *object)
{
    struct inode_alias *alias = object;
    uint64_t target = inode_number(alias->target);
    codec_u64(codec, &target);
    codec_u64(codec, &alias->charge.holder);
    codec_bool(codec, &alias->forgotten);
    alias->target = inode_from_number(target);
}

static void save(struct fs *fs, struct inode_alias *alias)
{
    ledger_encode(fs->ledger, SAVED_ALIAS, alias->number, code_alias, alias);
}

static void drop(struct fs *fs, struct inode_alias *alias)
{
    HASH_DELETE(hh, fs->aliases, alias);
    ledger_remove(fs->ledger, SAVED_ALIAS, alias->number);
    if (alias->target.kind == INODE_STREAM)
        stream_names_forget(fs, inode_number(alias->target), 1);
    drop_content(fs, alias);
    charge_set(&alias->charge, 0);
    free(alias);
}

void inode_alias_forget(struct fs *fs, struct inode_alias *alias)
{
    alias->forgotten = true;
    if (alias->opens > 0)
        save(fs, alias);
    else
        drop(fs, alias);
}

void inode_alias_free_all(struct fs *fs)
{
    while (fs->aliases)
        drop(fs, fs->aliases);
}

static uint64_t unused_number(struct fs *fs)
{
    struct inode inode = {.kind = INODE_ALIAS};
    do
        inode.serial = fs->last_serial = (fs->last_serial + 1) % INODE_SERIALS_MAX;
    while (inode_alias_find(fs, inode_number(inode)));
    return inode_number(inode);
}

static void add(struct fs *fs, struct inode_alias *alias)
{
    charge_set(&alias->charge, 1);
    HASH_ADD(hh, fs->aliases, number, sizeof alias->number, alias);
    if (alias->target.kind == INODE_STREAM)
        stream_names_find(fs, alias->target)->alias = alias->number;
}

struct inode_alias *inode_alias_create(struct fs *fs, uid_t user, struct inode target)
{
    struct inode_alias *alias = memory_resize(NULL, sizeof *alias);
    *alias = (struct inode_alias){
        .number = unused_number(fs),
        .target = target,
        .charge = session_charge(fs, BUDGET_INODES, user),
    };
    add(fs, alias);
    save(fs, alias);
    return alias;
}

bool inode_alias_restore(struct fs *fs, uint64_t number, struct codec *codec)
{
    struct inode_alias alias = {.number = number, .charge = session_charge(fs, BUDGET_INODES, 0)};
    code_alias(codec, &alias);
    if (!codec_complete(codec) ||
        (alias.target.kind == INODE_STREAM && !stream_names_has(fs, inode_number(alias.target))))
        return false;
    fs->last_serial = MAX(fs->last_serial, inode_from_number(number).serial);
    add(fs, memory_copy(&alias, sizeof alias));
    return true;
}

void alias_content_code(struct codec *codec, struct alias_content *content)
{
    codec_u64(codec, &content->size);
    codec_i64(codec, &content->mtime_ns);
    codec_u64(codec, &content->memory.holder);
    codec_u64(codec, &content->memory.amount);
}

struct inode_alias *inode_alias_reopen(struct fs *fs, uint64_t number,
                                       struct alias_content *content)
{
    size_t bytes = content->memory.amount;
    content->memory = session_charge(fs, BUDGET_BUFFERS, content->memory.holder);
    struct inode_alias *alias = inode_alias_find(fs, number);
    if (alias && alias->opens++ == 0) {
        charge_set(&content->memory, bytes);
        alias->content = content;
    } else {
        alias_content_free(content);
    }
    return alias;
}

int inode_alias_open(struct fs *fs, struct inode_alias *alias)
{
    if (!alias->content || !tree_exists(session_metadata(fs), alias->target))
        return -ESTALE;
    if (alias->opens++ == 0)
        leave_idle(fs, alias);
    return 0;
}

void inode_alias_close(struct fs *fs, struct inode_alias *alias)
{
    assert(alias->opens > 0);
    if (--alias->opens > 0)
        return;
    become_idle(fs, alias);
    if (alias->forgotten)
        drop(fs, alias);
}
