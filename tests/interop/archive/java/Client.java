package archive;

import io.aeron.Aeron;
import io.aeron.ChannelUriStringBuilder;
import io.aeron.Publication;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ArchiveException;
import io.aeron.archive.codecs.RecordingSignal;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.archive.status.RecordingPos;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import org.agrona.concurrent.SleepingMillisIdleStrategy;
import org.agrona.concurrent.status.CountersReader;

/** A stock client of one server's driver and archive, with all that the archive sent unasked. */
final class Client implements AutoCloseable {
    static final String IPC = "aeron:ipc?term-length=64k";
    static final int SEGMENT_LENGTH = 128 * 1024;

    record Signal(RecordingSignal kind, long correlationId, long recordingId, long subscriptionId,
            long position) {}

    record Recording(long id, long subscriptionId, int streamId, Ticks ticks) {
        long position() {
            return ticks.positionOf(ticks.count());
        }
    }

    private static int lastStreamId = 1000;

    final Aeron aeron;
    final AeronArchive archive;
    final CountersReader counters;
    final List<Signal> signals = new ArrayList<>();
    final Queue<Throwable> errors = new ConcurrentLinkedQueue<>();
    private final String name;

    /** The properties NAME.dir and NAME.control say where the server is. */
    Client(String name) {
        this.name = name;
        aeron = Aeron.connect(
                new Aeron.Context()
                        .aeronDirectoryName(System.getProperty(name + ".dir"))
                        .driverTimeoutMs(TimeUnit.NANOSECONDS.toMillis(Check.TIMEOUT_NS))
                        .idleSleepDurationNs(TimeUnit.MILLISECONDS.toNanos(1))
                        .idleStrategy(new SleepingMillisIdleStrategy())
                        .errorHandler(errors::add));
        counters = aeron.countersReader();
        archive = AeronArchive.connect(context().recordingSignalConsumer(
                (session, correlationId, recordingId, subscriptionId, position, kind)
                        -> signals.add(new Signal(
                                kind, correlationId, recordingId, subscriptionId, position))));
    }

    static int newStreamId() {
        return ++lastStreamId;
    }

    String controlChannel() {
        return System.getProperty(name + ".control");
    }

    AeronArchive.Context context() {
        final boolean local = Boolean.getBoolean("local.control");
        final AeronArchive.Context context =
                new AeronArchive.Context()
                        .aeron(aeron)
                        .controlRequestChannel(local ? IPC : controlChannel())
                        .controlResponseChannel(local ? IPC : "aeron:udp?endpoint=127.0.0.1:0")
                        .messageTimeoutNs(Check.TIMEOUT_NS)
                        .idleStrategy(new SleepingMillisIdleStrategy())
                        .errorHandler(errors::add);
        final String credentials = System.getProperty("credentials");
        return credentials == null ? context
                                   : context.credentialsSupplier(new Credentials(credentials, ""));
    }

    /** Takes the oldest signal of this kind that matches, waiting for it if need be. */
    Signal awaitSignal(RecordingSignal kind, Predicate<Signal> matches) {
        final Predicate<Signal> wanted = matches.and(signal -> signal.kind() == kind);
        Check.await(kind + " after " + signals, () -> {
            archive.pollForRecordingSignals();
            Check.that(errors.isEmpty(), kind + ", not " + errors);
            return signals.stream().anyMatch(wanted);
        });
        final Signal found = signals.stream().filter(wanted).findFirst().orElseThrow();
        signals.remove(found);
        return found;
    }

    Signal awaitSignal(RecordingSignal kind, long recordingId) {
        return awaitSignal(kind, signal -> signal.recordingId() == recordingId);
    }

    Signal awaitStart(long subscriptionId) {
        return awaitSignal(RecordingSignal.START, s -> s.subscriptionId() == subscriptionId);
    }

    ArchiveException awaitError(int errorCode) {
        Check.await(ArchiveException.errorCodeAsString(errorCode), () -> {
            if (errors.isEmpty()) {
                archive.pollForRecordingSignals();
            }
            return !errors.isEmpty();
        });
        final ArchiveException error = (ArchiveException) errors.remove();
        Check.code(errorCode, error);
        return error;
    }

