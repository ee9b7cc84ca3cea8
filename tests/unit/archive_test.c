/* An archive gives back what was written, and no damaged or short one reaches its end. */
#include "tests/unit/words.h"
#include "tools/lib/archive.h"

struct counter {
    struct copy copy;
    size_t file_count;
    bool ended;
};

static int count_files(struct copy *copy, const struct manifest *manifest, struct problem *problem)
{
    (void)problem;
    CONTAINER_OF(copy, struct counter, copy)->file_count =
        manifest->files.size / sizeof(struct manifest_file);
    return 0;
}

static int check_records(struct copy *copy, uint64_t from, struct fetch_result *records,
                         struct problem *problem)
{
    (void)copy, (void)problem;
    assert_int_equal(fetch_result_at(records, 0)->offset, from);
    assert_memory_equal(records->bytes.data, "a\n", 2);
    return 0;
}

static int note_end(struct copy *copy, struct problem *problem)
{
    (void)problem;
    CONTAINER_OF(copy, struct counter, copy)->ended = true;
    return 0;
}

/* Ends the archive, and closes its file. */
static struct buffer end_archive(struct archive_writer *writer)
{
    assert_int_equal(copy_end(&writer->copy, &(struct problem){0}), 0);
    struct buffer bytes = {0};
    size_t size = (size_t)ftell(writer->file);
    assert_int_equal(fseek(writer->file, 0, SEEK_SET), 0);
    assert_int_equal(fread(buffer_extend(&bytes, size), 1, size, writer->file), size);
    fclose(writer->file);
    return bytes;
}

/* It has two frames of records, of which the second begins at `*second`. */
static struct buffer make_archive(size_t file_count, size_t *second)
{
    struct problem problem;
    struct archive_writer writer;
    archive_writer_init(&writer, tmpfile());
    struct manifest manifest = {.head = {.source = {"ab", 1, "p"}, .end.end = 2}};
    for (size_t i = 1; i <= file_count; i++)
        buffer_append(&manifest.files, &(struct manifest_file){.id = i, .name = "f"},
                      sizeof(struct manifest_file));
    assert_int_equal(copy_begin_round(&writer.copy, &manifest, &problem), 0);
    for (uint64_t offset = 0; offset < 2; offset++) {
        struct fetched_batch batch = {.offset = offset, .record_count = 1, .file = 1, .length = 2};
        struct fetch_result records = {.next.end = offset + 1, .hw = 2};
        buffer_append(&records.batches, &batch, sizeof batch);
        buffer_append(&records.bytes, "a\n", 2);
        *second = (size_t)ftell(writer.file);
        assert_int_equal(copy_add_records(&writer.copy, &records, &problem), 0);
        fetch_result_free(&records);
    }
    manifest_free(&manifest);
    return end_archive(&writer);
}

/* Returns the number of files, or a negative errno. */
static int read_archive(uint8_t *data, size_t size)
{
    struct problem problem;
    struct counter counter = {
        .copy = {.begin_round = count_files, .add_records = check_records, .end = note_end}};
    FILE *file = fmemopen(data, size, "r");
    int rc = archive_read(file, &counter.copy, &problem);
    fclose(file);
    assert_int_equal(counter.ended, rc == 0);
    return rc < 0 ? rc : (int)counter.file_count;
}

static void a_manifest_may_be_longer_than_a_frame(void **state)
{
    (void)state;
    struct buffer archive = make_archive(20000, &(size_t){0});
    assert_true(archive.size > (size_t)2 * MIB);
    assert_int_equal(read_archive(archive.data, archive.size), 20000);
    buffer_free(&archive);
}

static void every_flipped_bit_and_every_cut_is_refused(void **state)
{
    (void)state;
    struct buffer archive = make_archive(1, &(size_t){0});
    assert_int_equal(read_archive(archive.data, archive.size), 1);
    for (size_t size = 1; size < archive.size; size++)
        assert_int_equal(read_archive(archive.data, size), -ENODATA);
    for (size_t bit = 0; bit < 8 * archive.size; bit++) {
        archive.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_true(read_archive(archive.data, archive.size) < 0);
        archive.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
    }
    buffer_free(&archive);
}

/* Otherwise its records would pass for those of a removed file. */
static void a_missing_frame_is_damage(void **state)
{
    (void)state;
    enum { END_FRAME_BYTES = 9 };
    size_t second;
    struct buffer archive = make_archive(1, &second);
    size_t frame_size = archive.size - END_FRAME_BYTES - second;
    memmove(archive.data + second - frame_size, archive.data + second, archive.size - second);
    assert_int_equal(read_archive(archive.data, archive.size - frame_size), -EBADMSG);
    buffer_free(&archive);
}

