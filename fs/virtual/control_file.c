#include "fs/virtual/control_file.h"

#include "fs/attributes.h"
#include "fs/virtual/control.h"
#include "fs/virtual/control_protocol.h"

struct control_file {
    struct fh fh;
    struct buffer input; /* The control request, until it is run. */
    struct buffer answer;

    /* The last WRITE or READ, which a restart may repeat, and where that READ began. */
    uint64_t last_unique;
    uint64_t last_position;
    uint64_t answer_position;
    struct charge memory; /* For both buffers. */
};

static struct control_file *control_file_of(struct fh *fh)
{
    return CONTAINER_OF(fh, struct control_file, fh);
}

static void close_file(struct fs *fs, struct fh *fh)
{
    (void)fs;
    struct control_file *file = control_file_of(fh);
    buffer_free(&file->input);
    buffer_free(&file->answer);
    charge_set(&file->memory, 0);
    free(file);
}

static void code_file(struct codec *codec, struct fh *fh)
{
    struct control_file *file = control_file_of(fh);
    codec_buffer(codec, &file->input);
    codec_buffer(codec, &file->answer);
    codec_u64(codec, &file->last_unique);
    codec_u64(codec, &file->last_position);
    codec_u64(codec, &file->answer_position);
}

static const struct fh_type control_type = {close_file, SAVED_CONTROL_FILE, code_file};

bool control_file_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct control_file *file = memory_zeroed(sizeof *file);
    if (!fh_decode(fs, &file->fh, &control_type, id, codec)) {
        close_file(fs, &file->fh);
        return false;
    }
    file->memory = session_charge(fs, BUDGET_BUFFERS, file->fh.charge.holder);
    charge_set(&file->memory, file->input.size + file->answer.size);
    fh_add(&file->fh);
    return true;
}

void control_file_open(struct request *request)
{
    struct control_file *file = memory_zeroed(sizeof *file);
    file->fh = (struct fh){.inode = inode_number(request->inode), .type = &control_type};
    file->memory = session_charge(request->fs, BUDGET_BUFFERS, request->user);
    struct fuse_file_info info = {.direct_io = true, .noflush = true, .nonseekable = true};
    fh_reply_open(request, &file->fh, &info, NULL);
}

void control_file_write(struct request *request, struct slice bytes)
{
    struct control_file *file = control_file_of(request->fh);
    struct buffer *input = &file->input;
    if (request->unique == file->last_unique) {
        fuse_reply_write(request_end(request), bytes.size);
        return;
    }
    if (input->size + bytes.size > CONTROL_REQUEST_BYTES_MAX) {
        request_refuse(request, NULL, -EINVAL, "the order is too long",
                       "leave this file to the isrfs command");
        return;
    }
    struct problem problem;
    if (charge_reserve(&file->memory, file->memory.amount + bytes.size, &problem) < 0) {
        request_refuse_with(request, NULL, &problem);
        return;
    }
    buffer_append(input, bytes.data, bytes.size);
    file->last_unique = request->unique;
    fh_save(&file->fh);
    fuse_reply_write(request_end(request), bytes.size);
}

static void reply_answer(struct request *request)
{
    struct control_file *file = control_file_of(request->fh);
    if (request->unique != file->last_unique) {
        file->last_unique = request->unique;
        file->last_position = file->answer_position;
        file->answer_position = MIN(file->last_position + request->size, file->answer.size);
        fh_save(&file->fh);
    }
    request_reply_from(request, &file->answer, file->last_position);
}

static void on_answer(struct request *request)
{
    struct control_file *file = control_file_of(request->fh);
    buffer_free(&file->answer);
    file->answer_position = 0;
    buffer_append(&file->answer, request->call.bytes.data, request->call.bytes.size);

    /* The request has been carried out, so it is too late to refuse. The next one is refused. */
    charge_set(&file->memory, file->input.size + file->answer.size);
    reply_answer(request);
}

void control_file_read(struct request *request)
{
    struct control_file *file = control_file_of(request->fh);
    if (file->input.size == 0) {
        reply_answer(request);
        return;
    }
    struct buffer input = file->input;
    file->input = (struct buffer){0};
    struct attributes owner = attributes_for_new(request, inode_of(INODE_ROOT, 0), S_IFDIR);
    control_run(request->fs->client, buffer_slice(&input), owner, request_then(request, on_answer));
    buffer_free(&input);
}
