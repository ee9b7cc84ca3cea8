import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.io.Reader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.Consumer;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The workloads of ../load.c, on Kafka's own client.
 *
 * <p>Each line of input is a list of load.c's arguments, or "new synced" or "new unsynced", which
 * replace the topic with one that the controller leads. The reply is a line: the figures, the leader,
 * or nothing on a failure.
 */
public final class Load {
    private static final int LINE_BYTES = 100;
    private static final int LINES_BEFORE_SIGNAL = 200;
    private static final int PATIENCE_SECONDS = 300;
    private static final String SIGSTOP = "19";

    private static final Map<String, String> WAITS = Map.of("linger.ms", "0");
    private static final Map<String, String> PIPELINES =
            Map.of("linger.ms", "5", "batch.size", "1048576", "max.request.size", "4194304");
    private static final Map<String, String> PERSISTS =
            Map.of("linger.ms", "0", "request.timeout.ms", "500",
                    "retry.backoff.ms", "10", "retry.backoff.max.ms", "50",
                    "socket.connection.setup.timeout.ms", "500",
                    "socket.connection.setup.timeout.max.ms", "1000");

    private static final Properties connection = new Properties();
    private static final ExecutorService threads = Executors.newCachedThreadPool();
    private static TopicPartition log;

    private final Map<String, String> options = new HashMap<>(Map.of("-t", "2", "-w", "1"));
    private final List<Double> latencies = Collections.synchronizedList(new ArrayList<>());
    private final StringJoiner figures = new StringJoiner(",", "{", "}");
    private final long[] sent = new long[16];

