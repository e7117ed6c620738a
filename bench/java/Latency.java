import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import java.io.IOException;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.locks.LockSupport;

/** Workloads that wait for each message. */
final class Latency {
    private final long[] samplesNs = new long[1 << 22];
    private final long beganNs = System.nanoTime() + Bench.WARM_UP_NS;
    private int count;

    private boolean isRunning() {
        return System.nanoTime() - beganNs < Bench.TIMED_NS && count < samplesNs.length;
    }

    private void sampleSince(final long sentNs) {
        if (sentNs >= beganNs && count < samplesNs.length) {
            samplesNs[count++] = System.nanoTime() - sentNs;
        }
    }

    private Map<String, Double> figures() {
        final double seconds = (System.nanoTime() - beganNs) / 1e9;
        Arrays.sort(samplesNs, 0, count);
        return Map.of("msg/s", count / seconds,
            "median µs", samplesNs[count / 2] / 1e3,
            "p99 µs", samplesNs[(int)(count * 0.99)] / 1e3);
    }

    /** Each publisher offers its next message when rec-pos has covered its last. */
    static Map<String, Double> durable(final Aeron aeron) {
        try (AeronArchive archive = Bench.connectArchive(aeron)) {
            final Recording[] recordings = new Recording[Integer.getInteger("bench.publishers")];
            Arrays.setAll(recordings, i -> new Recording(aeron, archive, Bench.CHANNEL, Bench.STREAM + i));
            final long[] sentNs = new long[recordings.length];
            final Messages messages = new Messages();
            final Latency latency = new Latency();
            while (latency.isRunning()) {
                int work = 0;
                for (int i = 0; i < recordings.length; i++) {
                    if (recordings[i].hasCaughtUp()) {
                        latency.sampleSince(sentNs[i]);
                        final long nowNs = System.nanoTime();
                        sentNs[i] = messages.send(recordings[i].publication, 1) == 1 ? nowNs : 0;
                        work++;
                    }
                }
                if (work == 0) {
                    Thread.yield();
                }
            }
            return latency.figures();
        }
    }

    static Map<String, Double> roundTrip(final Aeron aeron) {
        final Leg out = new Leg(aeron, Bench.CHANNEL);
        final Leg back = new Leg(aeron, System.getProperty("bench.other.channel"));
        final Latency latency = new Latency();
        while (latency.isRunning()) {
            final long sentNs = System.nanoTime();
            out.carryOne();
            back.carryOne();
            latency.sampleSince(sentNs);
        }
        return latency.figures();
    }

    static Map<String, Double> wake(final Aeron aeron) {
        final Leg leg = new Leg(aeron, Bench.CHANNEL);
        for (int i = 0; i < 5000; i++) {
            leg.carryOne();
        }
        final Latency latency = new Latency();
        final Random random = new Random(1);
        while (latency.isRunning()) {
            // A fixed quiet would end at the same point between two of the server's polls each time.
            LockSupport.parkNanos(20_000_000L + random.nextInt(2_000_000));
            final long sentNs = System.nanoTime();
            leg.carryOne();
            latency.sampleSince(sentNs);
        }
        return latency.figures();
    }

    /** Holds one quiet, recorded stream until standard input ends. The server is what is measured. */
    static Map<String, Double> idle(final Aeron aeron) throws IOException {
        try (AeronArchive archive = Bench.connectArchive(aeron)) {
            final Subscription live = aeron.addSubscription(Bench.CHANNEL, Bench.STREAM);
            new Recording(aeron, archive, Bench.CHANNEL, Bench.STREAM);
            while (!live.isConnected()) {
                Thread.yield();
            }
            System.err.println("quiet");
            System.in.readAllBytes();
            return Map.of();
        }
    }

    private static final class Leg {
        private final Messages messages = new Messages();
        private final Subscription subscription;
        private final Publication publication;

        Leg(final Aeron aeron, final String channel) {
            subscription = aeron.addSubscription(channel, Bench.STREAM);
            publication = aeron.addExclusivePublication(channel, Bench.STREAM);
            carryOne();
        }

        void carryOne() {
            while (messages.send(publication, 1) == 0) {
                Thread.yield();
            }
            while (subscription.poll(messages, 1) == 0) {
                Thread.yield();
            }
        }
    }
}
