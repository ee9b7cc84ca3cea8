#include "fs/fs.h"

#include <unistd.h>

#include "fs/device.h"
#include "fs/inode_alias.h"
#include "fs/inotify/notify.h"
#include "fs/locks/record_lock.h"
#include "fs/operations.h"
#include "fs/resume.h"
#include "fs/streams/stream_names.h"
#include "fs/virtual/view_mtime.h"

void fs_forget_mount(struct ledger *ledger)
{
    for (uint32_t kind = SAVED_FIRST; kind <= LEDGER_KIND_MAX; kind++) {
        for (const struct ledger_value *value = ledger_loaded(ledger, kind); value;
             value = value->next)
            ledger_remove(ledger, kind, value->key);
    }
    ledger_commit(ledger);
}

int fs_open(const struct fs_options *options, struct fs **out, struct problem *problem)
{
    struct fs *fs = memory_zeroed(sizeof *fs);
    fs->options = *options;
    fs->client = options->client;
    fs->ledger = options->ledger;
    fs->uid = getuid();
    fs->gid = getgid();
    fs->serving = true;
    budgets_init(fs->budgets);

    if (device_open(fs, problem) < 0) {
        fs_stop(fs);
        fs_close(fs);
        return problem->code;
    }
    notify_start(fs);
    if (options->resuming) {
        resume_load(fs);
        device_replay(fs);
    }
    client_resumed(fs->client);
    ledger_commit(fs->ledger);
    *out = fs;
    return 0;
}

void fs_stop(struct fs *fs)
{
    ledger_commit(fs->ledger);
    fs->ledger = NULL;
    fs->serving = false;
    fs->client = NULL;
    request_end_pauses(fs);
    record_lock_stop(fs);
    notify_stop(fs);
    device_stop(fs);
}

void fs_leave(struct fs *fs)
{
    device_leave(fs);
    fs_stop(fs);
}

void fs_close(struct fs *fs)
{
    assert(!fs->client);
    operations_release_all(fs);
    request_free_spares(fs);
    inode_alias_free_all(fs);
    view_mtime_free_all(fs);
    stream_names_free(fs);
    notify_close(fs);
    budgets_free(fs->budgets);
    device_close(fs);
    free(fs);
}
