package archive;

import static archive.Client.IPC;
import static io.aeron.archive.client.ArchiveException.ACTIVE_RECORDING;
import static io.aeron.archive.client.ArchiveException.ACTIVE_SUBSCRIPTION;
import static io.aeron.archive.client.ArchiveException.GENERIC;
import static io.aeron.archive.client.ArchiveException.INVALID_EXTENSION;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_RECORDING;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_SUBSCRIPTION;
import static io.aeron.archive.codecs.RecordingSignal.EXTEND;
import static io.aeron.archive.codecs.RecordingSignal.STOP;
import static io.aeron.archive.codecs.SourceLocation.LOCAL;
import static io.aeron.archive.codecs.SourceLocation.REMOTE;

import archive.Client.Recording;
import io.aeron.Publication;

/** Starting, stopping and extending. */
final class Recordings extends Scenarios {
    private final int streamId = Client.newStreamId();

    public void aSecondSubscriptionWithTheSameKeyIsRefused() {
        final String endpoint = "endpoint=" + newEndpoint();
        archive.startRecording("aeron:udp?" + endpoint + "|alias=a", streamId, LOCAL);
        Check.refused(ACTIVE_SUBSCRIPTION,
                () -> archive.startRecording("aeron:udp?alias=b|" + endpoint, streamId, REMOTE));
        archive.stopRecording("aeron:udp?mtu=4k|" + endpoint, streamId);
        archive.stopRecording(archive.startRecording("aeron:udp?" + endpoint, streamId, LOCAL));
    }

    public void aBadChannelIsRefused() {
        Check.refused(GENERIC, () -> archive.startRecording("nonsense", streamId, LOCAL));
        Check.refused(
                GENERIC, () -> archive.startRecording("aeron:udp?endpoint=x", streamId, REMOTE));
        Check.refused(GENERIC, () -> archive.stopRecording("nonsense", streamId));
    }

