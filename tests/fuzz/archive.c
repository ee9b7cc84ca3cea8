/* No archive breaks its reader, and what that passes on can be written and read again. The input is
 * tried as it is. It is also cut into frames, each a kind, a length of two bytes and a body, which
 * get the right checksums so that their bodies are parsed. */
#include "tools/lib/archive.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct memory_archive {
    struct archive_writer writer;
    char *data;
    size_t size;
};

static int write_end(struct copy *copy, struct problem *problem)
{
    (void)problem;
    archive_write_frame(CONTAINER_OF(copy, struct archive_writer, copy), ARCHIVE_END,
                        (struct slice){0});
    return 0;
}

static void begin(struct memory_archive *archive)
{
    archive_writer_init(&archive->writer, open_memstream(&archive->data, &archive->size));
    archive->writer.copy.end = write_end; /* There is no disk to sync. */
}

/* Returns whether it was whole. The caller frees the data of `to`. */
static bool rewrite(const void *data, size_t size, struct memory_archive *to)
{
    struct problem problem;
    FILE *file = fmemopen((void *)data, size, "r");
    assert(file);
    begin(to);
    int rc = archive_read(file, &to->writer.copy, &problem);
    fclose(file);
    fclose(to->writer.file);
    return rc == 0;
}

static void try_archive(const void *data, size_t size)
{
    struct memory_archive first;
    if (rewrite(data, size, &first)) {
        struct memory_archive second;
        bool whole = rewrite(first.data, first.size, &second);
        assert(whole && second.size == first.size);
        assert(memcmp(first.data, second.data, first.size) == 0);
        free(second.data);
    }
    free(first.data);
}

/* The fuzzer would take long to find a manifest by itself, so frames may follow this one. */
static void write_sample_manifest(struct archive_writer *writer)
{
    struct problem problem;
    struct manifest manifest = {.head = {.source = {"ab", 1, "p"}, .end.end = 3}};
    struct manifest_file file = {.id = 1, .name = "f"};
    buffer_append(&manifest.files, &file, sizeof file);
    copy_begin_round(&writer->copy, &manifest, &problem);
    manifest_free(&manifest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    try_archive(data, size);

    struct memory_archive framed;
    begin(&framed);
    if (data[0] & 1)
        write_sample_manifest(&framed.writer);
    for (size_t at = 1; at + 3 <= size;) {
        size_t length = MIN(data[at + 1] | (size_t)data[at + 2] << 8, size - at - 3);
        archive_write_frame(&framed.writer, data[at] % (ARCHIVE_END + 1),
                            (struct slice){data + at + 3, length});
        at += 3 + length;
    }
    write_end(&framed.writer.copy, NULL);
    fclose(framed.writer.file);
    try_archive(framed.data, framed.size);
    free(framed.data);
    return 0;
}
