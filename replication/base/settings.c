#include "replication/base/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "replication/base/address.h"
#include "replication/base/settings_text.h"
#include "replication/base/text.h"

#define SECOND_MS UINT64_C(1000)
#define MINUTE_MS (60 * SECOND_MS)
#define HOUR_MS (60 * MINUTE_MS)
#define DAY_MS (24 * HOUR_MS)
#define GIB (UINT64_C(1) << 30)
#define TIB (UINT64_C(1) << 40)

/* Node settings follow the partition settings in one table. */
enum {
    KEY_LISTEN = SETTING_COUNT,
    KEY_DATA_DIR,
    KEY_NODE_TIMEOUT_MS,
    KEY_DISK_RESERVE_BYTES,
    KEY_DISK_WARN_PERCENT,
    KEY_BOOT_ID_FILE,
    KEY_SPOOL_BYTES,
    KEY_MOUNT_HOLD_MS,
    KEY_LOCK_GRACE_MS,
    KEY_SCRUB_MS,
    KEY_COUNT,

    KEY_BYTES_MAX = 63,
};

/* A list of these ends with a NULL name. The first word for a value is the one that is printed. */
struct word {
    const char *name;
    uint64_t value;
};

struct key {
    const char *name;
    uint64_t initial;
    const struct word *words;
    uint64_t min, max; /* Numbers are accepted if `max` is not 0. */
    const struct unit *units;
    uint64_t bare_min; /* A smaller number, but for 0, must have a unit. */
    const char *expected;
};

const struct unit settings_durations[] = {
    {"ms", 1},          {"s", SECOND_MS}, {"sec", SECOND_MS}, {"m", MINUTE_MS},
    {"min", MINUTE_MS}, {"h", HOUR_MS},   {"d", DAY_MS},      {0},
};

static const struct unit sizes[] = {
    {"B", 1},
    {"K", KIB},
    {"KiB", KIB},
    {"M", MIB},
    {"MiB", MIB},
    {"G", GIB},
    {"GiB", GIB},
    {"T", TIB},
    {"TiB", TIB},
    {"kB", 1000},
    {"MB", 1000000},
    {"GB", 1000000000},
    {"TB", 1000000000000},
    {0},
};

static const struct word framings[] = {{"line", FRAMING_LINE}, {"write", FRAMING_WRITE}, {0}};
static const struct word acks[] = {
    {"all", ACKS_ALL},  {"-1", ACKS_ALL},      {"close", ACKS_CLOSE},
    {"1", ACKS_LEADER}, {"local", ACKS_LOCAL}, {0},
};
static const struct word no_limit[] = {{"off", 0}, {"-1", 0}, {0}};
static const struct word booleans[] = {
    {"true", 1}, {"false", 0}, {"yes", 1}, {"no", 0}, {"on", 1},
    {"off", 0},  {"1", 1},     {"0", 0},   {0},
};

#define REPLICA_COUNT .min = 1, .max = REPLICAS_MAX, .expected = "a number from 1 to 7"
#define BOOLEAN .words = booleans, .expected = "true or false"
#define DURATION(least, most, range)                                                               \
    .min = (least), .max = (most), .units = settings_durations,                                    \
    .expected = "a time from " range ", in milliseconds or with a unit: ms, s, m, h or d"
#define SIZE_LIMIT                                                                                 \
    .words = no_limit, .min = 1, .max = 1024 * TIB, .units = sizes,                                \
    .expected = "off, or a size from 1 to 1024TiB, in bytes or with a unit such as MiB or GiB"
#define TIME_LIMIT .words = no_limit, DURATION(1, 36500 * DAY_MS, "1ms to 36500d, or off")

