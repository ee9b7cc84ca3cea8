/* A query or an excerpt that decodes has that one encoding, and an excerpt renders in every form.
 */
#include <string.h>

#include "replication/client/streams/formatter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void render(const struct fetch_result *result, enum form form)
{
    struct formatter formatter = {.form = form};
    struct buffer output = {0};
    const uint8_t *bytes = result->bytes.data;
    for (size_t i = 0; i < fetch_result_count(result); i++) {
        const struct fetched_batch *fetched = fetch_result_at(result, i);
        formatter_add_batch(&formatter, fetched, bytes, 0, "name", "node 1");
        bytes += fetched->length;
        while (!formatter_idle(&formatter))
            formatter_emit(&formatter, &output, output.size + 7);
    }
    assert(form == FORM_PLAIN ? output.size == result->bytes.size
                              : output.size >= result->bytes.size);
    buffer_free(&output);
    formatter_free(&formatter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer again = {0};
    struct fetch_request fetch;
    struct fetch_result result;
    if (fetch_request_decode((struct slice){data, size}, &fetch) == 0) {
        fetch_request_encode(&fetch, &again);
    } else if (fetch_result_decode((struct slice){data, size}, &result) == 0) {
        fetch_result_encode(&result, &again);
        for (enum form form = FORM_PLAIN; form <= FORM_FRAMED; form++)
            render(&result, form);
        fetch_result_free(&result);
    }
    assert(!again.data || (again.size == size && memcmp(again.data, data, size) == 0));
    buffer_free(&again);
    return 0;
}
