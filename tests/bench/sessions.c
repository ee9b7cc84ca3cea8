/* sessions COUNT: so many mounts of a client come and go in the simulator. It prints what the nodes
 * have gained by that, as a line of JSON. */
#include <err.h>
#include <stdlib.h>

#include "tests/bench/figures.h"
#include "tests/sim/turnover.h"

int main(int argc, char **argv)
{
    unsigned long count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (count == 0 || count > UINT32_MAX)
        errx(2, "usage: sessions COUNT");
    struct turnover gained = turnover_run((uint32_t)count);
    figures_add("metadata_bytes", (double)gained.metadata_bytes);
    figures_add("producers", (double)gained.producers);
    figures_print();
    return 0;
}
