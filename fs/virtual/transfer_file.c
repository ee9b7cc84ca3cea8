#include "fs/virtual/transfer_file.h"

#include <stdio.h>

#include "fs/caller_credentials.h"
#include "fs/virtual/transfer_protocol.h"
#include "replication/base/text.h"
#include "replication/client/transfer.h"
#include "replication/metadata/manifest.h"
#include "replication/wire/fetch_result.h"

struct transfer_file {
    struct fh fh;
    bool writable;
    bool busy; /* `exchange` is under way. */
    struct transfer_exchange exchange;
    struct buffer bytes; /* Its input, and then its answer. */
    struct charge memory;
};

static struct transfer_file *transfer_file_of(struct fh *fh)
{
    return CONTAINER_OF(fh, struct transfer_file, fh);
}

static void close_file(struct fs *fs, struct fh *fh)
{
    (void)fs;
    struct transfer_file *file = transfer_file_of(fh);
    buffer_free(&file->bytes);
    charge_set(&file->memory, 0);
    free(file);
}

static void code_file(struct codec *codec, struct fh *fh)
{
    codec_bool(codec, &transfer_file_of(fh)->writable);
}

static const struct fh_type transfer_type = {close_file, SAVED_TRANSFER_FILE, code_file};

bool transfer_file_restore(struct fs *fs, uint64_t id, struct codec *codec)
{
    struct transfer_file *file = memory_zeroed(sizeof *file);
    if (!fh_decode(fs, &file->fh, &transfer_type, id, codec)) {
        free(file);
        return false;
    }
    file->memory = session_charge(fs, BUDGET_BUFFERS, file->fh.charge.holder);
    fh_add(&file->fh);
    return true;
}

void transfer_file_open(struct request *request, bool writable)
{
    struct transfer_file *file = memory_zeroed(sizeof *file);
    file->fh = (struct fh){.inode = inode_number(request->inode), .type = &transfer_type};
    file->writable = writable;
    file->memory = session_charge(request->fs, BUDGET_BUFFERS, request->user);
    struct fuse_file_info info = {.direct_io = true, .noflush = true};
    fh_reply_open(request, &file->fh, &info, NULL);
}

void transfer_file_write(struct request *request, struct slice bytes)
{
    struct transfer_file *file = transfer_file_of(request->fh);
    if (request->position + bytes.size > TRANSFER_INPUT_BYTES_MAX) {
        request_refuse(request, NULL, -EINVAL, "the input is too long",
                       "leave this file to the isrfs command");
        return;
    }

    /* If a restart has taken the earlier bytes, the exchange finds its input short. */
    if (request->position <= file->bytes.size) {
        file->bytes.size = request->position;
        buffer_append(&file->bytes, bytes.data, bytes.size);
        charge_set(&file->memory, file->bytes.capacity);
    }
    fuse_reply_write(request_end(request), bytes.size);
}

void transfer_file_read(struct request *request)
{
    request_reply_from(request, &transfer_file_of(request->fh)->bytes, request->position);
}

/* Permissions. The kernel has checked none of the partition's. */

static int refuse_reader(const struct credentials *who, const char *name, struct problem *problem)
{
    problem_set(problem, -EACCES, "user %u may not read %s, so the copy would not be whole",
                who->uid, text_escape(name).text);
    return problem_remedy(problem, "run this as root, or as a user who may read every file");
}

static int check_file(const struct credentials *who, const struct meta_file *file,
                      struct problem *problem)
{
    if (!file)
        return problem_set(problem, -EAGAIN, "a file was removed while it was being read");
    return credentials_grant(who, &file->attributes, S_IROTH)
               ? 0
               : refuse_reader(who, file->name, problem);
}

static int check_records(const struct credentials *who, const struct metadata *metadata,
                         struct slice answer, struct problem *problem)
{
    struct fetch_result result;
    if (fetch_result_decode(answer, &result) < 0)
        return problem_set(problem, -EPROTO, "the leader's answer is malformed");
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < fetch_result_count(&result); i++)
        rc = check_file(who, metadata_file(metadata, fetch_result_at(&result, i)->file), problem);
    fetch_result_free(&result);
    return rc;
}

/* Before an export, with no `answer` yet, and again after it. */
static int check_reader(struct request *request, struct slice answer, struct problem *problem)
{
    const struct transfer_file *file = transfer_file_of(request->fh);
    const struct metadata *metadata = session_metadata(request->fs);
    const struct meta_partition *partition = metadata_partition(metadata, file->exchange.partition);
    if (file->writable || request->user == 0)
        return 0;
    if (!partition)
        return refusal_explain(REFUSAL_NO_PARTITION, problem);

    gid_t groups[GROUPS_MAX];
    struct credentials who = caller_credentials(request->fuse, groups);
    if (!credentials_grant(&who, &partition->attributes, S_IROTH) ||
        !credentials_grant(&who, &partition->attributes, S_IXOTH))
        return refuse_reader(&who, partition->name, problem);
    if (file->exchange.operation == TRANSFER_FETCH)
        return answer.size ? check_records(&who, metadata, answer, problem) : 0;
    int rc = 0;
    for (const struct meta_file *each = partition->files; each && !rc; each = each->by_name.next)
        rc = check_file(&who, each, problem);
    return rc;
}

/* Exchanges */

