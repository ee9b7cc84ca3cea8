#include "tools/lib/archive.h"

#include <endian.h>
#include <inttypes.h>
#include <unistd.h>

#include "replication/base/checksum.h"

enum { ARCHIVE_VERSION = 1, FRAME_HEAD_BYTES = 5, BODY_BYTES_MAX = 2 * MIB + KIB };

static_assert(BODY_BYTES_MAX >= BATCH_BYTES_MAX + KIB, "a frame holds any batch");

static const char magic[] = "isrfs archive\n";

/* Records. These do not use the coders of wire/, which may change from one release to the next. */

static void code_end(struct codec *codec, struct log_point *end)
{
    codec_i32(codec, &end->epoch);
    codec_u64(codec, &end->end);
}

static void code_batch(struct codec *codec, struct fetched_batch *batch, struct slice *bytes)
{
    codec_u64(codec, &batch->offset);
    codec_u32(codec, &batch->record_count);
    codec_i32(codec, &batch->epoch);
    codec_i64(codec, &batch->time_ms);
    codec_u32(codec, &batch->origin);
    codec_u64(codec, &batch->file);
    codec_u64(codec, &batch->position);
    codec_bool(codec, &batch->one_record);
    codec_slice(codec, bytes, BATCH_BYTES_MAX);
}

static void encode_records(struct fetch_result *records, struct buffer *output)
{
    struct codec codec = codec_encoder(output);
    code_end(&codec, &records->next);
    const uint8_t *next = records->bytes.data;
    BUFFER_FOREACH(struct fetched_batch, batch, &records->batches) {
        code_batch(&codec, batch, &(struct slice){next, batch->length});
        next += batch->length;
    }
}

/* Returns whether they lead on from `offset`. Free them in either case. */
static bool decode_records(struct slice input, uint64_t offset, struct fetch_result *records)
{
    *records = (struct fetch_result){0};
    struct codec codec = codec_decoder(input);
    code_end(&codec, &records->next);
    uint64_t end = records->hw = records->next.end;
    codec_require(&codec, offset < end);
    while (!codec.failed && codec.input.size > 0) {
        struct fetched_batch batch = {0};
        struct slice bytes = {0};
        code_batch(&codec, &batch, &bytes);
        if (!codec_require(&codec, bytes.size && offset <= batch.offset && batch.offset < end &&
                                       batch.record_count <= end - batch.offset))
            break;
        offset = batch.offset + batch.record_count;
        batch.length = (uint32_t)bytes.size;
        buffer_append(&records->batches, &batch, sizeof batch);
        buffer_append(&records->bytes, bytes.data, bytes.size);
    }
    return codec_complete(&codec);
}

/* Writing */

static void put(struct archive_writer *writer, const void *data, size_t size)
{
    if (size == 0)
        return;
    writer->checksum = checksum(writer->checksum, data, size);
    fwrite(data, 1, size, writer->file);
}

void archive_write_frame(struct archive_writer *writer, enum archive_frame kind, struct slice body)
{
    if (!writer->begun) {
        put(writer, magic, strlen(magic));
        put(writer, &(uint8_t){ARCHIVE_VERSION}, 1);
    }
    writer->begun = true;
    put(writer, &(uint8_t){(uint8_t)kind}, 1);
    put(writer, &(uint32_t){htole32((uint32_t)body.size)}, sizeof(uint32_t));
    put(writer, body.data, body.size);
    fwrite(&(uint32_t){htole32(writer->checksum)}, sizeof(uint32_t), 1, writer->file);
}

static struct archive_writer *writer_of(struct copy *copy)
{
    return CONTAINER_OF(copy, struct archive_writer, copy);
}

static int check_written(bool failed, struct problem *problem)
{
    return failed ? problem_set(problem, -EIO, "cannot write the archive: %s", strerror(errno)) : 0;
}