static const struct key keys[KEY_COUNT] = {
    [SETTING_REPLICATION_FACTOR] = {"replication.factor", 0, REPLICA_COUNT},
    [SETTING_MIN_ISR] = {"min.insync.replicas", 0, REPLICA_COUNT},
    [SETTING_LAG_TIME_MAX_MS] = {"replica.lag.time.max.ms", 10000,
                                 DURATION(100, DAY_MS, "100ms to 1d")},
    [SETTING_UNCLEAN_ELECTION] = {"unclean.leader.election.enable", false, BOOLEAN},
    [SETTING_ACKS] = {"acks", ACKS_ALL, .words = acks, .expected = "all, close, local or 1"},
    [SETTING_FRAMING] = {"framing", FRAMING_LINE, .words = framings, .expected = "line or write"},
    [SETTING_FLUSH_MS] = {"flush.ms", 0, DURATION(0, DAY_MS, "0 to 1d")},
    [SETTING_DELIVERY_TIMEOUT_MS] = {"delivery.timeout.ms", 30000,
                                     DURATION(100, 30 * DAY_MS, "100ms to 30d")},
    [SETTING_DELETE] = {"delete.enable", true, BOOLEAN},
    [SETTING_LEADER_RETURN_MS] = {"leader.return.ms", MINUTE_MS, DURATION(0, DAY_MS, "0 to 1d")},
    [SETTING_ROTATE_BYTES] = {"rotate.bytes", 0, SIZE_LIMIT},
    [SETTING_ROTATE_MS] = {"rotate.ms", 0, TIME_LIMIT},
    [SETTING_RETENTION_BYTES] = {"retention.bytes", 0, SIZE_LIMIT},
    [SETTING_RETENTION_MS] = {"retention.ms", 0, TIME_LIMIT, .bare_min = MINUTE_MS},
    [SETTING_RETENTION_LOCK] = {"retention.lock", false, BOOLEAN},
    [SETTING_QUOTA_BYTES] = {"quota.bytes", 0, SIZE_LIMIT},
    [SETTING_REPLACE_MS] = {"replica.replace.ms", HOUR_MS, TIME_LIMIT},

    [KEY_LISTEN] = {.name = "listen"},
    [KEY_DATA_DIR] = {.name = "data.dir"},
    [KEY_NODE_TIMEOUT_MS] = {"node.timeout.ms", 2000, DURATION(100, HOUR_MS, "100ms to 1h")},
    [KEY_DISK_RESERVE_BYTES] = {"disk.reserve.bytes", UINT64_C(64) * MIB, .max = 1024 * TIB,
                                .units = sizes,
                                .expected = "a size up to 1024TiB, in bytes or with a unit such "
                                            "as KiB, MiB or GiB"},
    [KEY_DISK_WARN_PERCENT] = {"disk.warn.percent", 90, .min = 1, .max = 100,
                               .expected = "a number from 1 to 100"},
    [KEY_SPOOL_BYTES] =
        {"spool.bytes", GIB, .min = UINT64_C(64) * KIB, .max = 1024 * TIB, .units = sizes,
         .expected =
             "a size from 64KiB to 1024TiB, in bytes or with a unit such as KiB, MiB or GiB"},
    [KEY_BOOT_ID_FILE] = {.name = "boot.id.file"},
    [KEY_MOUNT_HOLD_MS] = {"mount.hold.ms", 30000, DURATION(1000, DAY_MS, "1s to 1d")},
    [KEY_LOCK_GRACE_MS] = {"lock.grace.ms", 5000, DURATION(0, DAY_MS, "0 to 1d")},
    [KEY_SCRUB_MS] = {"scrub.ms", 7 * DAY_MS, DURATION(1000, 36500 * DAY_MS, "1s to 36500d")},
};

struct partition_settings settings_partition_defaults(void)
{
    struct partition_settings settings;
    for (size_t i = 0; i < SETTING_COUNT; i++)
        settings.value[i] = keys[i].initial;
    return settings;
}

void settings_node_defaults(struct node_settings *settings)
{
    *settings = (struct node_settings){
        .boot_id_file = "/proc/sys/kernel/random/boot_id",
        .timeout_ms = keys[KEY_NODE_TIMEOUT_MS].initial,
        .disk_reserve_bytes = keys[KEY_DISK_RESERVE_BYTES].initial,
        .disk_warn_percent = keys[KEY_DISK_WARN_PERCENT].initial,
        .spool_bytes = keys[KEY_SPOOL_BYTES].initial,
        .mount_hold_ms = keys[KEY_MOUNT_HOLD_MS].initial,
        .lock_grace_ms = keys[KEY_LOCK_GRACE_MS].initial,
        .scrub_ms = keys[KEY_SCRUB_MS].initial,
    };
}

static const char *word_for(const struct key *key, uint64_t value)
{
    for (const struct word *word = key->words; word && word->name; word++) {
        if (word->value == value)
            return word->name;
    }
    return NULL;
}

static bool in_range(const struct key *key, uint64_t value)
{
    return key->max != 0 && value >= key->min && value <= key->max;
}