static void reply(struct request *request, struct slice answer)
{
    struct transfer_file *file = transfer_file_of(request->fh);
    file->busy = false;
    file->bytes.size = 0;
    buffer_append(&file->bytes, answer.data, answer.size);
    charge_set(&file->memory, file->bytes.capacity);
    file->exchange.size = answer.size;
    fuse_reply_ioctl(request_end(request), 0, &file->exchange, sizeof file->exchange);
}

/* Returns whether the call succeeded. If not, this has replied. */
static bool succeeded(struct request *request)
{
    struct problem *problem = &transfer_file_of(request->fh)->exchange.problem;
    const struct problem *given = request->call.problem;
    if (request->rc == 0)
        return true;
    problem_set(problem, request->rc, "%s", given ? given->cause : strerror(-request->rc));
    problem_remedy(problem, "%s", given ? given->remedy : "");
    reply(request, (struct slice){0});
    return false;
}

static void on_exported(struct request *request)
{
    struct transfer_exchange *exchange = &transfer_file_of(request->fh)->exchange;
    if (!succeeded(request))
        return;
    const struct meta_partition *partition =
        metadata_partition(session_metadata(request->fs), exchange->partition);
    exchange->expired_offset = partition ? partition->expired_offset : 0;
    bool allowed = check_reader(request, request->call.bytes, &exchange->problem) == 0;
    reply(request, allowed ? request->call.bytes : (struct slice){0});
}

static void on_imported(struct request *request)
{
    struct transfer_exchange *exchange = &transfer_file_of(request->fh)->exchange;
    if (!succeeded(request))
        return;
    if (exchange->operation == TRANSFER_SUBMIT) {
        exchange->file = request->call.id;
    } else {
        exchange->point.end = request->call.size;
        exchange->point.epoch = (int32_t)((int64_t)request->call.id - 1);
    }
    reply(request, (struct slice){0});
}

static void submit(struct request *request, const struct transfer_file *file)
{
    struct command command = {
        .type = COMMAND_IMPORT,
        .uid = request->user,
        .share_holder = HOLDER_ROOT,
        .partition = file->exchange.partition,
        .file = file->exchange.file,
        .import_step = buffer_slice(&file->bytes),
    };
    snprintf(command.name, sizeof command.name, "%s", file->exchange.name);
    client_submit(request->fs->client, &command, request_finally(request, on_imported));
}

static int check_exchange(struct request *request, struct transfer_file *file)
{
    const struct transfer_exchange *exchange = &file->exchange;
    struct problem *problem = &file->exchange.problem;
    if (exchange->operation > TRANSFER_SUBMIT || exchange->point.end > UINT64_MAX / 4 ||
        exchange->awaited > UINT64_MAX / 4)
        return problem_set(problem, -EINVAL, "the node does not understand the request");
    if (exchange->operation <= TRANSFER_FETCH) {
        int rc = check_reader(request, (struct slice){0}, problem);
        return rc < 0 ? rc : charge_reserve(&file->memory, TRANSFER_INPUT_BYTES_MAX, problem);
    }

    if (!file->writable)
        return problem_set(problem, -EBADF, "this descriptor cannot import");
    if (!client_self(request->fs->client)) {
        problem_set(problem, -EACCES, "a client's mount cannot be the target, whatever its rights");
        return problem_remedy(problem, "use a node's mount");
    }
    if (exchange->size && exchange->size != file->bytes.size)
        return problem_set(problem, -EAGAIN, "the node has restarted");
    if (exchange->operation == TRANSFER_SUBMIT && exchange->size > IMPORT_STEP_BYTES_MAX)
        return problem_set(problem, -E2BIG, "a cursor reads more than 30,000 separate files");
    file->bytes.size = exchange->size;
    return 0;
}

static void run(struct request *request)
{
    struct transfer_file *file = transfer_file_of(request->fh);
    struct transfer_exchange *exchange = &file->exchange;
    struct client *client = request->fs->client;
    if (!succeeded(request))
        return;
    const struct meta_partition *named =
        metadata_partition_named(client_metadata(client), exchange->name);
    if (!exchange->partition && named)
        exchange->partition = named->id;

    if (check_exchange(request, file) < 0) {
        reply(request, (struct slice){0});
    } else if (exchange->operation == TRANSFER_DESCRIBE) {
        transfer_describe(client, exchange->partition, request_finally(request, on_exported));
    } else if (exchange->operation == TRANSFER_FETCH) {
        transfer_fetch(client, exchange->partition, exchange->point,
                       request_finally(request, on_exported));
    } else if (exchange->operation == TRANSFER_APPEND) {
        struct request_message import = {.position = exchange->point.end,
                                         .point.end = exchange->awaited,
                                         .durable = exchange->durable};
        transfer_import(client, exchange->partition, import, buffer_slice(&file->bytes),
                        request_finally(request, on_imported));
    } else {
        submit(request, file);
    }
}

void transfer_file_ioctl(struct request *request, struct slice argument)
{
    if (request->fh->type != &transfer_type || argument.size != sizeof(struct transfer_exchange)) {
        request_reply(request, -ENOTTY);
        return;
    }
    struct transfer_file *file = transfer_file_of(request->fh);
    if (file->busy) {
        request_reply(request, -EBUSY);
        return;
    }
    if (!request_admit(request))
        return;

    file->busy = true;
    memcpy(&file->exchange, argument.data, argument.size);
    file->exchange.name[sizeof file->exchange.name - 1] = '\0';
    file->exchange.problem.code = 0;
    if (file->exchange.partition)
        run(request);
    else
        client_await_names(request->fs->client, request_finally(request, run));
}
