package archive;

import static archive.Client.SEGMENT_LENGTH;
import static io.aeron.archive.client.ArchiveException.ACTIVE_RECORDING;
import static io.aeron.archive.client.ArchiveException.GENERIC;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_RECORDING;
import static io.aeron.archive.codecs.RecordingSignal.DELETE;

import archive.Client.Recording;
import archive.Client.Signal;
import java.io.File;
import java.util.Arrays;
import java.util.List;

/** Truncating, purging and moving segments. 400 ticks fill four segments and part of a fifth. */
final class Maintenance extends Scenarios {
    private static List<Long> segments(long id) {
        return Arrays.stream(new File(System.getProperty("server.archive.dir")).list())
                .filter(name -> name.startsWith(id + "-") && name.endsWith(".rec"))
                .map(name -> Long.parseLong(name.split("[-.]")[1]) / SEGMENT_LENGTH)
                .sorted()
                .toList();
    }

    /** A message never spans terms, so this one is the first of the segment. */
    private static int firstIn(Ticks ticks, long segment) {
        return (int) ticks.ends.stream().filter(end -> end <= segment * SEGMENT_LENGTH).count();
    }

    private void awaitDelete(long id) {
        final long correlationId = archive.lastCorrelationId();
        Check.equal(new Signal(DELETE, correlationId, id, -1, -1), client.awaitSignal(DELETE, id),
                "DELETE");
    }

    public void aTruncatedRecordingEndsThereAndCanBeExtended() {
        final Recording recording = client.stopped(400);
        final long id = recording.id();
        final Ticks ticks = recording.ticks();
        Check.equal(3, archive.truncateRecording(id, ticks.positionOf(150)), "the files to delete");
        awaitDelete(id);
        Check.equal(List.of(0L, 1L), segments(id), "the segments");
        Check.equal(ticks.positionOf(150), archive.getStopPosition(id), "the stop position");
        client.replayAll(id).expect(ticks, 0, 150);

        ticks.ends.subList(150, 400).clear();
        client.finish(client.append(client.extend(recording), 100));
        client.replayAll(id).expect(ticks);
    }

    public void truncationSignalsEvenWithNothingToDeleteAndMayEmptyTheRecording() {
        final Recording recording = client.stopped(100);
        final long id = recording.id();
        Check.equal(0, archive.truncateRecording(id, recording.position()), "the files to delete");
        awaitDelete(id);
        Check.equal(2, archive.truncateRecording(id, 0), "the files to delete");
        awaitDelete(id);
        Check.equal(List.of(), segments(id), "the segments");
        Check.equal(0, archive.getStopPosition(id), "the stop position");
    }

    public void aRecordingInUseIsNeitherTruncatedNorPurged() {
        final Recording recording = client.active(400);
        final long id = recording.id();
        Check.refused(ACTIVE_RECORDING, () -> archive.truncateRecording(id, 0));
        Check.refused(ACTIVE_RECORDING, () -> archive.purgeRecording(id));
        client.finish(recording);

        final Reader reader = client.replay(id, 0, -1);
        // Whether a replay prevents a truncation depends on the release of Aeron.
        Check.refused(ACTIVE_RECORDING, () -> archive.purgeRecording(id));
        Check.refused(GENERIC, () -> archive.purgeSegments(id, 2 * SEGMENT_LENGTH));
        reader.readToEnd().expect(recording.ticks());
    }