static bool needs_unit(const struct key *key, uint64_t value)
{
    return value > 0 && value < key->bare_min;
}

bool settings_valid(enum setting setting, uint64_t value)
{
    return setting < SETTING_COUNT &&
           (word_for(&keys[setting], value) || in_range(&keys[setting], value));
}

void settings_apply(struct partition_settings *settings, const struct settings_patch *patch)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (patch->given & (1U << i))
            settings->value[i] = patch->value[i];
    }
    if (settings->value[SETTING_RETENTION_LOCK])
        settings->value[SETTING_DELETE] = settings->value[SETTING_UNCLEAN_ELECTION] = false;
}

void settings_upgrade_format_1(struct settings_patch *patch)
{
    if ((patch->given & 1U << SETTING_FLUSH_MS) && patch->value[SETTING_FLUSH_MS] == 1000)
        patch->value[SETTING_FLUSH_MS] = keys[SETTING_FLUSH_MS].initial;
}

static int review_retention(const struct partition_settings *settings, uint32_t given,
                            struct problem *problem)
{
    const uint32_t concerned = 1U << SETTING_ROTATE_BYTES | 1U << SETTING_ROTATE_MS |
                               1U << SETTING_RETENTION_BYTES | 1U << SETTING_RETENTION_MS;
    const uint64_t *value = settings->value;
    bool retains = value[SETTING_RETENTION_BYTES] || value[SETTING_RETENTION_MS];
    bool rotates = value[SETTING_ROTATE_BYTES] || value[SETTING_ROTATE_MS];
    if (!(given & concerned) || !retains)
        return 0;
    if (!rotates) {
        problem_set(problem, -EINVAL, "retention removes only rotated files, and rotation is off");
        return problem_remedy(problem, "set rotate.bytes or rotate.ms too");
    }
    if (!value[SETTING_RETENTION_BYTES] ||
        value[SETTING_RETENTION_BYTES] > value[SETTING_ROTATE_BYTES])
        return 0;
    problem_set(problem, -EINVAL,
                "retention.bytes is not above rotate.bytes, so a busy partition may hold twice "
                "as much or more");
    return problem_remedy(problem, "make retention.bytes several times rotate.bytes");
}

/* Retention removes a file only once retention.bytes remain without it, and rotation by size needs
 * a full file. */
static int review_quota(const struct partition_settings *settings, uint32_t given,
                        struct problem *problem)
{
    const uint32_t concerned =
        1U << SETTING_ROTATE_BYTES | 1U << SETTING_RETENTION_BYTES | 1U << SETTING_QUOTA_BYTES;
    const uint64_t *value = settings->value;
    if (!(given & concerned) || !value[SETTING_QUOTA_BYTES] ||
        value[SETTING_QUOTA_BYTES] >=
            value[SETTING_RETENTION_BYTES] + 2 * value[SETTING_ROTATE_BYTES])
        return 0;
    problem_set(problem, -EINVAL,
                "appends may reach quota.bytes before rotation and retention make room");
    return problem_remedy(problem,
                          "make quota.bytes at least retention.bytes plus twice rotate.bytes");
}

int settings_review(const struct partition_settings *settings, uint32_t given,
                    struct problem *problem)
{
    int rc = review_retention(settings, given, problem);
    return rc < 0 ? rc : review_quota(settings, given, problem);
}

const char *settings_name(enum setting setting)
{
    assert(setting < SETTING_COUNT);
    return keys[setting].name;
}

void settings_format_value(struct buffer *text, enum setting setting, uint64_t value)
{
    assert(setting < SETTING_COUNT);
    const char *word = word_for(&keys[setting], value);
    if (word)
        buffer_format(text, "%s", word);
    else
        buffer_format(text, "%" PRIu64 "%s", value, needs_unit(&keys[setting], value) ? "ms" : "");
}

void settings_format(struct buffer *text, const struct partition_settings *settings)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        buffer_format(text, "%s=", settings_name(setting));
        settings_format_value(text, setting, settings->value[setting]);
        buffer_format(text, "\n");
    }
}

/* The text is read into copies, so that a bad line changes nothing. */
struct parser {
    bool takes_partition, takes_node;
    struct settings_patch patch;
    struct node_settings node;
    uint32_t line_of[KEY_COUNT]; /* Where the text has set each key, or 0. */
    bool changed; /* Whether the latest assignment altered a value. */
};

