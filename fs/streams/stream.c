#include "fs/streams/stream.h"

#include <fcntl.h>
#include <poll.h>

#include "fs/caller.h"
#include "fs/caller_credentials.h"
#include "fs/kernel_version.h"
#include "fs/page_cache.h"
#include "fs/streams/from_file.h"
#include "fs/streams/stream_names.h"

enum {
    /* The kernel splits no read() that is shorter than this. */
    UNSPLIT_BYTES_MAX = 64 * KIB,
};

struct open_stream {
    struct fh fh;
    struct reader *reader;
    struct fuse_pollhandle *poller; /* To be told when it can be read; or NULL. */
    uint64_t position; /* After all that the reader has given or is to skip. */
    struct request *reading; /* Or NULL. */
    bool unpinned; /* The buffer of that read may no longer be the caller's. */
    bool withheld; /* The reader's last bytes have yet to reach the caller. */
};

static struct open_stream *stream_of(struct fh *fh)
{
    return CONTAINER_OF(fh, struct open_stream, fh);
}

static void set_poller(struct open_stream *stream, struct fuse_pollhandle *poller)
{
    if (stream->poller)
        fuse_pollhandle_destroy(stream->poller);
    stream->poller = poller;
}

static void close_stream(struct fs *fs, struct fh *fh)
{
    struct open_stream *stream = stream_of(fh);
    if (fs->client && stream->reader) /* A node that is closed frees its readers. */
        reader_close(stream->reader);
    set_poller(stream, NULL);
    free(stream);
}

static void code_stream(struct codec *codec, struct fh *fh)
{
    struct open_stream *stream = stream_of(fh);
    codec_u64(codec, &stream->position);
    codec_bool(codec, &stream->withheld);
    if (!codec_decoding(codec)) {
        reader_encode(codec, stream->reader);
    } else if (codec_require(codec, stream_names_has(fh->fs, fh->inode))) {
        struct reader_options options = stream_names_options(fh->fs, inode_from_number(fh->inode));
        stream->reader = reader_decode(codec, fh->fs->client, options);
    }
}

static const struct fh_type stream_type = {close_stream, SAVED_STREAM, code_stream};

bool stream_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct open_stream *stream = memory_zeroed(sizeof *stream);
    if (!fh_decode(fs, &stream->fh, &stream_type, id, codec)) {
        close_stream(fs, &stream->fh);
        return false;
    }
    fh_add(&stream->fh);
    return true;
}

/* Opening */

static void on_seek_done(struct request *request)
{
    if (request->rc < 0) {
        reader_close(request->reader);
        request_reply(request, request->rc);
        return;
    }

    struct open_stream *stream = memory_resize(NULL, sizeof *stream);
    *stream = (struct open_stream){
        .fh = {.inode = inode_number(request->inode), .type = &stream_type},
        .reader = request->reader,
    };
    struct fuse_file_info info = {.direct_io = true, .noflush = true};
    fh_reply_open(request, &stream->fh, &info, NULL);
}

void stream_open(struct request *request, struct fuse_file_info *info)
{
    if ((info->flags & O_ACCMODE) != O_RDONLY) {
        request_refuse(request, NULL, -EACCES, "a stream can only be read",
                       "append to the file itself, in the partition's directory");
        return;
    }

    gid_t groups[GROUPS_MAX];
    struct reader_options options = stream_names_options(request->fs, request->inode);
    options.credentials = caller_credentials(request->fuse, groups);
    if (request->alias) {
        from_file_open(request, &options.credentials);
        return;
    }
    int rc = reader_open(request->fs->client, &options, &request->reader);
    if (rc < 0)
        request_reply(request, rc);
    else
        reader_seek(request->reader, request_finally(request, on_seek_done));
}

/* Reading */

static void on_ready(void *context)
{
    struct open_stream *stream = context;
    if (stream->poller)
        fuse_lowlevel_notify_poll(stream->poller);
}

static bool is_ready(struct open_stream *stream)
{
    return stream->withheld || reader_poll(stream->reader, on_ready, stream);
}

