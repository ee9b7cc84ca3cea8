#include "replication/client/partial_line.h"

#include <string.h>

#include "replication/base/checksum.h"
#include "replication/partition/partition.h"
#include "replication/partition/records.h"

static const char broken[] = "another part of it could not be written";

static size_t first_line_size(struct slice bytes)
{
    const uint8_t *newline = memchr(bytes.data, '\n', bytes.size);
    return newline ? (size_t)(newline - bytes.data) + 1 : bytes.size;
}

static bool repeats(const struct write_outline *failed, struct slice bytes)
{
    return bytes.size >= failed->first_line_size &&
           checksum(0, bytes.data, failed->first_line_size) == failed->first_line_checksum;
}

void piece_begin_write(struct piece *piece, uint32_t user, struct slice bytes)
{
    if (piece->failed_code && !repeats(&piece->failed, bytes)) {
        piece_abandon(piece, broken);
        piece->headless = piece->failed.ends_mid_line;
    }
    piece->failed_code = 0;
    piece->user = user;
}

struct cut piece_cut(const struct piece *piece, struct slice bytes)
{
    /* Text holds no NUL. In anything else, a byte that looks like a newline ends nothing. */
    if (bytes.size == 0 || partition_setting(piece->partition, SETTING_FRAMING) == FRAMING_WRITE ||
        memchr(bytes.data, '\0', bytes.size))
        return (struct cut){.sent = bytes.size, .one_record = true};

    struct cut cut = {.skipped = piece->headless ? first_line_size(bytes) : 0};
    struct slice rest = {bytes.data + cut.skipped, bytes.size - cut.skipped};
    cut.sent = records_whole_size(rest);
    if (cut.sent == 0 && piece->kept.size + rest.size >= PIECE_BYTES_MAX)
        cut.sent = rest.size;
    return cut;
}

struct write_outline piece_outline(const struct piece *piece, struct slice bytes, struct cut cut)
{
    struct write_outline outline = {
        .began_headless = piece->headless,
        .began_mid_line = piece->headless || piece->kept.size > 0,
        .ends_mid_line = !cut.one_record && bytes.data[bytes.size - 1] != '\n',
    };
    if (bytes.size > 0 && (outline.began_mid_line || outline.ends_mid_line)) {
        outline.first_line_size = first_line_size(bytes);
        outline.first_line_checksum = checksum(0, bytes.data, outline.first_line_size);
    }
    return outline;
}

void piece_end_write(struct piece *piece, struct slice bytes, struct cut cut)
{
    piece_save_broken(piece, (struct slice){bytes.data, cut.skipped});
    if (cut.sent || (cut.skipped && bytes.data[cut.skipped - 1] == '\n'))
        piece->headless = false;
    piece->skipping = piece->headless;

    size_t done = cut.skipped + cut.sent;
    piece_keep(piece, (struct slice){bytes.data + done, bytes.size - done});
}

void piece_fail_write(struct piece *piece, struct write_outline outline, int code)
{
    piece->failed = outline;
    piece->failed_code = outline.first_line_size ? code : 0;
}

void piece_keep(struct piece *piece, struct slice bytes)
{
    if (bytes.size == 0)
        return;
    buffer_append(&piece->kept, bytes.data, bytes.size);
    piece->partition->host->kept_bytes += bytes.size;
}

void piece_clear(struct piece *piece)
{
    piece->partition->host->kept_bytes -= piece->kept.size;
    buffer_free(&piece->kept);
}

static void save(const struct piece *piece, struct slice bytes, const char *reason)
{
    struct unsent unsent = {
        .lineage = piece->lineage, .user = piece->user, .reason = reason, .bytes = bytes};
    if (bytes.size > 0)
        piece->partition->host->save(piece->partition, &unsent);
}

void piece_save_broken(const struct piece *piece, struct slice bytes)
{
    save(piece, bytes, broken);
}

void piece_abandon(struct piece *piece, const char *reason)
{
    save(piece, buffer_slice(&piece->kept), reason);
    piece_clear(piece);
    piece->headless = piece->skipping = false;
    piece->failed_code = 0;
}

void piece_break(struct piece *piece)
{
    save(piece, buffer_slice(&piece->kept), broken);
    piece_clear(piece);
    piece->headless = true;
}
