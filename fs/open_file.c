#include "fs/open_file.h"

struct open_file *open_file_find(const struct fs *fs, struct inode inode)
{
    uint64_t number = inode_number(inode);
    struct open_file *found = NULL;
    for (struct fh *fh = fs->file_handles; fh; fh = fh->hh.next) {
        if (fh->inode == number && (!found || found->write_only))
            found = open_file_of(fh);
    }
    return found;
}

void open_file_save_attributes(const struct fs *fs, const struct meta_file *file)
{
    uint64_t number = inode_number(inode_of_file(file->id));
    for (struct fh *fh = fs->file_handles; fh; fh = fh->hh.next) {
        if (fh->inode == number) {
            open_file_of(fh)->attributes = file->attributes;
            open_file_of(fh)->mtime_size = file->mtime_size;
            fh_save(fh);
        }
    }
}