static bool accepts(const struct parser *parser, size_t key)
{
    return key < SETTING_COUNT ? parser->takes_partition : parser->takes_node;
}

/* Levenshtein's distance. */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t size = strlen(name);
    size_t row[KEY_BYTES_MAX + 1];
    assert(size <= KEY_BYTES_MAX);
    for (size_t j = 0; j <= size; j++)
        row[j] = j;
    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= size; j++) {
            size_t replace = diagonal + (tolower((unsigned char)*typed) != name[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[size];
}

/* Distance is weighed against length, or a short name would be nearest to any fragment. */
static const char *nearest_key(const struct parser *parser, const char *typed)
{
    const char *nearest = "";
    size_t least = SIZE_MAX;
    for (size_t key = 0; key < KEY_COUNT; key++) {
        const char *name = keys[key].name;
        size_t percent = 100 * edit_distance(typed, name) / (strlen(typed) + strlen(name) + 1);
        size_t score = percent + (strcasestr(name, typed) ? 0 : 100);
        if (accepts(parser, key) && score < least) {
            nearest = name;
            least = score;
        }
    }
    return nearest;
}

/* Returns the key's index, or -EINVAL. */
static int find_key(const struct parser *parser, const char *name, struct problem *problem)
{
    for (size_t key = 0; key < KEY_COUNT; key++) {
        if (strcasecmp(name, keys[key].name) != 0)
            continue;
        if (accepts(parser, key))
            return (int)key;
        bool partition = key < SETTING_COUNT;
        problem_set(problem, -EINVAL, "%s is a %s setting", keys[key].name,
                    partition ? "partition" : "node");
        return problem_remedy(problem, "%s",
                              partition ? "write it to a partition's .state/config, or for new "
                                          "partitions to .cluster/config"
                                        : "put it in the node's isrfs.conf, or pass it to "
                                          "'isrfs mount --set'");
    }
    problem_set(problem, -EINVAL, "unknown setting '%.100s'", text_escape(name).text);
    return problem_remedy(problem, "the nearest valid key is %s", nearest_key(parser, name));
}

static bool read_value(const struct key *key, const char *text, uint64_t *value)
{
    for (const struct word *word = key->words; word && word->name; word++) {
        if (strcasecmp(text, word->name) == 0) {
            *value = word->value;
            return true;
        }
    }
    return settings_text_number(text, key->units, value) && in_range(key, *value);
}

/* Whoever writes retention.ms=365 means days more likely than milliseconds, and a wrong guess
 * erases the log. */
static int check_unambiguous(const struct key *key, const char *text, struct problem *problem)
{
    if (key->units == settings_durations && settings_text_ambiguous(text)) {
        problem_set(problem, -EINVAL, "the unit M is ambiguous in %s", key->name);
        return problem_remedy(problem, AMBIGUOUS_TIME_REMEDY);
    }
    uint64_t bare;
    if (!settings_text_number(text, NULL, &bare) || !needs_unit(key, bare))
        return 0;
    problem_set(problem, -EINVAL, "so small a %s is ambiguous without a unit", key->name);
    return problem_remedy(problem,
                          "write %" PRIu64 "d for days, %" PRIu64 "s for seconds, or %" PRIu64
                          "ms for milliseconds",
                          bare, bare, bare);
}

static int set_number(struct parser *parser, const struct key *key, const char *text,
                      uint64_t *field, struct problem *problem)
{
    int rc = check_unambiguous(key, text, problem);
    if (rc < 0)
        return rc;

    uint64_t value;
    if (!read_value(key, text, &value)) {
        problem_set(problem, -EINVAL, "invalid value for %s", key->name);
        return problem_remedy(problem, "give %s", key->expected);
    }
    parser->changed = *field != value;
    *field = value;
    return 0;
}

static int set_listen(struct parser *parser, const char *text, struct problem *problem)
{
    struct address address;
    int rc = address_parse(text, &address, problem);
    if (rc < 0)
        return rc;
    struct address_text canonical = address_format(&address);
    parser->changed = strcmp(parser->node.listen, canonical.text) != 0;
    memcpy(parser->node.listen, canonical.text, sizeof canonical.text);
    return 0;
}

/* A path is taken literally, so one that looks as if it should not be is refused. */
static const char *path_fault(const char *text)
{
    if (!text[0])
        return "is empty";
    if (strlen(text) >= PATH_MAX)
        return "is too long";
    if (text[0] == '~' || strchr(text, '$'))
        return "has a ~ or $, which only a shell expands";
    if (strncmp(text, "\xe2\x80", 2) == 0)
        return "starts with a typographic quote or mark";
    if (strcmp(text_escape(text).text, text) != 0 && strlen(text) < sizeof(struct escaped_text) - 4)
        return "has a backslash, a control character, or bytes that are not UTF-8";
    return NULL;
}

static int set_path(struct parser *parser, const struct key *key, const char *text,
                    char field[static PATH_MAX], struct problem *problem)
{
    const char *fault = path_fault(text);
    if (fault) {
        problem_set(problem, -EINVAL, "the path for %s %s", key->name, fault);
        return problem_remedy(problem, "give a plain path, or leave the setting out");
    }
    parser->changed = strcmp(field, text) != 0;
    snprintf(field, PATH_MAX, "%s", text);
    return 0;
}

static int set_value(struct parser *parser, int index, const char *text, struct problem *problem)
{
    const struct key *key = &keys[index];
    switch (index) {
    case KEY_LISTEN:
        return set_listen(parser, text, problem);
    case KEY_DATA_DIR:
        return set_path(parser, key, text, parser->node.data_dir, problem);
    case KEY_BOOT_ID_FILE:
        return set_path(parser, key, text, parser->node.boot_id_file, problem);
    case KEY_NODE_TIMEOUT_MS:
        return set_number(parser, key, text, &parser->node.timeout_ms, problem);
    case KEY_DISK_RESERVE_BYTES:
        return set_number(parser, key, text, &parser->node.disk_reserve_bytes, problem);
    case KEY_SPOOL_BYTES:
        return set_number(parser, key, text, &parser->node.spool_bytes, problem);
    case KEY_DISK_WARN_PERCENT:
        return set_number(parser, key, text, &parser->node.disk_warn_percent, problem);
    case KEY_LOCK_GRACE_MS:
        return set_number(parser, key, text, &parser->node.lock_grace_ms, problem);
    case KEY_SCRUB_MS:
        return set_number(parser, key, text, &parser->node.scrub_ms, problem);
    case KEY_MOUNT_HOLD_MS:
        return set_number(parser, key, text, &parser->node.mount_hold_ms, problem);
    default:
        parser->patch.given |= 1U << index;
        return set_number(parser, key, text, &parser->patch.value[index], problem);
    }
}

static int assign(void *context, const struct assignment *assignment, struct problem *problem)
{
    struct parser *parser = context;
    int key = find_key(parser, assignment->key, problem);
    if (key < 0)
        return key;
    int rc = set_value(parser, key, assignment->value, problem);
    if (rc < 0)
        return rc;
    if (parser->line_of[key] && parser->changed) {
        problem_set(problem, -EINVAL, "%s is given twice, with another value on line %u",
                    keys[key].name, parser->line_of[key]);
        return problem_remedy(problem, "keep one of them");
    }
    parser->line_of[key] = assignment->line;
    return 0;
}

static bool turns_on(const struct settings_patch *patch, enum setting setting)
{
    return patch->given & 1U << setting && patch->value[setting];
}

bool settings_allow_removal(const struct settings_patch *patch)
{
    return turns_on(patch, SETTING_DELETE) || turns_on(patch, SETTING_UNCLEAN_ELECTION) ||
           turns_on(patch, SETTING_RETENTION_BYTES);
}

int settings_parse(struct slice text, struct settings_patch *patch, struct node_settings *node,
                   struct problem *problem)
{
    struct parser parser = {.takes_partition = patch != NULL, .takes_node = node != NULL};
    if (patch)
        parser.patch = *patch;
    if (node)
        parser.node = *node;

    int rc = settings_text_read(text, assign, &parser, problem);
    if (rc == 0 && turns_on(&parser.patch, SETTING_RETENTION_LOCK) &&
        settings_allow_removal(&parser.patch)) {
        problem_set(problem, -EINVAL,
                    "retention.lock is given with a setting that removes records");
        return problem_remedy(problem, "turn off delete.enable, retention.bytes and "
                                       "unclean.leader.election.enable, or leave them out");
    }
    if (rc == 0 && patch)
        *patch = parser.patch;
    if (rc == 0 && node)
        *node = parser.node;
    return rc;
}
