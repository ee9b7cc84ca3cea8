#include "replication/metadata/rules.h"

#include <fnmatch.h>
#include <string.h>

#include "replication/base/text.h"

static const char *const right_names[] = {"append", "read", "manage"};

static int parse_rights(char *list, uint32_t *rights, struct problem *problem)
{
    for (char *word; (word = strsep(&list, ","));) {
        size_t i = 0;
        while (i < COUNT_OF(right_names) && strcmp(word, right_names[i]) != 0)
            i++;
        if (i == COUNT_OF(right_names)) {
            problem_set(problem, -EINVAL, "unknown right '%.100s'", text_escape(word).text);
            return problem_remedy(problem, "choose among append, read and manage");
        }
        *rights |= 1U << i;
    }
    return 0;
}

/* Brackets may not nest or be empty, which leaves nothing that depends on a locale. */
static bool is_pattern(const char *pattern)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-*?[]!";
    const char *members = NULL;
    for (const char *at = pattern; *at; at++) {
        if (!strchr(allowed, *at) || (*at == '[' && members) || (*at == '!' && at != members) ||
            (*at == ']' && (!members || at == members + (*members == '!'))))
            return false;
        if (*at == '[' || *at == ']')
            members = *at == '[' ? at + 1 : NULL;
    }
    return pattern[0] && pattern[0] != '.' && !members &&
           strlen(pattern) <= PARTITION_NAME_BYTES_MAX;
}

static int add_rule(struct rules *rules, char *word, struct problem *problem)
{
    char *rights = strrchr(word, ':');
    if (!rights) {
        problem_set(problem, -EINVAL, "'%.300s' names no right", text_escape(word).text);
        return problem_remedy(problem, "write PATTERN:RIGHT, such as 'logs-*:append'");
    }
    *rights++ = '\0';
    if (!is_pattern(word)) {
        problem_set(problem, -EINVAL, "bad pattern '%.300s'", text_escape(word).text);
        return problem_remedy(problem, "write a partition's name, in which *, ? and [...] work as "
                                       "in a shell");
    }
    if (rules->count == RULES_MAX) {
        problem_set(problem, -EINVAL, "a client has %d patterns at most", RULES_MAX);
        return problem_remedy(problem, "let one pattern cover several partitions");
    }
    rules->list = memory_resize(rules->list, (rules->count + 1) * sizeof *rules->list);
    struct rule *rule = &rules->list[rules->count++];
    *rule = (struct rule){.pattern = memory_string(word)};
    return parse_rights(rights, &rule->rights, problem);
}

int rules_parse(struct slice text, struct rules *rules, struct problem *problem)
{
    *rules = (struct rules){0};
    if (text.size == 0 || text.size > RULES_BYTES_MAX || memchr(text.data, '\0', text.size)) {
        problem_set(problem, -EINVAL, "a client's rights must be 1 to %d bytes of text",
                    RULES_BYTES_MAX);
        return problem_remedy(problem, "let one pattern cover several partitions");
    }
    rules->text = memory_format("%.*s", (int)text.size, (const char *)text.data);
    char *words = memory_string(rules->text);
    int rc = 0;
    for (char *rest = words, *word; rc == 0 && (word = strsep(&rest, " "));)
        rc = add_rule(rules, word, problem);
    free(words);
    if (rc < 0)
        rules_free(rules);
    return rc;
}

void rules_free(struct rules *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        free(rules->list[i].pattern);
    free(rules->list);
    free(rules->text);
    *rules = (struct rules){0};
}

uint32_t rules_rights(const struct rules *rules, const char *partition)
{
    uint32_t rights = 0;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->list[i];
        if (rule->rights & ~rights && fnmatch(rule->pattern, partition, 0) == 0)
            rights |= rule->rights;
    }
    return rights;
}

uint32_t rules_all_rights(const struct rules *rules)
{
    uint32_t rights = 0;
    for (size_t i = 0; i < rules->count; i++)
        rights |= rules->list[i].rights;
    return rights;
}
