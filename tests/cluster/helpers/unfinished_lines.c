/* unfinished_lines FILE
 *
 * Opens FILE 3,000 times and writes 64 KiB without a newline to each descriptor. It prints how many
 * writes were taken and how many were refused with ENOBUFS, then finishes the lines that were
 * taken. Any other outcome fails. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DESCRIPTORS = 3000, PIECE_BYTES = 64 * 1024 };

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: unfinished_lines FILE");

    static char piece[PIECE_BYTES];
    static int holding[DESCRIPTORS];
    memset(piece, 'x', sizeof piece);

    int taken = 0;
    for (int i = 0; i < DESCRIPTORS; i++) {
        int fd = open(argv[1], O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
        if (fd < 0)
            err(1, "open");
        ssize_t written = write(fd, piece, sizeof piece);
        if (written == PIECE_BYTES)
            holding[taken++] = fd;
        else if (written >= 0 || errno != ENOBUFS)
            err(1, "a write gave %zd", written);
    }
    printf("%d %d\n", taken, DESCRIPTORS - taken);

    for (int i = 0; i < taken; i++) {
        if (write(holding[i], "\n", 1) != 1 || close(holding[i]) < 0)
            err(1, "finishing line %d", i);
    }
    return 0;
}
