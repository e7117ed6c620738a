import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.archive.status.RecordingPos;
import org.agrona.concurrent.status.CountersReader;

/** An exclusive publication that the archive records. */
final class Recording {
    final Publication publication;
    final long id;
    private final CountersReader counters;
    private final int counterId;

    Recording(final Aeron aeron, final AeronArchive archive, final String channel, final int stream) {
        archive.startRecording(channel, stream, SourceLocation.LOCAL, true);
        publication = aeron.addExclusivePublication(channel, stream);
        counters = aeron.countersReader();
        int found;
        while ((found = RecordingPos.findCounterIdBySession(
            counters, publication.sessionId(), archive.archiveId())) < 0) {
            Thread.yield();
        }
        counterId = found;
        id = RecordingPos.getRecordingId(counters, counterId);
    }

    boolean hasCaughtUp() {
        return counters.getCounterValue(counterId) >= publication.position();
    }
}
