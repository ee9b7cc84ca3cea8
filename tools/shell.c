#include "tools/shell.h"

#include <stdio.h>
#include <string.h>

#include "replication/base/memory.h"

char *shell_word(const char *path)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./-";
    if (!path[strspn(path, plain)])
        return memory_string(path);
    struct buffer word = {0};
    buffer_format(&word, "'");
    for (; *path; path++) {
        if (*path == '\'')
            buffer_format(&word, "'\\''");
        else
            buffer_format(&word, "%c", *path);
    }
    buffer_format(&word, "'");
    return (char *)word.data;
}

void shell_print_copy(const char *word, node_id id, const char *host)
{
    printf(strchr(host, ':') ? "  scp -rp %s/%u '[%s]:isrfs-node%u'\n"
                             : "  scp -rp %s/%u %s:isrfs-node%u\n",
           word, id, host, id);
}