static int write_manifest(struct copy *copy, const struct manifest *manifest,
                          struct problem *problem)
{
    struct buffer bytes = {0};
    manifest_encode_cluster(manifest->head.source.cluster, &bytes);
    manifest_encode_rest(manifest, &bytes);
    for (size_t at = 0; at < bytes.size; at += MIB) {
        size_t left = bytes.size - at;
        archive_write_frame(writer_of(copy), left > MIB ? ARCHIVE_MANIFEST_PART : ARCHIVE_MANIFEST,
                            (struct slice){bytes.data + at, MIN(left, MIB)});
    }
    buffer_free(&bytes);
    return check_written(ferror(writer_of(copy)->file), problem);
}

static int write_records(struct copy *copy, uint64_t from, struct fetch_result *records,
                         struct problem *problem)
{
    (void)from;
    struct buffer bytes = {0};
    encode_records(records, &bytes);
    bool fits = bytes.size <= BODY_BYTES_MAX;
    if (fits)
        archive_write_frame(writer_of(copy), ARCHIVE_RECORDS, buffer_slice(&bytes));
    buffer_free(&bytes);
    if (!fits)
        return problem_set(problem, -EPROTO, "the node has sent more records than a frame holds");
    return check_written(ferror(writer_of(copy)->file), problem);
}

/* A backup that has succeeded is on the disk, unless it went to something that has none. */
static int write_end(struct copy *copy, struct problem *problem)
{
    FILE *file = writer_of(copy)->file;
    archive_write_frame(writer_of(copy), ARCHIVE_END, (struct slice){0});
    return check_written(fflush(file) != 0 || ferror(file) ||
                             (fsync(fileno(file)) < 0 && errno != EINVAL && errno != EROFS),
                         problem);
}

void archive_writer_init(struct archive_writer *writer, FILE *file)
{
    *writer = (struct archive_writer){
        .copy = {.begin_round = write_manifest, .add_records = write_records, .end = write_end},
        .file = file,
    };
}

/* Reading */

struct archive_reader {
    FILE *file;
    struct copy *copy;
    uint32_t checksum;
    uint64_t position;
    uint64_t frame_position;
    struct buffer body;
    struct buffer parts; /* Of the next manifest. */
    struct manifest manifest; /* The present round's; of no partition before the first. */
};

static int refuse_damage(const struct archive_reader *reader, struct problem *problem)
{
    problem_set(problem, -EBADMSG, "the archive is damaged, at or soon after byte %" PRIu64,
                reader->frame_position);
    return problem_remedy(problem, "restore from another copy of it");
}

static int take(struct archive_reader *reader, void *data, size_t size, struct problem *problem)
{
    size_t got = size ? fread(data, 1, size, reader->file) : 0;
    reader->position += got;
    if (got > 0)
        reader->checksum = checksum(reader->checksum, data, got);
    if (got == size)
        return 0;
    if (ferror(reader->file))
        return problem_set(problem, -EIO, "cannot read the archive: %s", strerror(errno));
    problem_set(problem, -ENODATA, "the archive is short: it ends after %" PRIu64 " bytes",
                reader->position);
    return problem_remedy(problem, "restore from the whole of it");
}

static int read_start(struct archive_reader *reader, struct problem *problem)
{
    char start[sizeof magic]; /* The version is in the place of the NUL. */
    int rc = take(reader, start, sizeof start, problem);
    if (memcmp(start, magic, MIN(reader->position, strlen(magic))) != 0) {
        problem_set(problem, -EMEDIUMTYPE, "this is not an archive that 'isrfs backup' wrote");
        return problem_remedy(problem, "if it is compressed, unpack it first");
    }
    uint8_t version = rc < 0 ? 0 : (uint8_t)start[strlen(magic)];
    if (rc < 0 || version == ARCHIVE_VERSION)
        return rc;
    problem_set(problem, -EPROTONOSUPPORT, "the archive has version %u, and this program reads %u",
                version, ARCHIVE_VERSION);
    return problem_remedy(problem, "restore it with the release that wrote it, or a later one");
}