    int recordingCounter(long recordingId) {
        return RecordingPos.findCounterIdByRecording(counters, recordingId, archive.archiveId());
    }

    void awaitRecorded(long recordingId, long position) {
        final int counterId = recordingCounter(recordingId);
        Check.that(counterId >= 0, "a rec-pos counter for recording " + recordingId);
        Check.await("rec-pos " + position, () -> counters.getCounterValue(counterId) >= position);
    }

    Recording startRecording(String channel) {
        return startRecording(channel, newStreamId());
    }

    Recording startRecording(String channel, int streamId) {
        final long subscriptionId =
                archive.startRecording(channel, streamId, SourceLocation.LOCAL, true);
        final Ticks ticks = new Ticks(aeron.addExclusivePublication(channel, streamId));
        return new Recording(
                awaitStart(subscriptionId).recordingId(), subscriptionId, streamId, ticks);
    }

    Recording append(Recording recording, int count) {
        awaitRecorded(recording.id(), recording.ticks().publish(count));
        return recording;
    }

    /** Closes the publication, which ends the recording. */
    Recording finish(Recording recording) {
        final Publication publication = recording.ticks().publication;
        final long position = publication.position();
        publication.close();
        final Signal stop = awaitSignal(RecordingSignal.STOP, recording.id());
        Check.equal(position, stop.position(), "the position in STOP");
        return recording;
    }

    Recording active(int count) {
        return append(startRecording(IPC), count);
    }

    Recording stopped(int count) {
        return finish(active(count));
    }

    /** A channel whose publication carries on from this position of the recording. */
    String continuation(long recordingId, long position) {
        final Descriptor descriptor = describe(recordingId);
        return new ChannelUriStringBuilder()
                .media("ipc")
                .mtu(descriptor.mtu())
                .initialPosition(position, descriptor.initialTermId(), descriptor.termLength())
                .build();
    }

    Recording extend(Recording recording) {
        final long stop = archive.getStopPosition(recording.id());
        archive.extendRecording(
                recording.id(), IPC, recording.streamId(), SourceLocation.LOCAL, true);
        recording.ticks().publication = aeron.addExclusivePublication(
                continuation(recording.id(), stop), recording.streamId());
        final Signal extend = awaitSignal(RecordingSignal.EXTEND, recording.id());
        Check.equal(stop, extend.position(), "the position in EXTEND");
        return recording;
    }

    Descriptor describe(long recordingId) {
        final List<Descriptor> found =
                Descriptor.collect(c -> archive.listRecording(recordingId, c));
        Check.equal(1, found.size(), "the number of descriptors of " + recordingId);
        return found.get(0);
    }

    Reader subscribe(long replaySessionId, int streamId) {
        return new Reader(
                aeron.addSubscription("aeron:ipc?session-id=" + (int) replaySessionId, streamId));
    }

    Reader replay(long recordingId, long position, long length) {
        return new Reader(
                archive.replay(recordingId, position, length, "aeron:ipc", newStreamId()));
    }

    Reader replayAll(long recordingId) {
        return replay(recordingId, AeronArchive.NULL_POSITION, AeronArchive.NULL_LENGTH)
                .readToEnd();
    }

    /** A replay has let go of its recording only a little after its subscriber saw the end. */
    void awaitNoReplays() {
        Check.await("the replays to end", () -> archiveCounter(112) == 0);
    }

    long archiveCounter(int typeId) {
        final List<Long> values = new ArrayList<>();
        counters.forEach((id, type, key, label) -> {
            if (type == typeId && key.getLong(0) == archive.archiveId()) {
                Check.that(label.contains(" - archiveId=" + archive.archiveId()),
                        "the id in " + label);
                values.add(counters.getCounterValue(id));
            }
        });
        Check.that(!values.isEmpty(), "a counter of type " + typeId);
        return values.get(0);
    }

    @Override
    public void close() {
        final List<Throwable> unexpected = List.copyOf(errors);
        archive.close();
        aeron.close();
        Check.equal(List.of(), unexpected, "the errors that nobody asked for");
    }
}