/* Edge-triggered epoll does not poll again until it is told to. */
static void rearm(struct open_stream *stream)
{
    if (stream->poller && is_ready(stream))
        on_ready(stream);
}

/* Bytes for a buffer that may have moved are withheld. The caller repeats the read, and
 * read_again() answers that at once. */
static void on_bytes(struct request *request)
{
    struct open_stream *stream = stream_of(request->fh);
    size_t size = request->rc < 0 ? 0 : request->call.bytes.size;
    stream->reading = NULL;
    stream->position += size;
    stream->withheld = stream->unpinned && size > 0;
    fh_save(&stream->fh);
    if (request->rc < 0)
        request_reply(request, request->rc);
    else if (stream->withheld)
        request_reply(request, -EINTR);
    else
        request_reply_bytes(request);
    rearm(stream);
}

static void read_again(struct request *request, uint64_t back, size_t size)
{
    struct open_stream *stream = stream_of(request->fh);
    struct slice last = reader_last(stream->reader);
    stream->withheld = size < back;
    fh_save(&stream->fh);
    fuse_reply_buf(request_end(request), (const char *)last.data + last.size - back,
                   MIN(size, back));
    rearm(stream);
}

static void read_forward(struct request *request, size_t size)
{
    struct open_stream *stream = stream_of(request->fh);
    if (request->position > stream->position)
        reader_skip(stream->reader, request->position - stream->position);
    stream->position = request->position;

    bool wait = !(request->flags & O_NONBLOCK);
    bool follows = request->inode.entry == STREAMS_FOLLOW;
    pid_t caller = fuse_req_ctx(request->fuse)->pid;
    request->interruptible = follows;
    stream->reading = request;
    stream->unpinned = false;
    reader_read(stream->reader, size, wait, request_finally(request, on_bytes));

    /* Only another thread can fork while the caller waits. */
    if (stream->reading && follows && wait && !kernel_pins_buffers())
        stream->unpinned = caller_has_threads(caller);
}

/* head and the shell read ahead, and then seek back. A READ whose reply a restart has cut off looks
 * the same. */
static void go_back(struct request *request, uint64_t back, size_t size)
{
    struct open_stream *stream = stream_of(request->fh);
    if (back <= reader_last(stream->reader).size) {
        read_again(request, back, size);
    } else if (reader_rewind(stream->reader, back)) {
        stream->position = request->position;
        read_forward(request, size);
    } else {
        request_refuse(request, NULL, -ESPIPE, "this stream cannot go back beyond its last read",
                       "pipe it through cat, or use one file's .from");
    }
}

void stream_read(struct request *request)
{
    if (request->alias) {
        from_file_read(request);
        return;
    }

    /* The kernel splits a long read(). If we fill one part, it asks for the next before it returns,
     * and the caller would not get the first until another record came. So we answer one byte
     * short, which ends the call. */
    size_t size = MIN(request->size, READ_BYTES_MAX);
    size -= size > UNSPLIT_BYTES_MAX;

    struct open_stream *stream = stream_of(request->fh);
    if (page_cache_fills(request))
        request_refuse(request, NULL, -EINVAL, "this stream has no size to map or splice it by",
                       "most programs then use read(); pipe it through cat for the others");
    else if (request->position < stream->position)
        go_back(request, stream->position - request->position, size);
    else if (stream->reading)
        request_reply(request, -EBUSY);
    else
        read_forward(request, size);
}

void stream_poll(fuse_req_t fuse, fuse_ino_t number, struct fuse_file_info *info,
                 struct fuse_pollhandle *poller)
{
    if (inode_from_number(number).kind != INODE_STREAM) {
        if (poller)
            fuse_pollhandle_destroy(poller);
        fuse_reply_poll(fuse, POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM);
        return;
    }

    struct open_stream *stream = stream_of(fh_of(fuse, info));
    if (poller)
        set_poller(stream, poller);
    fuse_reply_poll(fuse, is_ready(stream) ? POLLIN | POLLRDNORM : 0);
}
