#include "tests/unit/temporary.h"

#include <ftw.h>
#include <stdio.h>

#include "replication/base/memory.h"

char *temporary_new(void)
{
    const char *parent = getenv("TMPDIR");
    char *pattern = memory_format("%s/isrfs-test.XXXXXX", parent ? parent : "/tmp");
    char *path = mkdtemp(pattern) ? realpath(pattern, NULL) : NULL;
    assert(path);
    free(pattern);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void temporary_free(char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    free(path);
}

void temporary_write(const char *directory, const char *name, const char *text)
{
    char *path = memory_format("%s/%s", directory, name);
    FILE *file = fopen(path, "we");
    assert(file);
    fputs(text, file);
    fclose(file);
    free(path);
}
