#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <string.h>

#include "fs/virtual/control_request.h"

/* Takes ' for ", to keep the cases readable. */
static int parse(const char *text, struct control_request *request, struct problem *problem)
{
    char *json = memory_string(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    int rc = control_request_parse((struct slice){(const uint8_t *)json, strlen(json)}, request,
                                   problem);
    free(json);
    return rc;
}

#define CREATE "{'version': 1, 'command': 'create', 'mode': 4095, "
#define ELECT "{'version': 1, 'command': 'elect', 'unclean': true, "

static void a_creation_becomes_a_command(void **state)
{
    (void)state;
    struct control_request request;
    struct problem problem;
    assert_int_equal(parse(CREATE "'names': ['a', 'b'], 'replicas': [3, 1], 'settings': 'acks=1'}",
                           &request, &problem),
                     0);
    assert_int_equal(request.type, CONTROL_CREATE);
    assert_string_equal(control_request_name(&request, 1), "b");
    assert_int_equal(request.command.replica_count, 2);
    assert_int_equal(request.command.replicas[0], 3);
    assert_int_equal(request.command.attributes.mode, 0777);
    assert_int_equal(request.command.patch.given, 1 << SETTING_ACKS);
    control_request_free(&request);
}

static void bad_requests_are_refused(void **state)
{
    (void)state;
    const char *bad[] = {
        "{",
        "{'version': 1}",
        "{'version': 1, 'command': 'destroy', 'names': ['a']}",
        ELECT "'names': [], 'leader': 1}",
        ELECT "'names': 'a', 'leader': 1}",
        ELECT "'names': [1], 'leader': 1}",
        ELECT "'names': ['a/b'], 'leader': 1}",
        ELECT "'names': ['a'], 'leader': 2147483648}",
        ELECT "'names': ['a'], 'leader': 4294967297}",
        CREATE "'names': ['a'], 'replicas': [0], 'settings': ''}",
        CREATE "'names': ['a'], 'replicas': [1,2,3,4,5,6,7,8], 'settings': ''}",
        CREATE "'names': ['a'], 'replicas': [], 'settings': 'acks=most'}",
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct control_request request;
        struct problem problem;
        assert_int_equal(parse(bad[i], &request, &problem), -EINVAL);
    }
}

static void another_version_is_refused_by_name(void **state)
{
    (void)state;
    struct control_request request;
    struct problem problem;
    assert_int_equal(parse("{'version': 9}", &request, &problem), -EPROTONOSUPPORT);
    assert_non_null(strstr(problem.cause, "version 9"));
}

static void names_and_nodes_are_checked_against_the_cluster(void **state)
{
    (void)state;
    const struct {
        const char *text;
        int rc;
    } cases[] = {
        {CREATE "'names': ['a'], 'replicas': [2], 'settings': ''}", 0},
        {CREATE "'names': ['a'], 'replicas': [2, 3], 'settings': ''}", -EINVAL},
        {ELECT "'names': ['a'], 'leader': 0}", -ENOENT},
    };
    static const struct cluster cluster = {.node_count = 2};
    struct metadata *metadata = metadata_new(&cluster);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct control_request request;
        struct problem problem;
        assert_int_equal(parse(cases[i].text, &request, &problem), 0);
        assert_int_equal(control_request_check(&request, metadata, &problem), cases[i].rc);
        control_request_free(&request);
    }
    metadata_free(metadata);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_creation_becomes_a_command),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(another_version_is_refused_by_name),
        cmocka_unit_test(names_and_nodes_are_checked_against_the_cluster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