    public void stoppingWhatIsUnknownIsRefused() {
        Check.refused(UNKNOWN_SUBSCRIPTION, () -> archive.stopRecording(IPC, streamId));
        Check.refused(UNKNOWN_SUBSCRIPTION, () -> archive.stopRecording(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.tryStopRecordingByIdentity(UNKNOWN_ID));
        Check.that(!archive.tryStopRecording(IPC, streamId), "nothing to stop by channel");
        Check.that(!archive.tryStopRecording(UNKNOWN_ID), "nothing to stop by subscription");
    }

    public void aRecordingStopsBySubscriptionOrByIdentity() {
        final Recording first = client.active(20);
        archive.stopRecording(first.subscriptionId());
        Check.equal(first.position(), client.awaitSignal(STOP, first.id()).position(), "STOP");

        final Recording second = client.active(30);
        Check.that(archive.tryStopRecordingByIdentity(second.id()), "an active recording to stop");
        Check.equal(second.position(), client.awaitSignal(STOP, second.id()).position(), "STOP");
        Check.that(!archive.tryStopRecordingByIdentity(second.id()), "nothing more to stop");
    }

    public void aRecordedPublicationIsRecordedBySessionId() {
        final Publication other = client.aeron.addExclusivePublication(IPC, streamId);
        final Ticks ticks = new Ticks(archive.addRecordedExclusivePublication(IPC, streamId));
        final long end = ticks.publish(50);
        final long id =
                archive.findLastMatchingRecording(0, "", streamId, ticks.publication.sessionId());
        client.awaitRecorded(id, end);
        archive.stopRecording(ticks.publication);
        client.awaitSignal(STOP, id);

        client.replayAll(id).expect(ticks);
        Check.equal(-1, archive.findLastMatchingRecording(0, "", streamId, other.sessionId()),
                "the other session's recording");
    }

    public void autoStopRemovesTheSubscriptionAndStopsItsOtherRecordings() {
        final Recording first = client.active(5);
        client.aeron.addExclusivePublication(IPC, first.streamId());
        final long sibling = client.awaitStart(first.subscriptionId()).recordingId();
        client.finish(first);
        client.awaitSignal(STOP, sibling);
        Check.that(!archive.tryStopRecording(first.subscriptionId()), "no subscription left");
    }

    public void withoutAutoStopLaterImagesAreRecordedToo() {
        final long subscriptionId = archive.startRecording(IPC, streamId, LOCAL, false);
        for (int count = 10; count <= 20; count += 10) {
            final Ticks ticks = new Ticks(client.aeron.addExclusivePublication(IPC, streamId));
            final long id = client.awaitStart(subscriptionId).recordingId();
            client.finish(client.append(new Recording(id, subscriptionId, streamId, ticks), count));
            client.replayAll(id).expect(ticks);
        }
        archive.stopRecording(subscriptionId);
    }

    public void anExtensionContinuesTheRecordingUnderTheNewSession() {
        final Recording recording = client.stopped(100);
        final Descriptor before = client.describe(recording.id());
        client.extend(recording);
        final Descriptor during = client.describe(recording.id());
        Check.equal(-1, during.stop(), "the stop position");
        Check.equal(-1, during.stopTime(), "the stop time");
        Check.equal(before.startTime(), during.startTime(), "the start time");
        Check.equal(
                recording.ticks().publication.sessionId(), during.sessionId(), "the session id");

        client.finish(client.append(recording, 150));
        client.replayAll(recording.id()).expect(recording.ticks());
    }

    public void anExtensionNeedsAStoppedRecordingOfThatStream() {
        final Recording active = client.active(1);
        final long id = active.id();
        Check.refused(
                UNKNOWN_RECORDING, () -> archive.extendRecording(UNKNOWN_ID, IPC, streamId, LOCAL));
        Check.refused(
                ACTIVE_RECORDING, () -> archive.extendRecording(id, IPC, active.streamId(), LOCAL));
        client.finish(active);
        Check.refused(UNKNOWN_RECORDING, () -> archive.extendRecording(id, IPC, streamId, LOCAL));
    }

    public void anImageThatDoesNotContinueTheRecordingIsRefusedAfterTheOk() {
        final Recording recording = client.stopped(10);
        final long id = recording.id();
        final String gap = client.continuation(id, recording.position() + 32);
        final String fitting = client.continuation(id, recording.position());
        archive.extendRecording(id, IPC, recording.streamId(), LOCAL);
        final long correlationId = archive.lastCorrelationId();

        client.aeron.addExclusivePublication(gap, recording.streamId());
        Check.equal(correlationId, client.awaitError(INVALID_EXTENSION).correlationId(), "its id");
        Check.equal(recording.position(), archive.getStopPosition(id), "the stop position");

        client.aeron.addExclusivePublication(fitting, recording.streamId());
        client.awaitSignal(EXTEND, id);
        client.aeron.addExclusivePublication(fitting, recording.streamId());
        client.awaitError(ACTIVE_RECORDING);
    }

    public void positionsAreReportedForActiveAndStoppedRecordings() {
        final Recording recording = client.active(40);
        final long id = recording.id();
        Check.equal(0, archive.getStartPosition(id), "the start position");
        Check.equal(recording.position(), archive.getRecordingPosition(id), "the position");
        Check.equal(-1, archive.getStopPosition(id), "the stop position");
        Check.equal(recording.position(), archive.getMaxRecordedPosition(id), "the maximum");
        client.finish(recording);
        Check.equal(-1, archive.getRecordingPosition(id), "the position once stopped");
        Check.equal(recording.position(), archive.getStopPosition(id), "the stop position");
        Check.equal(recording.position(), archive.getMaxRecordedPosition(id), "the maximum");

        Check.refused(UNKNOWN_RECORDING, () -> archive.getStartPosition(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.getRecordingPosition(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.getStopPosition(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.getMaxRecordedPosition(UNKNOWN_ID));
    }
}
