/* A query or an excerpt that decodes has that one encoding, and an excerpt renders in every form.
 */
#include <string.h>

#include "replication/client/streams/formatter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void render(const struct excerpt *excerpt, enum form form)
{
    struct rendering rendering = {.form = form};
    struct buffer output = {0};
    const uint8_t *bytes = excerpt->bytes.data;
    for (size_t i = 0; i < excerpt_count(excerpt); i++) {
        const struct passage *passage = excerpt_at(excerpt, i);
        rendering_add_passage(&rendering, passage, bytes, 0, "name");
        bytes += passage->length;
        while (!rendering_idle(&rendering))
            rendering_emit(&rendering, &output, output.size + 7);
    }
    assert(form == FORM_PLAIN ? output.size == excerpt->bytes.size
                              : output.size >= excerpt->bytes.size);
    buffer_free(&output);
    rendering_free(&rendering);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer again = {0};
    struct query query;
    struct excerpt excerpt;
    if (query_decode((struct slice){data, size}, &query) == 0) {
        query_encode(&query, &again);
    } else if (excerpt_decode((struct slice){data, size}, &excerpt) == 0) {
        excerpt_encode(&excerpt, &again);
        for (enum form form = FORM_PLAIN; form <= FORM_FRAMED; form++)
            render(&excerpt, form);
        excerpt_free(&excerpt);
    }
    assert(!again.data || (again.size == size && memcmp(again.data, data, size) == 0));
    buffer_free(&again);
    return 0;
}
