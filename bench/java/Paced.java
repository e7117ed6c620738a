import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import java.io.IOException;
import java.io.PrintWriter;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * The main job at a fixed rate. Each message is timed from when it was due, not from when it was
 * sent, so that a stall counts against every message that it holds up.
 */
final class Paced {
    private static final int BATCH = 256;
    private static final long INTERVAL_NS = 1_000_000_000L / Long.getLong("bench.rate");
    private static final long TIMED_NS = Long.getLong("bench.seconds") * 1_000_000_000L;
    /** At the slowest rate, this is more than a lap of the log. */
    private static final long WARM_UP_NS = 2_000_000_000L;
    private static final int WARM_UP_RUNS = 20;
    private static final boolean SPINS = Boolean.getBoolean("bench.spins");
    private static final String[] PERCENTILES =
        {"50", "75", "90", "95", "98", "99", "99.5", "99.8", "99.9", "99.95", "99.99"};

    private final Messages messages = new Messages();
    private final long[] samplesNs = new long[(int)(TIMED_NS / INTERVAL_NS)];
    private final Publication publication;
    private final Subscription subscription;
    private long beganNs;

    private Paced(final Publication publication, final Subscription subscription) {
        this.publication = publication;
        this.subscription = subscription;
        while (!publication.isConnected() || !subscription.isConnected()) {
            Thread.yield();
        }
    }

    static Map<String, Double> run(final Aeron aeron) throws IOException {
        try (AeronArchive archive = Bench.connectArchive(aeron)) {
            final Subscription live = aeron.addSubscription(Bench.CHANNEL, Bench.STREAM);
            final Recording recording = Boolean.getBoolean("bench.recorded")
                ? new Recording(aeron, archive, Bench.CHANNEL, Bench.STREAM) : null;
            final Paced paced = new Paced(recording != null ? recording.publication
                : aeron.addExclusivePublication(Bench.CHANNEL, Bench.STREAM), live);
            // In many runs, so that the compiler has seen every way out of the loop.
            for (int i = 0; i < WARM_UP_RUNS; i++) {
                paced.send((int)(WARM_UP_NS / WARM_UP_RUNS / INTERVAL_NS));
            }
            paced.send(paced.samplesNs.length);
            while (recording != null && !recording.hasCaughtUp()) {
                Thread.yield();
            }
            paced.writeStalls(System.getProperty("bench.stalls"));
            return paced.figures();
        }
    }

    private void send(final int count) {
        final long first = messages.sent;
        beganNs = System.nanoTime();
        for (int timed = 0; timed < count;) {
            timed = step(first, count, timed);
        }
    }

    private int step(final long first, final int count, final int timedBefore) {
        final long elapsedNs = System.nanoTime() - beganNs;
        int timed = timedBefore;
        for (; timed < messages.received - first; timed++) {
            samplesNs[timed] = elapsedNs - timed * INTERVAL_NS;
        }
        final long due = first + Math.min(elapsedNs / INTERVAL_NS + 1, count);
        final int work = messages.send(publication, (int)Math.min(due - messages.sent, BATCH))
            + subscription.poll(messages, 2 * BATCH);
        if (work == 0 && SPINS) {
            Thread.onSpinWait();
        } else if (work == 0) {
            Thread.yield();
        }
        return timed;
    }

    /** For each stall, when it began on the monotonic clock and how long it was, to match a trace. */
    private void writeStalls(final String path) throws IOException {
        if (path == null) {
            return;
        }
        try (PrintWriter file = new PrintWriter(path)) {
            for (int i = 1; i < samplesNs.length; i++) {
                if (samplesNs[i] - samplesNs[i - 1] > 30_000) {
                    file.println(beganNs + i * INTERVAL_NS + " " + samplesNs[i]);
                }
            }
        }
    }

    private Map<String, Double> figures() {
        Arrays.sort(samplesNs);
        final Map<String, Double> figures = new LinkedHashMap<>();
        for (final String percentile : PERCENTILES) {
            final int rank = (int)(samplesNs.length * Double.parseDouble(percentile) / 100);
            figures.put(percentile.equals("50") ? "median µs" : "p" + percentile + " µs",
                samplesNs[rank] / 1e3);
        }
        return figures;
    }
}
