#include "fs/duplicates.h"

#include <fcntl.h>

#include "fs/caller.h"

/* The next open of the same file and with the same access, from `each` on; or NULL. */
static const struct open_file *next_alike(const struct open_file *open_file,
                                          const struct open_file *each)
{
    while (each &&
           (each == open_file || each->read_only || each->write_only != open_file->write_only))
        each = each->cache.next;
    return each;
}

/* A read may have taken its position anywhere. */
static bool may_be_at(const struct open_file *other, uint64_t position)
{
    return !other->write_only || other->position.outdated ||
           other->position.written_end == position || other->position.sought_end == position;
}

/* Whether the writer has used it, or may have inherited it. */
static bool may_be_held(const struct open_file *other, uint64_t writer, pid_t thread)
{
    return (other->written && other->writer == writer) ||
           caller_may_descend_from(thread, other->opener);
}

bool duplicates_remain(const struct open_file *open_file, pid_t thread)
{
    const struct fs *fs = open_file->fh.fs;
    const struct open_file *other =
        next_alike(open_file, page_cache_open_files(fs, open_file->fh.inode));
    struct descriptor wanted = {
        .device = fs->options.device_number,
        .inode = open_file->fh.inode,
        .access = open_file->write_only ? O_WRONLY : O_RDWR,
        .position = other ? open_file->position.written_end : POSITION_ANY,
    };
    if (!caller_has_descriptor(thread, &wanted))
        return false;

    for (; other; other = next_alike(open_file, other->cache.next)) {
        if (may_be_at(other, wanted.position) && may_be_held(other, open_file->writer, thread))
            return false;
    }
    return true;
}
