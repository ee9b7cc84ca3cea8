#include "replication/log/bookmark.h"

#include "replication/log/envelope.h"

enum { BOOKMARK_BYTES = LOG_ENVELOPE_BYTES + 29, BOOKMARK_BYTES_MAX = 4 * KIB };

static void code_bookmark(struct codec *codec, struct bookmark *bookmark)
{
    codec_u64(codec, &bookmark->hw);
    codec_u64(codec, &bookmark->shown_hw);
    codec_i32(codec, &bookmark->latest.epoch);
    codec_i64(codec, &bookmark->latest.offset);
    codec_bool(codec, &bookmark->tail_damaged);
}

int bookmark_store(struct log_dir *dir, struct bookmark bookmark)
{
    /* The buffer never has to grow, so a commit allocates nothing. */
    uint8_t bytes[BOOKMARK_BYTES];
    struct buffer envelope = {bytes, LOG_ENVELOPE_HEAD_BYTES, sizeof bytes};
    struct codec codec = codec_encoder(&envelope);
    code_bookmark(&codec, &bookmark);
    log_envelope_finish(bytes, sizeof bytes, dir->id);
    return log_dir_write(
        dir, (struct extent){disk_file_single(DISK_FILE_BOOKMARK), 0, sizeof bytes}, bytes);
}

int bookmark_load(struct log_dir *dir, struct bookmark *bookmark)
{
    struct buffer envelope = {0};
    struct slice body;
    int rc = log_dir_load(dir, disk_file_single(DISK_FILE_BOOKMARK), BOOKMARK_BYTES_MAX, &envelope);
    if (rc == 0)
        rc = envelope.size ? log_envelope_open(buffer_slice(&envelope), dir->id, &body) : -ENOENT;
    if (rc == 0) {
        struct codec codec = codec_decoder(body);
        code_bookmark(&codec, bookmark);
        rc = codec_complete(&codec) ? 0 : -EBADMSG;
    }
    buffer_free(&envelope);
    if (rc < 0)
        *bookmark = (struct bookmark){.latest = {-1, -1}};
    return rc == -EFBIG ? -EBADMSG : rc;
}
