#include "fs/inode_alias.h"

#include "fs/streams/stream_names.h"
#include "fs/tree.h"

struct inode_alias *inode_alias_find(const struct fs *fs, uint64_t number)
{
    struct inode_alias *alias = NULL;
    if (inode_from_number(number).kind == INODE_ALIAS)
        HASH_FIND(hh, fs->aliases, &number, sizeof number, alias);
    return alias;
}

void inode_alias_set_content(struct inode_alias *alias, struct alias_content *content)
{
    assert(alias->opens == 0);
    if (alias->content)
        alias->content->free(alias->content);
    alias->content = content;
}

static void drop(struct fs *fs, struct inode_alias *alias)
{
    HASH_DELETE(hh, fs->aliases, alias);
    if (alias->target.kind == INODE_STREAM)
        stream_names_forget(fs, inode_number(alias->target), 1);
    inode_alias_set_content(alias, NULL);
    free(alias);
}

void inode_alias_forget(struct fs *fs, struct inode_alias *alias)
{
    if (alias->opens > 0)
        alias->forgotten = true;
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

struct inode_alias *inode_alias_create(struct fs *fs, struct inode target)
{
    struct inode_alias *alias = memory_resize(NULL, sizeof *alias);
    *alias = (struct inode_alias){.number = unused_number(fs), .target = target};
    HASH_ADD(hh, fs->aliases, number, sizeof alias->number, alias);
    return alias;
}

int inode_alias_open(const struct fs *fs, struct inode_alias *alias)
{
    if (!alias->content || !tree_exists(session_metadata(fs), alias->target))
        return -ESTALE;
    alias->opens++;
    return 0;
}

void inode_alias_close(struct fs *fs, struct inode_alias *alias)
{
    assert(alias->opens > 0);
    if (--alias->opens == 0 && alias->forgotten)
        drop(fs, alias);
}
