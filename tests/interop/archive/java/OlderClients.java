package archive;

import static io.aeron.archive.codecs.RecordingSignal.REPLICATE;
import static io.aeron.archive.codecs.RecordingSignal.STOP;

import archive.Client.Recording;
import io.aeron.Publication;
import io.aeron.archive.client.ControlResponsePoller;
import io.aeron.archive.codecs.ConnectRequestEncoder;
import io.aeron.archive.codecs.ControlResponseCode;
import io.aeron.archive.codecs.MessageHeaderEncoder;
import io.aeron.archive.codecs.ReplicateRequestEncoder;
import io.aeron.archive.codecs.StopPositionRequestEncoder;
import io.aeron.archive.codecs.TaggedReplicateRequestEncoder;
import org.agrona.concurrent.UnsafeBuffer;

/** Requests that today's stock client no longer sends, made with stock's own encoders. */
final class OlderClients extends Scenarios {
    private static final int PROTOCOL_1_5 = 0x010500;

    private final UnsafeBuffer buffer = new UnsafeBuffer(new byte[1024]);
    private final MessageHeaderEncoder header = new MessageHeaderEncoder();

    private void send(Publication requests, int end) {
        Check.await("room for a request", () -> requests.offer(buffer, 0, end) > 0);
    }

    private ControlResponsePoller connect(Publication requests, int version) {
        final int streamId = Client.newStreamId();
        final String channel = "aeron:udp?endpoint=" + newEndpoint();
        final var responses =
                new ControlResponsePoller(client.aeron.addSubscription(channel, streamId));
        send(requests,
                new ConnectRequestEncoder()
                        .wrapAndApplyHeader(buffer, 0, header)
                        .correlationId(1)
                        .responseStreamId(streamId)
                        .version(version)
                        .responseChannel(channel)
                        .limit());
        awaitResponse(responses, 1);
        return responses;
    }

    private static void awaitResponse(ControlResponsePoller responses, long correlationId) {
        Check.await("a response",
                () -> responses.poll() > 0 && responses.correlationId() == correlationId);
    }

    public void aConnectRequestWithoutCredentialsOpensASession() {
        final Recording recording = client.stopped(10);
        final Publication requests =
                client.aeron.addExclusivePublication(client.controlChannel(), 10);
        final ControlResponsePoller responses = connect(requests, PROTOCOL_1_5);
        Check.equal(ControlResponseCode.OK, responses.code(), "the answer to the connect request");

        send(requests,
                new StopPositionRequestEncoder()
                        .wrapAndApplyHeader(buffer, 0, header)
                        .controlSessionId(responses.controlSessionId())
                        .correlationId(2)
                        .recordingId(recording.id())
                        .limit());
        awaitResponse(responses, 2);
        Check.equal(recording.position(), responses.relevantId(), "the stop position");
    }

    public void anotherMajorVersionIsRefused() {
        final Publication requests =
                client.aeron.addExclusivePublication(client.controlChannel(), 10);
        Check.equal(ControlResponseCode.ERROR, connect(requests, 0x020000).code(), "the answer");
    }

    private void expectCopyOf(Recording original) {
        final long id = client.awaitSignal(REPLICATE, signal -> true).recordingId();
        client.awaitSignal(STOP, id);
        client.replayAll(id).expect(original.ticks());
    }

    public void bothOlderReplicateRequestsCopyARecording() {
        final Recording original = client.stopped(100);
        final Publication requests = archive.archiveProxy().publication();
        send(requests,
                new ReplicateRequestEncoder()
                        .wrapAndApplyHeader(buffer, 0, header)
                        .controlSessionId(archive.controlSessionId())
                        .correlationId(1)
                        .srcRecordingId(original.id())
                        .dstRecordingId(-1)
                        .srcControlStreamId(10)
                        .srcControlChannel(client.controlChannel())
                        .liveDestination("")
                        .limit());
        expectCopyOf(original);

        send(requests,
                new TaggedReplicateRequestEncoder()
                        .wrapAndApplyHeader(buffer, 0, header)
                        .controlSessionId(archive.controlSessionId())
                        .correlationId(2)
                        .srcRecordingId(original.id())
                        .dstRecordingId(-1)
                        .channelTagId(777_001)
                        .subscriptionTagId(777_002)
                        .srcControlStreamId(10)
                        .srcControlChannel(client.controlChannel())
                        .liveDestination("")
                        .limit());
        expectCopyOf(original);
    }
}
