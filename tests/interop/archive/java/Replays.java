package archive;

import static io.aeron.archive.client.AeronArchive.REPLAY_ALL_AND_FOLLOW;
import static io.aeron.archive.client.AeronArchive.REPLAY_ALL_AND_STOP;
import static io.aeron.archive.client.ArchiveException.EMPTY_RECORDING;
import static io.aeron.archive.client.ArchiveException.GENERIC;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_RECORDING;

import archive.Client.Recording;
import io.aeron.Counter;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.ReplayMerge;
import io.aeron.archive.client.ReplayParams;

/** Replays of every kind. */
final class Replays extends Scenarios {
    private final int streamId = Client.newStreamId();

    private long start(long id, long position, long length) {
        return archive.startReplay(id, position, length, "aeron:ipc", streamId);
    }

    public void aRangeEndsWithTheFrameThatStartsInsideIt() {
        final Recording recording = client.stopped(300);
        final Ticks ticks = recording.ticks();
        final long from = ticks.positionOf(120);
        final Reader exact = client.replay(recording.id(), from, ticks.positionOf(250) - from);
        Check.equal(from, exact.image.joinPosition(), "the join position");
        exact.readToEnd().expect(ticks, 120, 250);
        client.replay(recording.id(), 0, ticks.positionOf(3) + 1).readToEnd().expect(ticks, 0, 4);
        client.replay(recording.id(), from, Long.MAX_VALUE).readToEnd().expect(ticks, 120, 300);
    }

    public void aFollowingReplayEndsWhenItsRecordingStops() {
        final Recording recording = client.active(100);
        final Reader whole = client.replay(recording.id(), 0, REPLAY_ALL_AND_FOLLOW);
        final Reader tail = client.replay(recording.id(), recording.position(), Long.MAX_VALUE);
        whole.readTo(client.append(recording, 100).position());
        client.finish(client.append(recording, 100));
        whole.readToEnd().expect(recording.ticks());
        tail.readToEnd().expect(recording.ticks(), 100, 300);
    }

    public void aReplayOfWhatIsThereDoesNotFollow() {
        final Recording recording = client.active(100);
        final Reader reader = client.replay(recording.id(), 0, REPLAY_ALL_AND_STOP);
        client.append(recording, 50);
        reader.readToEnd().expect(recording.ticks(), 0, 100);
    }

    public void aBoundedReplayFollowsItsCounterUntilThatIsFreed() {
        final Recording recording = client.stopped(200);
        final Ticks ticks = recording.ticks();
        final Counter bound = client.aeron.addCounter(10_001, "bound");
        bound.set(ticks.positionOf(50));
        final Reader reader =
                client.subscribe(archive.startBoundedReplay(recording.id(), 0, Long.MAX_VALUE,
                                         bound.id(), "aeron:ipc", streamId),
                        streamId);
        reader.readTo(bound.get()).expect(ticks, 0, 50);
        bound.set(ticks.positionOf(130));
        reader.readTo(bound.get());
        bound.close();
        reader.readToEnd().expect(ticks, 0, 130);
    }

    public void theReplayChannelMayNameItsSessionAndReadsMayBeSmall() {
        final Recording recording = client.stopped(100);
        final long replay = archive.startReplay(recording.id(), "aeron:ipc?session-id=-5", streamId,
                new ReplayParams().fileIoMaxLength(4096));
        Check.equal(-5, (int) replay, "the session id");
        Check.that(replay >> 32 > 0, "a serial number in " + replay);
        client.subscribe(replay, streamId).readToEnd().expect(recording.ticks());
    }

    public void replaysStopOneByOneByRecordingOrAllAtOnce() {
        final long first = client.active(10).id();
        final Recording second = client.active(10);
        final long replay = start(first, 0, -1);
        final Reader one = client.subscribe(replay, streamId);
        final Reader ofFirst = client.replay(first, 0, -1);
        final Reader ofSecond = client.replay(second.id(), 0, -1);

        archive.stopReplay(replay);
        one.readToEnd();
        Check.that(!ofFirst.image.isClosed(), "the other replay to go on");
        archive.stopAllReplays(first);
        ofFirst.readToEnd();
        ofSecond.readTo(client.append(second, 10).position());
        archive.stopAllReplays(-1);
        ofSecond.readToEnd();
        archive.stopReplay(UNKNOWN_ID);
    }