/* Returns its kind, or a negative errno. */
static int read_frame(struct archive_reader *reader, struct problem *problem)
{
    uint8_t head[FRAME_HEAD_BYTES];
    reader->frame_position = reader->position;
    if (take(reader, head, sizeof head, problem) < 0)
        return problem->code;
    uint32_t kind, size;
    struct codec codec = codec_decoder((struct slice){head, sizeof head});
    codec_small(&codec, &kind, ARCHIVE_END);
    codec_u32(&codec, &size);
    if (codec.failed || size > BODY_BYTES_MAX)
        return refuse_damage(reader, problem);

    reader->body.size = 0;
    if (size && take(reader, buffer_extend(&reader->body, size), size, problem) < 0)
        return problem->code;
    uint32_t expected = reader->checksum;
    uint32_t stored = 0;
    if (take(reader, &stored, sizeof stored, problem) < 0)
        return problem->code;
    reader->checksum = expected;
    return le32toh(stored) == expected ? (int)kind : refuse_damage(reader, problem);
}

static bool is_between_rounds(const struct archive_reader *reader)
{
    return reader->copy->offset == reader->copy->end_offset;
}

static int on_manifest(struct archive_reader *reader, bool last_part, struct problem *problem)
{
    struct buffer *parts = &reader->parts;
    buffer_append(parts, reader->body.data, reader->body.size);
    if (!is_between_rounds(reader) || parts->size > MANIFEST_BYTES_MAX)
        return refuse_damage(reader, problem);
    if (!last_part)
        return 0;

    struct import_source source = reader->manifest.head.source;
    manifest_free(&reader->manifest);
    const struct manifest_head *head = &reader->manifest.head;
    if (manifest_decode(buffer_slice(parts), &reader->manifest) < 0 || !head->source.partition ||
        (source.partition && !import_same_source(&source, &head->source)) ||
        head->end.end < reader->copy->offset)
        return refuse_damage(reader, problem);
    buffer_free(parts);
    return copy_begin_round(reader->copy, &reader->manifest, problem);
}

static int on_records(struct archive_reader *reader, struct problem *problem)
{
    struct copy *copy = reader->copy;
    struct fetch_result records;
    bool fits = decode_records(buffer_slice(&reader->body), copy->offset, &records) &&
                records.next.end <= copy->end_offset;
    int rc = fits ? copy_add_records(copy, &records, problem) : refuse_damage(reader, problem);
    fetch_result_free(&records);
    return rc;
}

static int on_end(struct archive_reader *reader, struct problem *problem)
{
    if (!reader->manifest.head.source.partition || !is_between_rounds(reader) ||
        reader->parts.size || reader->body.size)
        return refuse_damage(reader, problem);
    if (fgetc(reader->file) == EOF)
        return copy_end(reader->copy, problem);
    problem_set(problem, -EBADMSG, "the archive is damaged: more follows its end, at byte %" PRIu64,
                reader->position);
    return problem_remedy(problem, "keep each backup in a file of its own");
}

int archive_read(FILE *file, struct copy *copy, struct problem *problem)
{
    struct archive_reader reader = {.file = file, .copy = copy};
    int rc = read_start(&reader, problem);
    for (int kind = 0; rc == 0 && kind != ARCHIVE_END;) {
        kind = read_frame(&reader, problem);
        if (kind < 0)
            rc = kind;
        else if (kind == ARCHIVE_RECORDS)
            rc = on_records(&reader, problem);
        else if (kind == ARCHIVE_END)
            rc = on_end(&reader, problem);
        else
            rc = on_manifest(&reader, kind == ARCHIVE_MANIFEST, problem);
    }
    buffer_free(&reader.body);
    buffer_free(&reader.parts);
    manifest_free(&reader.manifest);
    return rc;
}
