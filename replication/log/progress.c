#include "replication/log/progress.h"

#include "replication/log/record.h"

enum { PROGRESS_BYTES = RECORD_OVERHEAD_BYTES + 29, PROGRESS_BYTES_MAX = 4 * KIB };

static void code_progress(struct codec *codec, struct progress *progress)
{
    codec_u64(codec, &progress->hw);
    codec_u64(codec, &progress->horizon);
    codec_i32(codec, &progress->latest.epoch);
    codec_i64(codec, &progress->latest.offset);
    codec_bool(codec, &progress->tail_damaged);
}

int progress_store(struct folder *folder, struct progress progress)
{
    /* The buffer never has to grow, so a commit allocates nothing. */
    uint8_t bytes[PROGRESS_BYTES];
    struct buffer record = {bytes, RECORD_HEAD_BYTES, sizeof bytes};
    struct codec codec = codec_encoder(&record);
    code_progress(&codec, &progress);
    record_seal(bytes, sizeof bytes, folder->id);
    return folder_write(folder, (struct extent){{PART_PROGRESS, 0}, 0, sizeof bytes}, bytes);
}

int progress_load(struct folder *folder, struct progress *progress)
{
    struct buffer record = {0};
    struct slice body;
    int rc = folder_load(folder, (struct part){PART_PROGRESS, 0}, PROGRESS_BYTES_MAX, &record);
    if (rc == 0)
        rc = record.size ? record_open(buffer_slice(&record), folder->id, &body) : -ENOENT;
    if (rc == 0) {
        struct codec codec = codec_decoder(body);
        code_progress(&codec, progress);
        rc = codec_complete(&codec) ? 0 : -EBADMSG;
    }
    buffer_free(&record);
    if (rc < 0)
        *progress = (struct progress){.latest = {-1, -1}};
    return rc == -EFBIG ? -EBADMSG : rc;
}
