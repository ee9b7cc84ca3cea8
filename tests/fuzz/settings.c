/* Any text is refused with a cause and changes nothing, or gives values that read back. */
#include <string.h>

#include "replication/base/address.h"
#include "replication/base/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_patch(const struct settings_patch *patch)
{
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (!(patch->given & (1U << setting)))
            continue;
        assert(settings_valid(setting, patch->value[setting]));
        struct buffer line = {0};
        buffer_format(&line, "%s=", settings_name(setting));
        settings_format_value(&line, setting, patch->value[setting]);

        struct settings_patch again = {0};
        struct problem problem;
        int rc = settings_parse(buffer_slice(&line), &again, NULL, &problem);
        assert(rc == 0 && again.value[setting] == patch->value[setting]);
        buffer_free(&line);
    }
}

static void check_listen(const char *listen)
{
    struct address address;
    struct problem problem;
    int rc = address_parse(listen, &address, &problem);
    assert(rc == 0 && strcmp(address_format(&address).text, listen) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings_patch patch = {0};
    struct node_settings node = {0};
    struct problem problem;
    if (settings_parse((struct slice){data, size}, &patch, &node, &problem) < 0) {
        assert(problem.code == -EINVAL && problem.cause[0] && problem.remedy[0]);
        assert(!strpbrk(problem.cause, "\n\r\033"));
        assert(!patch.given && !node.listen[0] && !node.data_dir[0] && !node.timeout_ms);
        return 0;
    }
    check_patch(&patch);
    if (node.listen[0])
        check_listen(node.listen);
    return 0;
}
