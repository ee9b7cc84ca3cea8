/* The encoding of what nodes say to each other. */
#include "replication/wire/message.h"

#include "tests/sim/random.h"
#include "tests/unit/words.h"

#define HEAD(kind) .type = MESSAGE_##kind, .index = 1, .partition = 2, .epoch = 3
#define PAYLOAD .payload = {(const uint8_t *)"a\nb\n", 4}
#define BATCH(flags) .has_batch = true, .batch = {5, 2, 6, 7, 8, 9, 4, 10, flags, 11, 12, 13}
#define POLL_FIELDS .serial = 4, .subscription = 5, .index = 6, .complete = true
#define REQUEST .request = {4, true, true, 5, 6, 7, {8, 9}}

enum { APPEND_REMOVED = MESSAGE_TYPE_COUNT, APPEND_BARE, PROBE };

/* Each has a different value in every field that its type carries. Static, so padding is zero. */
static const struct message samples[] = {
    [MESSAGE_HEARTBEAT] =
        {.type = MESSAGE_HEARTBEAT,
         .index = 1,
         .heartbeat =
             {2, true, {3, {7, 8, 9}, 1}, {10, {11, 12, 13}, 2}, true, 14, 15, {4, true, 5, 6}}},
    [MESSAGE_RAFT] = {.type = MESSAGE_RAFT, .index = 1, PAYLOAD},
    [MESSAGE_PROPOSE] = {.type = MESSAGE_PROPOSE, .index = 1, PAYLOAD},
    [MESSAGE_FETCH] = {HEAD(FETCH), .session = {4, 5, -1, .position = {8, 7, 6}}},
    [MESSAGE_DIVERGED] = {HEAD(DIVERGED), .session = {4, .divergence = {5, 6}}},
    [MESSAGE_SESSION_END] = {HEAD(SESSION_END), .session = {.id = 4}},
    [MESSAGE_APPEND] = {HEAD(APPEND), .session = {4, .hw = 14, .flush_to = 15, BATCH(0)}, PAYLOAD},
    [MESSAGE_ACK] = {HEAD(ACK), .session = {4, .position = {7, 6, 5}, .received_bytes = 8}},
    [MESSAGE_PRODUCE] =
        {HEAD(PRODUCE),
         .produce = {4, 9, {5, 6}, 7, 8, true, true, .flush_now = true, 10, false, 11}, PAYLOAD},
    [MESSAGE_PRODUCED] = {HEAD(PRODUCED),
                          .produce = {4, 5, {6, 7}, .producer = 8, .error = ERROR_FULL, true}},
    [MESSAGE_STAT] = {HEAD(STAT), REQUEST},
    [MESSAGE_READ] = {HEAD(READ), REQUEST},
    [MESSAGE_SYNC] = {HEAD(SYNC), REQUEST},
    [MESSAGE_STATUS] = {HEAD(STATUS), REQUEST},
    [MESSAGE_LOG_INFO] = {HEAD(LOG_INFO), REQUEST},
    [MESSAGE_COPY_BLOCK] = {HEAD(COPY_BLOCK), REQUEST},
    [MESSAGE_VERIFY] = {HEAD(VERIFY), REQUEST},
    [MESSAGE_COPY_ENTRY] = {HEAD(COPY_ENTRY), REQUEST},
    [MESSAGE_CONSUMER_FETCH] = {HEAD(CONSUMER_FETCH), REQUEST, PAYLOAD},
    [MESSAGE_REPLY] = {HEAD(REPLY), .reply = {4, ERROR_LACKING, 6, 7, -8, true}, PAYLOAD},
    [MESSAGE_WATCH] = {HEAD(WATCH), REQUEST},
    [MESSAGE_WATCH_REPLY] = {HEAD(WATCH_REPLY), .reply = {.offset = 6}, PAYLOAD},
    [MESSAGE_PIECE] = {HEAD(PIECE), .piece = {TRAFFIC_READ, 9}, PAYLOAD},
    [MESSAGE_PROBE] = {HEAD(PROBE), PAYLOAD},
    [MESSAGE_MARK] = {HEAD(MARK), .mark = {4, 5, 6}},
    [MESSAGE_ECHO] = {HEAD(ECHO), .mark = {4, 5, 6}},
    [MESSAGE_POLL] = {HEAD(POLL), .poll = {POLL_FIELDS, .mount_id = 7}},
    [MESSAGE_POLLED] = {HEAD(POLLED), .poll = {POLL_FIELDS, .refusal = 7, .names_current = true,
                                               .controller = 8, .sync_ms = 9}},
    [MESSAGE_VIEW] = {HEAD(VIEW), .poll = {POLL_FIELDS}, PAYLOAD},
    [MESSAGE_DESCRIBE] = {HEAD(DESCRIBE), REQUEST},
    [MESSAGE_IMPORT] = {HEAD(IMPORT), REQUEST, PAYLOAD},
    [MESSAGE_LEASES] = {.type = MESSAGE_LEASES, .index = 1, PAYLOAD},
    [MESSAGE_FORWARD_CONTROL] = {.type = MESSAGE_FORWARD_CONTROL,
                                 .forward = {FORWARD_OPEN, 2, 3, 4, 5, 6, 7, 8},
                                 PAYLOAD},
    [MESSAGE_FORWARD_DATA] = {HEAD(FORWARD_DATA), .forward = {FORWARD_BYTES, 4, 5, .taken = 6},
                              PAYLOAD},
    [APPEND_REMOVED] = {HEAD(APPEND), .session = {4, BATCH(BATCH_REMOVED)}},
    [APPEND_BARE] = {HEAD(APPEND), .session = {4, .hw = 5}},
    [PROBE] = {HEAD(PRODUCE), .produce = {4, .await_commit = true}},
};