    public void positionsOutsideTheRecordingOrInsideAFrameAreRefused() {
        final Recording recording = client.active(50);
        final long id = recording.id();
        Check.refusedPosition(() -> start(id, recording.position() + 32, -1));
        client.finish(recording);
        Check.refusedPosition(() -> start(id, recording.position(), -1));
        Check.refusedPosition(() -> start(id, 7, -1));
        Check.refusedPosition(() -> start(id, recording.ticks().positionOf(5) + 64, -1));
        client.replayAll(id).expect(recording.ticks());
    }

    public void badRequestsAreRefused() {
        final long id = client.stopped(10).id();
        Check.refused(UNKNOWN_RECORDING, () -> start(UNKNOWN_ID, 0, -1));
        Check.refused(GENERIC, () -> start(id, 0, -3));
        Check.refused(
                GENERIC, () -> archive.startBoundedReplay(id, 0, -1, 1000, "aeron:ipc", streamId));
        Check.refused(
                GENERIC, () -> archive.startReplay(id, 0, -1, "aeron:udp?endpoint=x", streamId));
        Check.refused(GENERIC,
                ()
                        -> archive.startReplay(id, "aeron:ipc", streamId,
                                new ReplayParams().fileIoMaxLength(1024)));
    }

    public void anEmptyRecordingIsRefused() {
        final long id = client.startRecording(Client.IPC).id();
        Check.refused(EMPTY_RECORDING, () -> start(id, -1, REPLAY_ALL_AND_STOP));
        archive.stopAllReplays(id);
    }

    public void responseChannelsCarryTheSessionAndTheReplay() {
        final Recording recording = client.stopped(200);
        final String responses = "aeron:udp?control-mode=response|control=" + newEndpoint();
        try (AeronArchive remote =
                        AeronArchive.connect(client.context()
                                                     .controlRequestChannel(client.controlChannel())
                                                     .controlResponseChannel(responses))) {
            final Subscription replay =
                    remote.replay(recording.id(), responses, streamId, new ReplayParams());
            new Reader(replay).readToEnd().expect(recording.ticks());
            Check.equal(
                    recording.position(), remote.getStopPosition(recording.id()), "a later answer");
        }
    }

    public void replayMergeJoinsTheLiveStream() {
        final String control = newEndpoint();
        final Recording recording = client.append(
                client.startRecording(
                        "aeron:udp?term-length=64k|ssc=true|fc=min|control-mode=dynamic|control="
                        + control),
                300);
        final Ticks ticks = recording.ticks();
        final String session = "session-id=" + ticks.publication.sessionId();
        final Subscription subscription = client.aeron.addSubscription(
                "aeron:udp?control-mode=manual|" + session, recording.streamId());
        final Reader reader = new Reader();
        try (ReplayMerge merge = new ReplayMerge(subscription, archive, "aeron:udp?" + session,
                     "aeron:udp?endpoint=127.0.0.1:0",
                     "aeron:udp?endpoint=" + newEndpoint() + "|control=" + control, recording.id(),
                     0, System::currentTimeMillis, Check.TIMEOUT_NS / 1_000_000)) {
            Check.await("the merge", () -> {
                if (ticks.count() - reader.messages.size() < 3) {
                    ticks.offer();
                }
                merge.poll(reader.handler, 256);
                return merge.isMerged();
            });
            client.awaitNoReplays();
            final int end = ticks.count() + 200;
            Check.await("the live messages", () -> {
                if (ticks.count() < end) {
                    ticks.offer();
                }
                merge.image().poll(reader.handler, 256);
                return reader.messages.size() == end;
            });
        }
        reader.expect(ticks);
    }
}