/* Neighbouring fields differ, so that none can take another's place unseen. */
static struct manifest make_full_manifest(void)
{
    const struct attributes attributes = {
        .mode = 0644, .uid = 1, .gid = 2, .atime_ns = 3, .mtime_ns = 4, .ctime_ns = 5};
    struct manifest manifest = {.head = {.source = {"ab", 1, "p"},
                                         .index = 2,
                                         .leader_epoch = 3,
                                         .end = {2, 9},
                                         .time_ms = 4,
                                         .expired_offset = 5,
                                         .attributes = attributes,
                                         .import = {IMPORT_MIRROR, {"cd", 6, "q"}, 7, 8, 9, 10}}};
    static const uint64_t settings[][2] = {
        {SETTING_LAG_TIME_MAX_MS, 1001}, {SETTING_UNCLEAN_ELECTION, true},
        {SETTING_ACKS, ACKS_LOCAL},      {SETTING_FRAMING, FRAMING_WRITE},
        {SETTING_FLUSH_MS, 1002},        {SETTING_DELIVERY_TIMEOUT_MS, 1003},
        {SETTING_DELETE, false},         {SETTING_LEADER_RETURN_MS, 1004},
        {SETTING_ROTATE_BYTES, 1005},    {SETTING_ROTATE_MS, 1006},
        {SETTING_RETENTION_BYTES, 1007}, {SETTING_RETENTION_MS, 1008},
        {SETTING_RETENTION_LOCK, true},  {SETTING_QUOTA_BYTES, 1009},
        {SETTING_REPLACE_MS, 1010},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        manifest.head.settings.given |= 1U << settings[i][0];
        manifest.head.settings.value[settings[i][0]] = settings[i][1];
    }

    struct manifest_file file = {
        .id = 1,
        .source_id = 2,
        .chain = 3,
        .predecessor = 4,
        .successor = 5,
        .name = "f",
        .attributes = attributes,
        .client = CLIENT_ID_MIN,
        .size = 6,
        .mtime_size = 7,
        .start_offset = 8,
        .rotated = true,
        .rotation = {.time_ms = 9, .closed_ms = 10, .size = 11, .end_offset = 12}};
    struct manifest_cursor cursor = {
        "c", "f", 1, CLIENT_ID_MIN, 2, .shaken = true, .import_sum = 3};
    struct manifest_source source = {1, 2, .alone = true};
    struct manifest_removal removal = {3, 4};
    struct manifest_client client = {CLIENT_ID_MIN, "web", true};
    buffer_append(&cursor.sources, &source, sizeof source);
    buffer_append(&cursor.removals, &removal, sizeof removal);
    buffer_append(&manifest.files, &file, sizeof file);
    buffer_append(&manifest.cursors, &cursor, sizeof cursor);
    buffer_append(&manifest.clients, &client, sizeof client);
    return manifest;
}

/* A manifest shares some of its coders with commands and messages. If this fails, a change to one
 * of those has made people's backups unreadable. Do not change the numbers: undo that, or give the
 * archive a new version and keep reading this one. */
static void the_format_of_version_1_does_not_change(void **state)
{
    (void)state;
    struct problem problem;
    struct archive_writer writer;
    archive_writer_init(&writer, tmpfile());
    struct manifest manifest = make_full_manifest();
    struct fetch_result records = {.next = {2, 9}};
    struct fetched_batch batch = {.offset = 3,
                                  .record_count = 1,
                                  .epoch = 2,
                                  .time_ms = 4,
                                  .file = 5,
                                  .length = 2,
                                  .one_record = true,
                                  .position = 6,
                                  .origin = 7};
    buffer_append(&records.batches, &batch, sizeof batch);
    buffer_append(&records.bytes, "a\n", 2);
    assert_int_equal(copy_begin_round(&writer.copy, &manifest, &problem), 0);
    assert_int_equal(copy_add_records(&writer.copy, &records, &problem), 0);
    struct buffer archive = end_archive(&writer);
    assert_int_equal(archive.size, 590);
    assert_int_equal(writer.checksum, 0xdc21ade0);

    FILE *file = fmemopen(archive.data, archive.size, "r");
    uint32_t written = writer.checksum;
    archive_writer_init(&writer, tmpfile());
    assert_int_equal(archive_read(file, &writer.copy, &problem), 0);
    assert_int_equal(writer.checksum, written);
    fclose(writer.file);
    fclose(file);
    buffer_free(&archive);
    fetch_result_free(&records);
    manifest_free(&manifest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_manifest_may_be_longer_than_a_frame),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_refused),
        cmocka_unit_test(a_missing_frame_is_damage),
        cmocka_unit_test(the_format_of_version_1_does_not_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
