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
    assert_int_equal(copy_end(&writer.copy, &problem), 0);

    struct buffer bytes = {0};
    size_t size = (size_t)ftell(writer.file);
    assert_int_equal(fseek(writer.file, 0, SEEK_SET), 0);
    assert_int_equal(fread(buffer_extend(&bytes, size), 1, size, writer.file), size);
    fclose(writer.file);
    manifest_free(&manifest);
    return bytes;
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_manifest_may_be_longer_than_a_frame),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_refused),
        cmocka_unit_test(a_missing_frame_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