static struct buffer frame_of(const struct message *message)
{
    struct buffer frame = {0};
    message_encode(message, &frame);
    buffer_append(&frame, message->payload.data, message->payload.size);
    return frame;
}

static void every_field_of_every_type_arrives(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer frame = frame_of(&samples[i]);
        struct message message;
        assert_true(i >= MESSAGE_TYPE_COUNT || samples[i].type == i);
        assert_int_equal(message_decode(buffer_slice(&frame), &message), 0);
        assert_memory_equal(&message, &samples[i], offsetof(struct message, payload));
        assert_int_equal(message.payload.size, samples[i].payload.size);
        assert_ptr_equal(message.payload.data + message.payload.size, frame.data + frame.size);
        buffer_free(&frame);
    }
}

static void a_message_cut_short_is_refused(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer frame = frame_of(&samples[i]);
        struct message message;
        for (size_t size = 0; size < frame.size - samples[i].payload.size; size++)
            assert_int_equal(message_decode((struct slice){frame.data, size}, &message), -EPROTO);
        buffer_free(&frame);
    }
}

static int decode_with_payload(size_t sample, size_t size)
{
    struct buffer frame = {0};
    struct message message;
    message_encode(&samples[sample], &frame);
    memset(buffer_extend(&frame, size), 'x', size);
    int rc = message_decode(buffer_slice(&frame), &message);
    buffer_free(&frame);
    return rc;
}

static void a_payload_must_suit_its_message(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        if (i != MESSAGE_HEARTBEAT && i != MESSAGE_CONSUMER_FETCH && i != MESSAGE_REPLY &&
            i != MESSAGE_WATCH_REPLY && i != MESSAGE_PROBE && i != MESSAGE_FORWARD_CONTROL &&
            i != MESSAGE_FORWARD_DATA && i != MESSAGE_IMPORT)
            assert_int_equal(decode_with_payload(i, !samples[i].payload.size), -EPROTO);
    }
    assert_int_equal(decode_with_payload(MESSAGE_APPEND, 3), -EPROTO);
    assert_int_equal(decode_with_payload(MESSAGE_APPEND, 5), -EPROTO);
    assert_int_equal(decode_with_payload(MESSAGE_PRODUCE, BATCH_BYTES_MAX), 0);
    assert_int_equal(decode_with_payload(MESSAGE_PRODUCE, BATCH_BYTES_MAX + 1), -EPROTO);
    assert_int_equal(decode_with_payload(MESSAGE_REPLY, BATCH_BYTES_MAX + KIB), 0);
    assert_int_equal(decode_with_payload(MESSAGE_REPLY, BATCH_BYTES_MAX + KIB + 1), -EPROTO);
}

