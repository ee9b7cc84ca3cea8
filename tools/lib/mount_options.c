#include "tools/lib/mount_options.h"

#include <fnmatch.h>
#include <string.h>

#include "replication/base/text.h"
#include "tools/lib/duration.h"

static const char *const passed[] = {
    "ro",        "rw",          "exec",         "noexec",        "sync", "async",
    "context=*", "fscontext=*", "defcontext=*", "rootcontext=*", NULL,
};

/* What mount(8) and fstab lines add, and what holds here in any case. */
static const char *const ignored[] = {
    "",           "defaults",      "auto",
    "noauto",     "nofail",        "_netdev",
    "x-*",        "user",          "nouser",
    "users",      "suid",          "nosuid",
    "dev",        "nodev",         "dirsync",
    "atime",      "noatime",       "nodiratime",
    "relatime",   "strictatime",   "default_permissions",
    "norelatime", "nostrictatime", "lazytime",
    "nolazytime", "comment=*",     "X-*",
    NULL,
};

static bool is_among(const char *word, const char *const *patterns)
{
    for (; *patterns; patterns++) {
        if (fnmatch(*patterns, word, 0) == 0)
            return true;
    }
    return false;
}

static int add_word(struct mount_options *options, const char *word, struct problem *problem)
{
    if (strcmp(word, "allow_other") == 0) {
        options->allow_other = true;
    } else if (strcmp(word, "allow_root") == 0) {
        options->allow_root = true;
    } else if (fnmatch("wait=*", word, 0) == 0) {
        if (!duration_parse(strchr(word, '=') + 1, &options->wait_ms))
            return problem_set(problem, -EINVAL, "the mount option '%s' needs " DURATION_EXPECTED,
                               text_escape(word).text);
    } else if (is_among(word, passed) && !strchr(word, '\\')) {
        buffer_format(&options->passed, ",%s", word);
    } else if (!is_among(word, ignored)) {
        return problem_set(problem, -EINVAL, "unknown mount option '%s'", text_escape(word).text);
    }
    if (options->allow_other && options->allow_root)
        return problem_set(problem, -EINVAL, "allow_other and allow_root exclude each other");
    return 0;
}

int mount_options_add(struct mount_options *options, const char *list, struct problem *problem)
{
    char *words = memory_string(list);
    int rc = 0;
    for (char *rest = words; rest && rc == 0;)
        rc = add_word(options, strsep(&rest, ","), problem);
    free(words);
    return rc;
}

char *mount_options_text(const struct mount_options *options, bool mounted_by_root)
{
    /* The kernel lets in either the mounting user or everyone. Under allow_root the file system
     * turns the others away itself. */
    bool everyone =
        options->allow_root ? !mounted_by_root : options->allow_other || mounted_by_root;
    return memory_format("%s%s", options->passed.size ? (const char *)options->passed.data : "",
                         everyone ? ",allow_other" : "");
}