    public static void main(String[] arguments) throws Exception {
        try (Reader file = new FileReader(arguments[0])) {
            connection.load(file);
        }
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String request; (request = input.readLine()) != null; ) {
            try {
                boolean syncs = request.equals("new synced");
                System.out.println(request.startsWith("new") ? newLog(syncs) : new Load().run(request));
            } catch (Exception failure) {
                failure.printStackTrace();
                System.out.println();
            }
        }
        System.exit(0);
    }

    private static double now() {
        return System.nanoTime() / 1e9;
    }

    private static Properties settings(Map<String, String> more) {
        Properties settings = new Properties();
        settings.putAll(connection);
        settings.putAll(Map.of("send.buffer.bytes", "-1", "receive.buffer.bytes", "-1"));
        settings.putAll(more);
        return settings;
    }

    private static void await(String what, Callable<Boolean> condition) throws Exception {
        for (double start = now(); now() - start < PATIENCE_SECONDS; Thread.sleep(100)) {
            try {
                if (condition.call()) return;
            } catch (ExecutionException refusal) {
                System.err.println("waiting for " + what + ": " + refusal.getCause());
            }
        }
        throw new IllegalStateException("gave up waiting for " + what);
    }

    private static String newLog(boolean syncs) throws Exception {
        try (Admin admin = Admin.create(connection)) {
            await("three brokers", () -> admin.describeCluster().nodes().get().size() == 3);
            if (log != null) admin.deleteTopics(List.of(log.topic())).all().get();

            int leader = admin.describeMetadataQuorum().quorumInfo().get().leaderId();
            List<Integer> replicas = List.of(leader, leader % 3 + 1, (leader + 1) % 3 + 1);
            String name = "log" + System.nanoTime();
            Map<String, String> configs = syncs ? Map.of("flush.messages", "1") : Map.of();
            admin.createTopics(List.of(new NewTopic(name, Map.of(0, replicas)).configs(configs)))
                    .all().get();
            log = new TopicPartition(name, 0);
            await("three replicas in sync", () -> {
                var topic = admin.describeTopics(List.of(name)).allTopicNames().get().get(name);
                var partition = topic.partitions().get(0);
                return partition.isr().size() == 3 && partition.leader() != null
                        && partition.leader().id() == leader;
            });
            return Integer.toString(leader);
        }
    }

    private static ProducerRecord<byte[], byte[]> record(byte[] value) {
        return new ProducerRecord<>(log.topic(), 0, null, value);
    }

    /** An empty record gets the connections made before the clock starts. */
    private static KafkaProducer<byte[], byte[]> openProducer(Map<String, String> mode)
            throws Exception {
        Properties settings = settings(mode);
        settings.put("acks", "all");
        var bytes = new ByteArraySerializer();
        var producer = new KafkaProducer<>(settings, bytes, bytes);
        producer.send(record(new byte[0])).get();
        return producer;
    }

    private static KafkaConsumer<byte[], byte[]> openConsumer() {
        var bytes = new ByteArrayDeserializer();
        var consumer =
                new KafkaConsumer<>(settings(Map.of("max.partition.fetch.bytes", "8388608")), bytes, bytes);
        consumer.assign(List.of(log));
        consumer.seek(log, 0);
        return consumer;
    }

    /** Returns the seconds that it took. */
    private static double readAll(Consumer<byte[]> take) {
        try (var consumer = openConsumer()) {
            long end = consumer.endOffsets(List.of(log)).get(log);
            double start = now();
            while (consumer.position(log) < end) poll(consumer, take);
            return now() - start;
        }
    }

    private static void poll(KafkaConsumer<byte[], byte[]> consumer, Consumer<byte[]> take) {
        var records = consumer.poll(Duration.ofSeconds(PATIENCE_SECONDS));
        if (records.isEmpty()) throw new IllegalStateException("no record came");
        records.forEach(record -> take.accept(record.value()));
    }

    /** The line of ../lines.c. */
    private static byte[] makeLine(int writer, long sequence) {
        byte[] line = new byte[LINE_BYTES];
        long label = writer * 10_000_000_000L + sequence;
        for (int i = 11; i >= 0; i--, label /= 10) line[i] = (byte) ('0' + label % 10);
        for (int i = 12; i < 96; i += 12) System.arraycopy(line, 0, line, i, 12);
        Arrays.fill(line, 96, 99, (byte) '.');
        line[99] = '\n';
        return line;
    }

    private static final class Checker implements Consumer<byte[]> {
        final long[] found = new long[16];
        final byte[] line = new byte[LINE_BYTES];
        int filled;

        @Override
        public void accept(byte[] bytes) {
            for (int done = 0, size; done < bytes.length; done += size) {
                size = Math.min(bytes.length - done, LINE_BYTES - filled);
                System.arraycopy(bytes, done, line, filled, size);
                filled = (filled + size) % LINE_BYTES;
                int writer = (line[0] - '0') * 10 + line[1] - '0';
                if (filled == 0 && !Arrays.equals(line, makeLine(writer, found[writer]++)))
                    throw new IllegalStateException("a line is torn, doubled or out of order");
            }
        }
    }

    private String run(String request) throws Exception {
        String[] words = request.trim().split(" +");
        for (int i = 0; i + 1 < words.length; i += 2) options.put(words[i], words[i + 1]);
        switch (words[words.length - 1]) {
            case "line" -> line();
            case "stall" -> stall();
            case "bulk" -> bulk();
            case "visible" -> visible();
            default -> throw new IllegalArgumentException(request);
        }
        Checker checker = new Checker();
        readAll(checker);
        if (checker.filled != 0 || !Arrays.equals(checker.found, sent))
            throw new IllegalStateException("the log lacks lines that were acknowledged");
        return figures.toString();
    }

    private boolean goesOn(double start) {
        return now() - start < Double.parseDouble(options.get("-t"));
    }

    private void report(String name, double value) {
        figures.add("\"" + name + "\":" + value);
    }

    private void reportRate(double lines, double seconds) {
        report("seconds", seconds);
        report("lines_s", lines / seconds);
        report("mb_s", lines * LINE_BYTES / seconds / 1e6);
    }

    private void reportLatencies() {
        int count = latencies.size();
        Collections.sort(latencies);
        report("samples", count);
        report("p50_us", latencies.get(count / 2) * 1e6);
        report("p99_us", latencies.get(count * 99 / 100) * 1e6);
        report("max_ms", latencies.get(count - 1) * 1e3);
    }

    /** Returns the seconds that it took. */
    private double appendLine(KafkaProducer<byte[], byte[]> producer, int writer) throws Exception {
        double start = now();
        producer.send(record(makeLine(writer, sent[writer]++))).get();
        return now() - start;
    }

    private void line() throws Exception {
        List<KafkaProducer<byte[], byte[]>> producers = new ArrayList<>();
        List<Callable<Void>> lanes = new ArrayList<>();
        for (int i = 0; i < Integer.parseInt(options.get("-w")); i++) {
            int writer = i;
            producers.add(openProducer(WAITS));
            lanes.add(() -> {
                double start = now();
                do latencies.add(appendLine(producers.get(writer), writer));
                while (goesOn(start));
                return null;
            });
        }
        double start = now();
        for (Future<Void> lane : threads.invokeAll(lanes)) lane.get();
        reportRate(latencies.size(), now() - start);
        reportLatencies();
        producers.forEach(KafkaProducer::close);
    }

    private void signal(String number) throws Exception {
        if (new ProcessBuilder("kill", "-" + number, options.get("-p")).start().waitFor() != 0)
            throw new IllegalStateException("cannot signal process " + options.get("-p"));
    }

    private void stall() throws Exception {
        try (var producer = openProducer(PERSISTS)) {
            for (int i = 0; i < LINES_BEFORE_SIGNAL; i++) appendLine(producer, 0);
            signal(options.get("-s"));
            double start = now();
            do {
                latencies.add(appendLine(producer, 0));
                Thread.sleep(1);
            } while (goesOn(start));
        }
        reportLatencies();
        if (options.get("-s").equals(SIGSTOP)) signal("9");
    }

    private void bulk() throws Exception {
        int writeBytes = 128 * 1024;
        byte[] lines = new byte[Math.multiplyExact(Integer.parseInt(options.get("-n")), LINE_BYTES)];
        for (int at = 0; at < lines.length; at += LINE_BYTES)
            System.arraycopy(makeLine(0, sent[0]++), 0, lines, at, LINE_BYTES);
        List<byte[]> writes = new ArrayList<>();
        for (int at = 0; at < lines.length; at += writeBytes)
            writes.add(Arrays.copyOfRange(lines, at, Math.min(at + writeBytes, lines.length)));

        try (var producer = openProducer(PIPELINES)) {
            List<Future<?>> acknowledgements = new ArrayList<>();
            double start = now();
            for (byte[] write : writes) acknowledgements.add(producer.send(record(write)));
            producer.flush();
            for (Future<?> acknowledgement : acknowledgements) acknowledgement.get();
            reportRate(sent[0], now() - start);
        }
        report("read_mb_s", sent[0] * LINE_BYTES / readAll(bytes -> {}) / 1e6);
    }

    private void visible() throws Exception {
        try (var producer = openProducer(WAITS);
                var consumer = openConsumer()) {
            poll(consumer, empty -> {});
            double start = now();
            do {
                Thread.sleep(1);
                double written = now();
                Future<?> acknowledgement = producer.send(record(makeLine(0, sent[0]++)));
                poll(consumer, line -> latencies.add(now() - written));
                acknowledgement.get();
            } while (goesOn(start));
        }
        reportLatencies();
    }
}
