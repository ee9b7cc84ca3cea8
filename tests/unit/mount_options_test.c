#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "tools/lib/mount_options.h"

static void assert_text(const char *list, bool root, const char *wanted)
{
    struct mount_options options = {0};
    struct problem problem;
    assert_int_equal(mount_options_add(&options, list, &problem), 0);
    char *text = mount_options_text(&options, root);
    assert_string_equal(text, wanted);
    free(text);
    buffer_free(&options.passed);
}

static void root_lets_everyone_in_unless_told_otherwise(void **state)
{
    (void)state;
    assert_text("", true, ",allow_other");
    assert_text("allow_root", true, "");
    assert_text("", false, "");
    assert_text("allow_other", false, ",allow_other");
    assert_text("allow_root", false, ",allow_other");
}

static void what_fstab_adds_is_accepted_but_weakens_nothing(void **state)
{
    (void)state;
    assert_text("rw,dev,suid,_netdev,x-systemd.automount,wait=5min,noexec", false, ",rw,noexec");
}

static void other_words_are_refused_by_name(void **state)
{
    (void)state;
    const char *bad[] = {"fsname=x", "max_read=1", "context=a\\", "allow_other,allow_root",
                         "wait=soon"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct mount_options options = {0};
        struct problem problem;
        assert_int_equal(mount_options_add(&options, bad[i], &problem), -EINVAL);
        assert_non_null(memmem(problem.cause, strlen(problem.cause), bad[i], 6));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(root_lets_everyone_in_unless_told_otherwise),
        cmocka_unit_test(what_fstab_adds_is_accepted_but_weakens_nothing),
        cmocka_unit_test(other_words_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
