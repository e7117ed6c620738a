package archive;

import static io.aeron.archive.codecs.RecordingSignal.STOP;
import static io.aeron.archive.codecs.SourceLocation.LOCAL;
import static io.aeron.archive.codecs.SourceLocation.REMOTE;

import archive.Client.Recording;
import archive.Client.Signal;
import io.aeron.Publication;
import io.aeron.archive.status.RecordingPos;

/** A collector publishes ticks on a UDP channel, and every one of them is kept. */
final class MainJob extends Scenarios {
    private final int streamId = Client.newStreamId();
    private final String endpoint = newEndpoint();
    private final String channel = "aeron:udp?term-length=64k|endpoint=" + endpoint;

    public void aSpyRecordsWhatALiveSubscriberGetsAndTheReplayMatches() {
        final long beforeMs = System.currentTimeMillis();
        final Publication publication = client.aeron.addExclusivePublication(channel, streamId);
        final Reader live = new Reader(client.aeron.addSubscription(channel, streamId));
        final long subscriptionId = archive.startRecording(channel, streamId, LOCAL);
        final long correlationId = archive.lastCorrelationId();

        final Signal start = client.awaitStart(subscriptionId);
        final long id = start.recordingId();
        Check.equal(correlationId, start.correlationId(), "the correlation id in START");
        Check.equal(0, start.position(), "the position in START");
        expectCounter(id, publication);
        Check.equal(-1, client.describe(id).stop(), "the stop position while active");

        final Ticks ticks = new Ticks(publication);
        while (ticks.count() < 1000) {
            live.readTo(ticks.publish(5));
        }
        live.expect(ticks);
        final long end = publication.position();
        client.awaitRecorded(id, end);
        archive.stopRecording(channel, streamId);
        Check.equal(new Signal(STOP, correlationId, id, subscriptionId, end),
                client.awaitSignal(STOP, id), "STOP");
        Check.await("rec-pos to be freed", () -> client.recordingCounter(id) < 0);

        final Descriptor listed = client.describe(id);
        Check.equal(new Descriptor(id, listed.startTime(), listed.stopTime(), 0, end,
                            publication.initialTermId(), Client.SEGMENT_LENGTH, 65536, 1408,
                            publication.sessionId(), streamId, "aeron:udp?endpoint=" + endpoint,
                            channel, "aeron:ipc"),
                listed, "the descriptor");
        Check.that(beforeMs - 1000 <= listed.startTime() && listed.startTime() <= listed.stopTime()
                        && listed.stopTime() <= System.currentTimeMillis() + 1000,
                "present times in " + listed);

        client.replayAll(id).expect(ticks);
        final String replayChannel = "aeron:udp?endpoint=" + newEndpoint();
        new Reader(archive.replay(id, 0, end, replayChannel, streamId)).readToEnd().expect(ticks);
    }

    private void expectCounter(long id, Publication publication) {
        final int counterId = RecordingPos.findCounterIdBySession(
                client.counters, publication.sessionId(), archive.archiveId());
        Check.equal(id, RecordingPos.getRecordingId(client.counters, counterId), "rec-pos's key");
        Check.equal("aeron:ipc", RecordingPos.getSourceIdentity(client.counters, counterId),
                "the source");
        Check.equal("rec-pos: " + id + " " + publication.sessionId() + " " + streamId
                        + " aeron:udp?endpoint=" + endpoint + " - archiveId=" + archive.archiveId(),
                client.counters.getCounterLabel(counterId), "rec-pos's label");
        Check.that(client.counters.getCounterRegistrationId(counterId) != 0, "a registration id");
    }

    public void aRemoteRecordingTakesTheStreamFromTheNetwork() {
        final long subscriptionId = archive.startRecording(channel, streamId, REMOTE);
        final Ticks ticks = new Ticks(client.aeron.addPublication(channel, streamId));
        final long id = client.awaitStart(subscriptionId).recordingId();
        client.finish(client.append(new Recording(id, subscriptionId, streamId, ticks), 300));

        Check.that(client.describe(id).source().startsWith("127.0.0.1:"), "the sender's address");
        client.replayAll(id).expect(ticks);
    }

    public void twoExclusivePublicationsOfOneStreamGiveTwoRecordings() {
        final long subscriptionId = archive.startRecording(channel, streamId, LOCAL);
        final Recording[] recordings = new Recording[2];
        for (int i = 0; i < 2; i++) {
            final Ticks ticks = new Ticks(
                    client.aeron.addExclusivePublication(channel + "|ssc=true", streamId));
            final long id = client.awaitStart(subscriptionId).recordingId();
            recordings[i] = new Recording(id, subscriptionId, streamId, ticks);
        }
        Check.equal(recordings[0].id() + 1, recordings[1].id(), "the second recording's id");
        for (int round = 0; round < 10; round++) {
            client.append(recordings[0], 10);
            client.append(recordings[1], 17);
        }
        for (Recording recording : recordings) {
            Check.equal(recording.ticks().publication.sessionId(),
                    client.describe(recording.id()).sessionId(), "the session id");
            client.replayAll(client.finish(recording).id()).expect(recording.ticks());
        }
    }

    public void aRecordingStartsAtTheJoinPosition() {
        final Ticks ticks = new Ticks(client.aeron.addExclusivePublication(channel, streamId));
        final Reader live = new Reader(client.aeron.addSubscription(channel, streamId));
        while (ticks.count() < 100) {
            live.readTo(ticks.publish(5));
        }
        final Signal start = client.awaitStart(archive.startRecording(channel, streamId, LOCAL));
        Check.equal(ticks.positionOf(100), start.position(), "the position in START");
        Check.equal(start.position(), archive.getRecordingPosition(start.recordingId()), "rec-pos");
        while (ticks.count() < 200) {
            live.readTo(ticks.publish(5));
        }
        client.awaitRecorded(start.recordingId(), ticks.publication.position());
        client.replay(start.recordingId(), -1, -2).readToEnd().expect(ticks, 100, 200);
    }
}
