import io.aeron.Aeron;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Map;
import java.util.function.BooleanSupplier;

/** Workloads that move as much as they can. One thread both publishes and subscribes. */
final class Throughput {
    private static final int BATCH = 256;
    /** Recordings stay this small so that the kernel does not throttle their writes. */
    private static final long TIMED_BYTES = 1_200_000_000L;

    private final Messages messages = new Messages();
    private final Publication publication;
    private final Subscription subscription;
    private final BooleanSupplier isStored;

    private Throughput(final Publication publication, final Subscription subscription,
        final BooleanSupplier isStored) {
        this.publication = publication;
        this.subscription = subscription;
        this.isStored = isStored;
        while (!publication.isConnected() || subscription != null && !subscription.isConnected()) {
            Thread.yield();
        }
    }

    static Map<String, Double> stream(final Aeron aeron) {
        final String dir = System.getProperty("bench.subscriber.dir");
        try (Aeron other = dir.equals(aeron.context().aeronDirectoryName())
            ? null : Aeron.connect(new Aeron.Context().aeronDirectoryName(dir))) {
            final Subscription subscription =
                (other == null ? aeron : other).addSubscription(Bench.CHANNEL, Bench.STREAM);
            final Publication publication = Boolean.getBoolean("bench.concurrent")
                ? aeron.addPublication(Bench.CHANNEL, Bench.STREAM)
                : aeron.addExclusivePublication(Bench.CHANNEL, Bench.STREAM);
            final Throughput flow = new Throughput(publication, subscription, () -> true);
            flow.run(Bench.WARM_UP_NS, Long.MAX_VALUE);
            return flow.run(Bench.TIMED_NS, Long.MAX_VALUE);
        }
    }

    /** Over UDP there is a live subscriber too, and the archive records through a spy. */
    static Map<String, Double> record(final Aeron aeron) throws IOException {
        try (AeronArchive archive = Bench.connectArchive(aeron)) {
            final Subscription live = Bench.CHANNEL.startsWith("aeron:udp")
                ? aeron.addSubscription(Bench.CHANNEL, Bench.STREAM) : null;
            final Recording recording = new Recording(aeron, archive, Bench.CHANNEL, Bench.STREAM);
            final Throughput flow = new Throughput(recording.publication, live, recording::hasCaughtUp);
            flow.run(Bench.WARM_UP_NS, TIMED_BYTES / 3);
            warmFreeMemory();
            return flow.run(Bench.TIMED_NS, TIMED_BYTES);
        }
    }

    static Map<String, Double> replay(final Aeron aeron) {
        try (AeronArchive archive = Bench.connectArchive(aeron)) {
            final Recording recording =
                new Recording(aeron, archive, "aeron:ipc?term-length=16m", Bench.STREAM);
            new Throughput(recording.publication, null, recording::hasCaughtUp)
                .run(Long.MAX_VALUE, TIMED_BYTES);
            final long length = recording.publication.position();
            replayFor(Bench.WARM_UP_NS, archive, recording.id, length);
            return replayFor(Bench.TIMED_NS, archive, recording.id, length);
        }
    }

    private static Map<String, Double> replayFor(final long durationNs, final AeronArchive archive,
        final long recordingId, final long length) {
        final int stream = Bench.STREAM + 1;
        try (Subscription subscription = archive.context().aeron().addSubscription(Bench.CHANNEL, stream)) {
            final long replayId = archive.startReplay(recordingId, 0, length, Bench.CHANNEL, stream);
            Image image;
            while ((image = subscription.imageBySessionId((int)replayId)) == null) {
                Thread.yield();
            }
            final Messages messages = new Messages();
            final long beganNs = System.nanoTime();
            while (image.position() < length && System.nanoTime() - beganNs < durationNs) {
                if (image.poll(messages, BATCH) == 0) {
                    Thread.yield();
                }
            }
            final Map<String, Double> rates = rates(messages.received, messages.receivedBytes, beganNs);
            archive.stopReplay(replayId);
            return rates;
        }
    }

    /** The time ends only when all that was sent has been received and stored. */
    private Map<String, Double> run(final long durationNs, final long bytes) {
        final long sentBefore = messages.sent;
        final long bytesBefore = messages.sentBytes;
        final long beganNs = System.nanoTime();
        while (messages.sentBytes - bytesBefore < bytes && System.nanoTime() - beganNs < durationNs) {
            step(BATCH);
        }
        while (subscription != null && messages.received < messages.sent || !isStored.getAsBoolean()) {
            step(0);
        }
        return rates(messages.sent - sentBefore, messages.sentBytes - bytesBefore, beganNs);
    }

    private void step(final int toSend) {
        final int sent = messages.send(publication, toSend);
        if (sent + (subscription == null ? 0 : subscription.poll(messages, 2 * BATCH)) == 0) {
            Thread.yield();
        }
    }

    private static Map<String, Double> rates(final long count, final long bytes, final long beganNs) {
        final double seconds = (System.nanoTime() - beganNs) / 1e9;
        return Map.of("M msg/s", count / seconds / 1e6, "MB/s", bytes / seconds / 1e6);
    }

    /**
     * A virtual machine that gives free pages back to its host is slow to touch them again. A file
     * takes pages of the sizes that a recording will, which a program's own memory does not.
     */
    private static void warmFreeMemory() throws IOException {
        final ByteBuffer bytes = ByteBuffer.allocateDirect(1_000_000);
        try (FileChannel file = FileChannel.open(Path.of(System.getProperty("bench.scratch"), "warm"),
            StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE, StandardOpenOption.DELETE_ON_CLOSE)) {
            while (file.position() < 2 * TIMED_BYTES) {
                file.write(bytes.clear());
            }
        }
    }
}
