package archive;

import static io.aeron.archive.codecs.SourceLocation.LOCAL;

import archive.Client.Recording;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.RecordingEventsAdapter;
import io.aeron.archive.client.RecordingEventsListener;
import java.util.ArrayList;
import java.util.List;

/** Control sessions, counters and events. The server has id 42, and sends events over IPC. */
final class Sessions extends Scenarios {
    private final int streamId = Client.newStreamId();

    public void aRecordingOutlivesTheSessionThatStartedIt() {
        Check.await("one session", () -> client.archiveCounter(102) == 1);
        final long subscriptionId;
        try (AeronArchive other = AeronArchive.connect(client.context())) {
            Check.equal(2, client.archiveCounter(102), "the number of sessions");
            subscriptionId = other.startRecording(Client.IPC, streamId, LOCAL);
        }
        Check.await("the session to close", () -> client.archiveCounter(102) == 1);

        final Ticks ticks = new Ticks(client.aeron.addExclusivePublication(Client.IPC, streamId));
        final long end = ticks.publish(100);
        final long id =
                archive.findLastMatchingRecording(0, "", streamId, ticks.publication.sessionId());
        client.awaitRecorded(id, end);
        archive.stopRecording(subscriptionId);
        Check.await("the recording to stop", () -> archive.getStopPosition(id) == end);
        client.replayAll(id).expect(ticks);
    }

    public void aKeepAliveGetsNoReplyAndTheIdIsTheConfiguredOne() {
        Check.that(archive.archiveProxy().keepAlive(archive.controlSessionId(), 5), "room");
        Check.that(archive.archiveProxy().archiveId(6, archive.controlSessionId()), "room");
        final var poller = archive.controlResponsePoller();
        Check.await("a response", () -> poller.poll() > 0 && poller.isPollComplete());
        Check.equal(6, poller.correlationId(), "the first response's correlation id");
        Check.equal(42, poller.relevantId(), "the archive id");
        Check.equal(0x010C00, poller.version(), "the protocol version");
    }

    public void countersFollowRecordingsAndReplays() {
        Check.await("no recordings", () -> client.archiveCounter(111) == 0);
        final long written = client.archiveCounter(106);
        final long read = client.archiveCounter(109);
        final Recording recording = client.active(20);
        final Reader reader = client.replay(recording.id(), 0, -1).readTo(recording.position());
        Check.equal(1, client.archiveCounter(111), "the number of recordings");
        Check.equal(1, client.archiveCounter(112), "the number of replays");
        Check.await("the bytes written",
                () -> client.archiveCounter(106) == written + recording.position());
        Check.await(
                "the bytes read", () -> client.archiveCounter(109) >= read + recording.position());
        for (int timer : new int[] {103, 105, 107, 108, 110}) {
            Check.await("a time in counter type " + timer, () -> client.archiveCounter(timer) > 0);
        }
        Check.that(client.archiveCounter(113) >= 0, "a session id in counter type 113");
        client.finish(recording);
        reader.readToEnd();
        client.awaitNoReplays();
    }

    public void eventsTellOfStartProgressAndStop() {
        final List<String> events = new ArrayList<>();
        final var subscription = client.aeron.addSubscription(Client.IPC, 30);
        Check.await("the events", subscription::isConnected);
        final RecordingEventsAdapter adapter =
                new RecordingEventsAdapter(new RecordingEventsListener() {
                    public void onStart(long id, long start, int session, int stream,
                            String channel, String source) {
                        events.add(List.of("start", id, start, session, stream, channel, source)
                                           .toString());
                    }

                    public void onProgress(long id, long start, long position) {
                        events.add(List.of("progress", id, start, position).toString());
                    }

                    public void onStop(long id, long start, long stop) {
                        events.add(List.of("stop", id, start, stop).toString());
                    }
                }, subscription, 100);

        final Recording recording = client.active(20);
        awaitEvent(adapter, events, "start", recording.id(), 0,
                recording.ticks().publication.sessionId(), recording.streamId(), Client.IPC,
                "aeron:ipc");
        awaitEvent(adapter, events, "progress", recording.id(), 0, recording.position());
        client.finish(recording);
        awaitEvent(adapter, events, "stop", recording.id(), 0, recording.position());
    }

    private static void awaitEvent(
            RecordingEventsAdapter adapter, List<String> events, Object... fields) {
        final String event = List.of(fields).toString();
        Check.await(event, () -> {
            adapter.poll();
            return events.contains(event);
        });
    }
}
