#include "fs/listing.h"

#include <string.h>

#include "fs/tree.h"
#include "fs/virtual/view.h"

enum { REPLY_BYTES_MAX = 32 * KIB };

struct listing {
    struct fh fh;
    struct buffer numbers; /* Inode numbers, from those of . and .. on. A position is an index. */
    struct charge memory; /* For those. */
};

static void close_listing(struct fs *fs, struct fh *fh)
{
    (void)fs;
    struct listing *listing = CONTAINER_OF(fh, struct listing, fh);
    buffer_free(&listing->numbers);
    charge_set(&listing->memory, 0);
    free(listing);
}

static void code_listing(struct codec *codec, struct fh *fh)
{
    codec_buffer(codec, &CONTAINER_OF(fh, struct listing, fh)->numbers);
}

static const struct fh_type listing_type = {close_listing, SAVED_LISTING, code_listing};

bool listing_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct listing *listing = memory_zeroed(sizeof *listing);
    if (!fh_decode(fs, &listing->fh, &listing_type, id, codec)) {
        close_listing(fs, &listing->fh);
        return false;
    }
    listing->memory = session_charge(fs, BUDGET_BUFFERS, listing->fh.charge.holder);
    charge_set(&listing->memory, listing->numbers.capacity);
    fh_add(&listing->fh);
    return true;
}

void listing_open(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    if (!request_reserve(request, BUDGET_DESCRIPTORS, 1))
        return;
    struct listing *listing = memory_zeroed(sizeof *listing);
    listing->memory = session_charge(request->fs, BUDGET_BUFFERS, request->user);
    listing->fh = (struct fh){.inode = number, .type = &listing_type};
    fh_reply_open(request, &listing->fh, info, NULL);
}

/* A search of the whole mount would fail at a file that the user may not read. */
static bool is_hidden(const struct request *request, struct inode inode)
{
    const struct view *view = view_of(inode);
    return view && view->access == VIEW_PRIVATE && request_share_holder(request) != HOLDER_ROOT;
}

static void reply_entries(struct request *request)
{
    static const char *const dots[] = {".", ".."};
    const struct metadata *metadata = session_metadata(request->fs);
    const struct buffer *numbers = &CONTAINER_OF(request->fh, struct listing, fh)->numbers;

    char reply[REPLY_BYTES_MAX];
    size_t capacity = MIN(request->size, sizeof reply);
    size_t size = 0;
    for (uint64_t i = request->position; i < numbers->size / sizeof(uint64_t); i++) {
        uint64_t number;
        memcpy(&number, numbers->data + i * sizeof number, sizeof number);
        struct inode inode = inode_from_number(number);
        const char *name = i < COUNT_OF(dots) ? dots[i] : tree_name(metadata, inode);
        if (!name || is_hidden(request, inode))
            continue;

        struct stat status = {
            .st_ino = number,
            .st_mode = inode_is_directory(inode) ? S_IFDIR : S_IFREG,
        };
        size_t needed = fuse_add_direntry(request->fuse, reply + size, capacity - size, name,
                                          &status, (off_t)i + 1);
        if (needed > capacity - size)
            break;
        size += needed;
    }
    fuse_reply_buf(request_end(request), reply, size);
}

static void start_listing(struct request *request)
{
    struct listing *listing = CONTAINER_OF(request->fh, struct listing, fh);
    struct buffer *numbers = &listing->numbers;
    uint64_t dots[] = {inode_number(request->inode), inode_number(inode_parent(request->inode))};
    numbers->size = 0;
    buffer_append(numbers, dots, sizeof dots);
    tree_list(session_metadata(request->fs), request->inode, numbers);
    fh_save(request->fh);

    struct problem problem;
    if (charge_reserve(&listing->memory, numbers->capacity, &problem) == 0) {
        reply_entries(request);
        return;
    }
    buffer_free(numbers);
    charge_set(&listing->memory, 0);
    request_refuse_with(request, NULL, &problem);
}

void listing_read(fuse_req_t fuse, fuse_ino_t number, size_t size, off_t position,
                  struct fuse_file_info *info)
{
    struct request *request = request_begin(fuse, number);
    request->fh = fh_of(fuse, info);
    request->position = (uint64_t)position;
    request->size = size;
    if (!request_admit(request))
        return;

    enum inode_kind kind = request->inode.kind;
    if (position > 0 && CONTAINER_OF(request->fh, struct listing, fh)->numbers.size > 0)
        reply_entries(request);
    else if (kind == INODE_ROOT || kind == INODE_PARTITION || kind == INODE_START)
        client_await_names(request->fs->client, request_then(request, start_listing));
    else if (kind == INODE_CLUSTER_PARTITIONS)
        request_await_names_briefly(request, start_listing);
    else
        start_listing(request);
}
