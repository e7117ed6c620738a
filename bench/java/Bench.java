import io.aeron.Aeron;
import io.aeron.archive.client.AeronArchive;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * The stock client that drives both servers. It runs one workload, named by its argument and shaped
 * by bench.* properties, and prints what it measured as one JSON object.
 */
public final class Bench {
    static final long WARM_UP_NS = 1_000_000_000L;
    static final long TIMED_NS = 2_000_000_000L;
    static final String CHANNEL = System.getProperty("bench.channel");
    static final int STREAM = 1001;

    private Bench() {
    }

    public static void main(final String[] arguments) throws Exception {
        try (Aeron aeron = Aeron.connect()) {
            final Map<String, Double> figures = switch (arguments[0]) {
                case "stream" -> Throughput.stream(aeron);
                case "record" -> Throughput.record(aeron);
                case "replay" -> Throughput.replay(aeron);
                case "durable" -> Latency.durable(aeron);
                case "round-trip" -> Latency.roundTrip(aeron);
                case "wake" -> Latency.wake(aeron);
                case "paced" -> Paced.run(aeron);
                case "idle" -> Latency.idle(aeron);
                default -> throw new IllegalArgumentException("no workload " + arguments[0]);
            };
            System.out.println(figures.entrySet().stream()
                .map(figure -> "\"" + figure.getKey() + "\": " + figure.getValue())
                .collect(Collectors.joining(", ", "{", "}")));
        }
    }

    static AeronArchive connectArchive(final Aeron aeron) {
        return AeronArchive.connect(new AeronArchive.Context()
            .aeron(aeron)
            .controlRequestChannel("aeron:ipc?term-length=64k")
            .controlResponseChannel("aeron:ipc?term-length=64k"));
    }
}
