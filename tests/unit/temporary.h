/* Directories that last for one test. */
#pragma once

/* Makes an empty one. */
char *temporary_new(void);

/* Removes it with all that it holds, and frees the name. */
void temporary_free(char *path);

/* Creates or replaces `directory`/`name`. */
void temporary_write(const char *directory, const char *name, const char *text);
