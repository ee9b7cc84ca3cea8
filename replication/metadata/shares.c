#include "replication/metadata/shares.h"

#include "replication/metadata/cursor_files.h"

static const struct budget_limit partition_limit = {.total = PARTITIONS_MAX};
static const struct budget_limit file_limit = {.total = FILES_MAX};
static const struct budget_limit cursor_limit = {.total = CURSORS_MAX};
static const struct budget_limit cursor_file_limit = {.total = CURSOR_FILES_MAX};
static const struct budget_limit lock_limit = {.total = LOCKS_MAX};
static const struct budget_limit claim_limit = {.total = SESSION_CLAIMS_MAX};
const struct budget_limit shares_partition_cursor_limit = {.total = PARTITION_CURSORS_MAX};

void shares_init(struct shares *shares)
{
    *shares = (struct shares){
        .partitions.limit = &partition_limit,
        .files.limit = &file_limit,
        .cursors.limit = &cursor_limit,
        .cursor_files.limit = &cursor_file_limit,
        .locks.limit = &lock_limit,
        .claims.limit = &claim_limit,
    };
}

void shares_free(struct shares *shares)
{
    budget_free(&shares->partitions);
    budget_free(&shares->files);
    budget_free(&shares->cursors);
    budget_free(&shares->cursor_files);
    budget_free(&shares->locks);
    budget_free(&shares->claims);
}
