/* Linked into a copy of isrfs, in place of ledger_open(). A NULL ledger saves nothing, so that copy
 * shows what a write would cost if the mount did not have to survive a restart. */
#include "replication/base/ledger.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's name.
__typeof__(ledger_open) __wrap_ledger_open;

int __wrap_ledger_open(int fd, struct ledger **out, struct problem *problem)
{
    (void)fd, (void)problem;
    *out = NULL;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)
