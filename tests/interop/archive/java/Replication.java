package archive;

import static io.aeron.archive.client.ArchiveException.ACTIVE_RECORDING;
import static io.aeron.archive.client.ArchiveException.GENERIC;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_RECORDING;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_REPLICATION;
import static io.aeron.archive.codecs.RecordingSignal.EXTEND;
import static io.aeron.archive.codecs.RecordingSignal.MERGE;
import static io.aeron.archive.codecs.RecordingSignal.REPLICATE;
import static io.aeron.archive.codecs.RecordingSignal.REPLICATE_END;
import static io.aeron.archive.codecs.RecordingSignal.STOP;
import static io.aeron.archive.codecs.RecordingSignal.SYNC;

import archive.Client.Recording;
import archive.Client.Signal;
import io.aeron.archive.client.ReplicationParams;
import io.aeron.archive.codecs.RecordingSignal;
import java.util.List;

/** The server is the destination. It pulls from a second one, named "source". */
final class Replication extends Scenarios {
    private final Client source = new Client("source");
    private long replicationId;

    private void replicate(long sourceId, ReplicationParams params) {
        replicationId = archive.replicate(sourceId, 10, source.controlChannel(), params);
    }

    private Signal await(RecordingSignal kind) {
        return client.awaitSignal(kind, signal -> signal.correlationId() == replicationId);
    }

    /** Waits for the end, and expects no signal beyond those that the scenario has taken. */
    private void awaitEnd(long stopPosition) {
        await(REPLICATE_END);
        Check.equal(stopPosition, await(STOP).position(), "the position in STOP");
        // Stock omits a SYNC that is due if it notices the recording's end first.
        client.signals.removeIf(
                signal -> signal.kind() == SYNC && Boolean.getBoolean("server.stock"));
        Check.equal(List.of(), client.signals, "the other signals");
    }

    private void awaitSync(long position) {
        if (!Boolean.getBoolean("server.stock")) {
            Check.equal(position, await(SYNC).position(), "the position in SYNC");
            Check.that(client.signals.stream().noneMatch(s -> s.kind() == REPLICATE_END),
                    "SYNC first");
        }
    }

    private long copy(Recording original, ReplicationParams params) {
        replicate(original.id(), params);
        final long id = await(REPLICATE).recordingId();
        await(EXTEND);
        awaitSync(original.position());
        awaitEnd(original.position());
        client.replayAll(id).expect(original.ticks());
        return id;
    }

    public void aStoppedRecordingIsCopiedWithItsDescriptor() {
        final Recording original = source.stopped(300);
        final Descriptor copy = client.describe(copy(original, new ReplicationParams()));
        final Descriptor d = source.describe(original.id());
        Check.equal(
                new Descriptor(copy.id(), d.startTime(), copy.stopTime(), d.start(), d.stop(),
                        d.initialTermId(), d.segmentLength(), d.termLength(), d.mtu(),
                        d.sessionId(), d.streamId(), d.strippedChannel(), d.channel(), d.source()),
                copy, "the copy");
    }

    public void aCopyStopsAtAPositionAndResumesFromThere() {
        final Recording original = source.stopped(300);
        final long middle = original.ticks().positionOf(130);
        replicate(original.id(),
                new ReplicationParams().stopPosition(middle).replicationSessionId(501));
        final long id = await(REPLICATE).recordingId();
        await(EXTEND);
        awaitEnd(middle);
        Check.equal(501, client.describe(id).sessionId(), "the session id");

        replicate(original.id(), new ReplicationParams().dstRecordingId(id).fileIoMaxLength(4096));
        Check.equal(middle, await(EXTEND).position(), "the position in EXTEND");
        awaitSync(original.position());
        awaitEnd(original.position());
        client.replayAll(id).expect(original.ticks());

        replicate(original.id(), new ReplicationParams().dstRecordingId(id));
        Check.equal(
                new Signal(SYNC, replicationId, id, -1, original.position()), await(SYNC), "SYNC");
        await(REPLICATE_END);
    }

    public void anActiveRecordingIsFollowedUntilItStops() {
        final Recording original = source.active(100);
        replicate(original.id(), new ReplicationParams());
        final long id = await(REPLICATE).recordingId();
        await(EXTEND);
        client.awaitRecorded(id, source.append(original, 100).position());
        Check.refused(
                ACTIVE_RECORDING, () -> replicate(0, new ReplicationParams().dstRecordingId(id)));
        source.finish(source.append(original, 100));
        awaitEnd(original.position());
        client.replayAll(id).expect(original.ticks());
    }

    public void aReplicationCanBeStopped() {
        final Recording original = source.active(100);
        replicate(original.id(), new ReplicationParams());
        final long id = await(REPLICATE).recordingId();
        await(EXTEND);
        client.awaitRecorded(id, original.position());
        archive.stopReplication(replicationId);
        awaitEnd(original.position());
        Check.refused(UNKNOWN_REPLICATION, () -> archive.stopReplication(replicationId));
        source.awaitNoReplays();
    }

    public void aCopyMergesWithTheLiveStream() {
        final String control = newEndpoint();
        final Recording original = source.append(
                source.startRecording(
                        "aeron:udp?term-length=64k|ssc=true|fc=min|control-mode=dynamic|control="
                        + control),
                300);
        replicate(original.id(),
                new ReplicationParams().liveDestination(
                        "aeron:udp?endpoint=" + newEndpoint() + "|control=" + control));
        final long id = await(REPLICATE).recordingId();
        await(EXTEND);
        final int counterId = client.recordingCounter(id);
        Check.await("MERGE", () -> {
            if (client.counters.getCounterValue(counterId) >= original.position()) {
                original.ticks().offer();
            }
            archive.pollForRecordingSignals();
            return !client.signals.isEmpty() || !client.errors.isEmpty();
        });
        await(MERGE);
        source.awaitNoReplays();

        client.awaitRecorded(id, source.append(original, 200).position());
        source.finish(original);
        awaitEnd(original.position());
        client.replayAll(id).expect(original.ticks());
    }

    public void aTaggedReplicationCopiesToo() {
        copy(source.stopped(100),
                new ReplicationParams().channelTagId(777_001).subscriptionTagId(777_002));
    }

    public void responseChannelsCarryACopy() {
        final String responses = "aeron:udp?control-mode=response|control=" + newEndpoint();
        copy(source.stopped(100),
                new ReplicationParams().replicationChannel(responses).srcResponseChannel(
                        responses));
    }

    public void failuresEndTheReplication() {
        Check.refused(UNKNOWN_RECORDING,
                () -> replicate(0, new ReplicationParams().dstRecordingId(UNKNOWN_ID)));

        replicate(UNKNOWN_ID, new ReplicationParams());
        Check.equal(replicationId, client.awaitError(UNKNOWN_RECORDING).correlationId(), "its id");
        Check.equal(-1, await(REPLICATE_END).recordingId(), "the recording in REPLICATE_END");

        replicate(source.stopped(10).id(),
                new ReplicationParams().liveDestination("aeron:udp?endpoint=" + newEndpoint()));
        client.awaitError(GENERIC);
        await(REPLICATE_END);
    }

    @Override
    void close() {
        source.close();
    }
}
