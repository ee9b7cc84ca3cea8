/* Quotes and formats the commands that subcommands print for the user to run next. */
#pragma once

#include "replication/base/base.h"

/* The path as one word for a shell. The caller frees it. */
char *shell_word(const char *path);

/* Prints the command that copies a node's directory to its host. `word` names the cluster's. */
void shell_print_copy(const char *word, node_id id, const char *host);
