#include "tools/lib/shell.h"

#include <stdio.h>
#include <string.h>

#include "replication/base/memory.h"
#include "replication/base/text.h"

char *shell_word(const char *path)
{
    if (text_is_shell_word(path))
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
