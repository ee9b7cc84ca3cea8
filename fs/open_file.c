#include "fs/open_file.h"

struct open_file *open_file_find(const struct fs *fs, struct inode inode)
{
    struct open_file *found = page_cache_open_files(fs, inode_number(inode));
    while (found && found->write_only && found->cache.next)
        found = found->cache.next;
    return found;
}

void open_file_save_attributes(const struct fs *fs, const struct meta_file *file)
{
    struct open_file *each = page_cache_open_files(fs, inode_number(inode_of_file(file->id)));
    for (; each; each = each->cache.next) {
        each->attributes = file->attributes;
        each->mtime_size = file->mtime_size;
        fh_save(&each->fh);
    }
}
