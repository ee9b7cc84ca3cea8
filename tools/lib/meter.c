#include "tools/lib/meter.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { LOG_GAP_S = 5, COLUMNS_DEFAULT = 80 };

#define ERASE_LINE "\r\033[K"

/* A line that wrapped could not be erased. */
static int room(void)
{
    struct winsize size;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    return (known ? size.ws_col : COLUMNS_DEFAULT) - 1;
}

void meter_show(struct meter *meter, const char *line)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    bool terminal = isatty(STDERR_FILENO);
    bool soon = !terminal && meter->line[0] && now.tv_sec < meter->shown_s + LOG_GAP_S;
    if (soon || strncmp(line, meter->line, sizeof meter->line - 1) == 0)
        return;

    snprintf(meter->line, sizeof meter->line, "%s", line);
    meter->shown_s = now.tv_sec;
    if (terminal)
        fprintf(stderr, ERASE_LINE "%.*s", room(), line);
    else
        fprintf(stderr, "%s\n", line);
}

void meter_clear(struct meter *meter)
{
    if (!meter->line[0] || !isatty(STDERR_FILENO))
        return;
    fputs(ERASE_LINE, stderr);
    meter->line[0] = '\0';
}