static void an_impossible_field_is_refused(void **state)
{
    (void)state;
    enum { BODY = 19, BATCH_AT = BODY + 25 };
    static const struct {
        size_t sample, position;
        uint8_t byte;
    } faults[] = {
        {MESSAGE_HEARTBEAT, 1, 8}, /* Too few fields. */
        {MESSAGE_HEARTBEAT, 2, 1}, /* More fields than the frame holds. */
        {MESSAGE_ACK, BODY + 8, 5}, /* It holds more than its LEO. */
        {MESSAGE_ACK, BODY + 15, 0x40}, /* An offset that sums could overflow. */
        {MESSAGE_ACK, BODY + 24, 7}, /* It has flushed more than it holds. */
        {APPEND_REMOVED, BATCH_AT + 8, 0}, /* No records. */
        {APPEND_REMOVED, BATCH_AT + 8, 5}, /* More records than bytes. */
        {APPEND_REMOVED, BATCH_AT + 15, 0x80}, /* A negative epoch. */
        {APPEND_REMOVED, BATCH_AT + 24, 0}, /* No file. */
        {APPEND_REMOVED, BATCH_AT + 43, 1}, /* Too long. */
        {APPEND_REMOVED, BATCH_AT + 48, BATCH_REMOVED | 4}, /* An unknown flag. */
        {APPEND_REMOVED, BATCH_AT + 49, 0}, /* No origin. */
        {APPEND_REMOVED, BATCH_AT + 53, 0}, /* No producer. */
        {APPEND_REMOVED, BATCH_AT + 67, 1}, /* A sequence that no entry holds. */
        {MESSAGE_PRODUCE, BODY + 24, 10}, /* A floor above its sequence. */
        {MESSAGE_READ, BODY + 29, 1}, /* Too large a read. */
        {MESSAGE_REPLY, BODY + 8, ERROR_CODE_COUNT},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct buffer frame = frame_of(&samples[faults[i].sample]);
        struct message message;
        frame.data[faults[i].position] = faults[i].byte;
        assert_int_equal(message_decode(buffer_slice(&frame), &message), -EPROTO);
        buffer_free(&frame);
    }
}

static void additions_of_a_later_release_are_skipped(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer frame = {0};
        struct message message;
        message_encode(&samples[i], &frame);
        buffer_append(&frame, "new", 3);
        frame.data[1] += 3;
        buffer_append(&frame, samples[i].payload.data, samples[i].payload.size);
        assert_int_equal(message_decode(buffer_slice(&frame), &message), 0);
        assert_memory_equal(&message, &samples[i], offsetof(struct message, payload));
        assert_int_equal(message.payload.size, samples[i].payload.size);

        frame.data[0] = MESSAGE_TYPE_COUNT;
        assert_int_equal(message_decode(buffer_slice(&frame), &message), -ENOMSG);
        buffer_free(&frame);
    }
}

static void whatever_decodes_encodes_to_the_same_fields(void **state)
{
    (void)state;
    struct random random = {1};
    uint32_t accepted = 0;
    for (int i = 0; i < 50000; i++) {
        struct buffer frame = frame_of(&samples[random_below(&random, COUNT_OF(samples))]);
        for (uint32_t left = random_between(&random, 1, 4); left > 0; left--) {
            size_t position = random_below(&random, frame.size);
            frame.data[position] = (uint8_t)random_next(&random);
        }

        struct message message;
        if (message_decode(buffer_slice(&frame), &message) == 0) {
            enum { FIELDS = 3 };
            struct buffer again = {0};
            message_encode(&message, &again);
            assert_in_range(again.size, FIELDS + 1, frame.size - message.payload.size);
            assert_memory_equal(again.data + FIELDS, frame.data + FIELDS, again.size - FIELDS);
            buffer_free(&again);
            accepted++;
        }
        buffer_free(&frame);
    }
    assert_in_range(accepted, 5000, 45000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_of_every_type_arrives),
        cmocka_unit_test(a_message_cut_short_is_refused),
        cmocka_unit_test(a_payload_must_suit_its_message),
        cmocka_unit_test(an_impossible_field_is_refused),
        cmocka_unit_test(additions_of_a_later_release_are_skipped),
        cmocka_unit_test(whatever_decodes_encodes_to_the_same_fields),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
