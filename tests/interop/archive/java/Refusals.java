package archive;

import static archive.Client.IPC;
import static io.aeron.archive.client.ArchiveException.AUTHENTICATION_REJECTED;
import static io.aeron.archive.client.ArchiveException.GENERIC;
import static io.aeron.archive.client.ArchiveException.MAX_RECORDINGS;
import static io.aeron.archive.client.ArchiveException.MAX_REPLAYS;
import static io.aeron.archive.client.ArchiveException.REPLICATION_CONNECTION_FAILURE;
import static io.aeron.archive.client.ArchiveException.STORAGE_SPACE;
import static io.aeron.archive.codecs.RecordingSignal.REPLICATE_END;
import static io.aeron.archive.codecs.SourceLocation.LOCAL;

import archive.Client.Recording;
import io.aeron.archive.client.AeronArchive;

/** Refusals that follow from a setting. Each scenario needs a server of its own. */
final class Refusals extends Scenarios {
    private final int streamId = Client.newStreamId();

    public void twoRecordingsAndTwoReplaysAtMost() {
        final Recording stopped = client.stopped(10);
        final Recording first = client.active(10);
        final long second = client.active(10).id();
        Check.refused(MAX_RECORDINGS, () -> archive.startRecording(IPC, streamId, LOCAL));
        Check.refused(MAX_RECORDINGS,
                () -> archive.extendRecording(stopped.id(), IPC, stopped.streamId(), LOCAL));

        final Reader reader = client.replay(first.id(), 0, -1);
        client.replay(second, 0, -1);
        Check.refused(MAX_REPLAYS, () -> client.replay(second, 0, -1));

        client.finish(first);
        reader.readToEnd();
        Check.await("a replay to end", () -> client.archiveCounter(112) == 1);
        final Recording third = client.stopped(10);
        client.replayAll(third.id()).expect(third.ticks());
    }

    public void aReplayWithoutASubscriberTimesOut() {
        archive.startReplay(client.stopped(10).id(), 0, -1, "aeron:ipc", streamId);
        final long correlationId = archive.lastCorrelationId();
        Check.equal(correlationId, client.awaitError(GENERIC).correlationId(), "the error's id");
        client.awaitNoReplays();
    }

    public void noRecordingBelowTheStorageThreshold() {
        Check.refused(STORAGE_SPACE, () -> archive.startRecording(IPC, streamId, LOCAL));
    }

    public void anUnreachableSourceFailsAReplication() {
        final long id = archive.replicate(0, -1, 10, "aeron:udp?endpoint=" + newEndpoint(), null);
        client.awaitError(REPLICATION_CONNECTION_FAILURE);
        client.awaitSignal(REPLICATE_END, signal -> signal.correlationId() == id);
    }

    private void connect(String greeting, String answer) {
        try (AeronArchive other = AeronArchive.connect(
                     client.context().credentialsSupplier(new Credentials(greeting, answer)))) {
            other.stopRecording(other.startRecording(IPC, streamId, LOCAL));
        }
    }

    public void theSampleAuthenticatorAcceptsChallengesAndRejects() {
        connect("admin:admin", "");
        connect("admin:adminC", "admin:CSadmin");
        Check.refused(AUTHENTICATION_REJECTED, () -> connect("admin:adminC", "admin:wrong"));
        Check.refused(AUTHENTICATION_REJECTED, () -> connect("admin:wrong", ""));
        Check.refused(AUTHENTICATION_REJECTED, () -> connect("", ""));
    }
}