    public void badRequestsAreRefused() {
        final Recording recording = client.stopped(200);
        final long id = recording.id();
        Check.refusedPosition(() -> archive.truncateRecording(id, recording.position() + 32));
        Check.refusedPosition(() -> archive.truncateRecording(id, 7));
        Check.refused(GENERIC, () -> archive.detachSegments(id, SEGMENT_LENGTH + 32));
        Check.refused(GENERIC, () -> archive.detachSegments(id, 0));
        Check.refused(GENERIC, () -> archive.purgeSegments(id, 9 * SEGMENT_LENGTH));
        final long unrelated = client.stopped(1).id();
        Check.refused(GENERIC, () -> archive.migrateSegments(unrelated, id));

        Check.refused(UNKNOWN_RECORDING, () -> archive.truncateRecording(UNKNOWN_ID, 0));
        Check.refused(UNKNOWN_RECORDING, () -> archive.purgeRecording(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.detachSegments(UNKNOWN_ID, SEGMENT_LENGTH));
        Check.refused(UNKNOWN_RECORDING, () -> archive.deleteDetachedSegments(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.purgeSegments(UNKNOWN_ID, SEGMENT_LENGTH));
        Check.refused(UNKNOWN_RECORDING, () -> archive.attachSegments(UNKNOWN_ID));
        Check.refused(UNKNOWN_RECORDING, () -> archive.migrateSegments(UNKNOWN_ID, id));
        Check.refused(UNKNOWN_RECORDING, () -> archive.migrateSegments(id, UNKNOWN_ID));
        client.replayAll(id).expect(recording.ticks());
    }

    public void aPurgedRecordingIsGone() {
        final long id = client.stopped(400).id();
        Check.equal(5, archive.purgeRecording(id), "the files to delete");
        awaitDelete(id);
        Check.equal(List.of(), segments(id), "the segments");
        Check.refused(UNKNOWN_RECORDING, () -> archive.getStopPosition(id));
        Check.refused(UNKNOWN_RECORDING, () -> client.replayAll(id));
    }

    public void detachedSegmentsCanBeAttachedAgainOrDeleted() {
        final Recording recording = client.stopped(400);
        final long id = recording.id();
        archive.detachSegments(id, 2 * SEGMENT_LENGTH);
        Check.equal(2 * SEGMENT_LENGTH, archive.getStartPosition(id), "the start position");
        Check.refusedPosition(() -> client.replay(id, 0, -1));
        Check.equal(2, archive.attachSegments(id), "the number attached");
        client.replayAll(id).expect(recording.ticks());
        client.awaitNoReplays();

        archive.detachSegments(id, 3 * SEGMENT_LENGTH);
        Check.equal(3, archive.deleteDetachedSegments(id), "the files to delete");
        awaitDelete(id);
        Check.equal(List.of(3L, 4L), segments(id), "the segments");
        Check.equal(0, archive.attachSegments(id), "the number attached");
        client.replayAll(id).expect(recording.ticks(), firstIn(recording.ticks(), 3), 400);
    }

    public void segmentsArePurgedFromAnActiveRecording() {
        final Recording recording = client.active(300);
        final long id = recording.id();
        Check.equal(2, archive.purgeSegments(id, 2 * SEGMENT_LENGTH), "the files to delete");
        awaitDelete(id);
        client.finish(client.append(recording, 100));
        Check.equal(List.of(2L, 3L, 4L), segments(id), "the segments");
        client.replayAll(id).expect(recording.ticks(), firstIn(recording.ticks(), 2), 400);
    }

    /** Returns a recording of two segments exactly, and a second one that continues it. */
    private Recording[] adjoiningRecordings() {
        final Recording head = client.stopped(200);
        archive.truncateRecording(head.id(), 2 * SEGMENT_LENGTH);
        awaitDelete(head.id());
        final Recording tail = client.startRecording(
                client.continuation(head.id(), 2 * SEGMENT_LENGTH), head.streamId());
        tail.ticks().ends.addAll(head.ticks().ends.subList(0, firstIn(head.ticks(), 2)));
        return new Recording[] {head, client.append(tail, 100)};
    }

    public void segmentsMigrateToTheFrontOfAnActiveRecording() {
        final Recording[] parts = adjoiningRecordings();
        Check.equal(2, archive.migrateSegments(parts[0].id(), parts[1].id()), "the files renamed");
        awaitDelete(parts[0].id());
        Check.equal(0, archive.getStopPosition(parts[0].id()), "the source's stop position");
        client.finish(client.append(parts[1], 20));
        client.replayAll(parts[1].id()).expect(parts[1].ticks());
    }

    public void segmentsMigrateToTheEndOfARecording() {
        final Recording[] parts = adjoiningRecordings();
        client.finish(parts[1]);
        Check.equal(2, archive.migrateSegments(parts[1].id(), parts[0].id()), "the files renamed");
        awaitDelete(parts[1].id());
        Check.equal(List.of(), segments(parts[1].id()), "the source's segments");
        client.replayAll(parts[0].id()).expect(parts[1].ticks());
    }
}
