package archive;

import static io.aeron.archive.codecs.RecordingSignal.DELETE;

import archive.Client.Recording;
import io.aeron.archive.client.ArchiveException;
import java.io.IOException;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import java.util.List;

/** The steps of handing an archive directory from one server to another. */
final class Directory extends Scenarios {
    /** Prints each recording as the server lists and replays it, one JSON object a line. */
    public void print() throws NoSuchAlgorithmException {
        for (Descriptor d : Descriptor.collect(to -> archive.listRecordings(0, 1000, to))) {
            final List<byte[]> messages =
                    d.start() == d.stop() ? List.of() : client.replayAll(d.id()).messages;
            final MessageDigest digest = MessageDigest.getInstance("SHA-256");
            messages.forEach(digest::update);
            System.out.printf(
                    "{\"id\": %d, \"start\": %d, \"stop\": %d, \"session\": %d, \"stream\": %d,"
                            + " \"channel\": \"%s\", \"messages\": %d, \"sha256\": \"%s\"}%n",
                    d.id(), d.start(), d.stop(), d.sessionId(), d.streamId(), d.channel(),
                    messages.size(), HexFormat.of().formatHex(digest.digest()));
        }
    }

    /** Prints why the server, a standby, will not record. */
    public void printRefusal() {
        try {
            client.startRecording(Client.IPC);
        } catch (ArchiveException refusal) {
            Check.code(ArchiveException.GENERIC, refusal);
            System.out.println(refusal.getMessage());
        }
    }

    /** Makes recordings 0 to 5, of 400 ticks each. */
    public void fill() {
        for (int i = 0; i < 6; i++) {
            client.stopped(400);
        }
    }

    private Recording reopen(long id) {
        final Ticks ticks = new Ticks(null);
        ticks.ends.addAll(client.replayAll(id).ends);
        client.awaitNoReplays();
        return new Recording(id, -1, client.describe(id).streamId(), ticks);
    }

    private void truncate(Recording recording, int count) {
        archive.truncateRecording(recording.id(), recording.ticks().positionOf(count));
        client.awaitSignal(DELETE, recording.id());
        recording.ticks().ends.subList(count, recording.ticks().count()).clear();
    }

    /** Changes each recording that fill made in a different way, and adds one. */
    public void change() {
        client.finish(client.append(client.extend(reopen(0)), 200));

        truncate(reopen(1), 150);

        archive.purgeRecording(2);
        client.awaitSignal(DELETE, 2);

        archive.purgeSegments(3, 2 * Client.SEGMENT_LENGTH);
        client.awaitSignal(DELETE, 3);

        final Recording rewritten = reopen(4);
        truncate(rewritten, 100);
        client.finish(client.append(client.extend(rewritten), 30));

        archive.updateChannel(5,
                "aeron:ipc?alias="
                        + "renamed".repeat(20));

        client.stopped(250);
    }

    /** Keeps a recording active until standard input ends, so that its server can be killed. */
    public void recordAndHold() throws IOException {
        System.out.println("recorded " + client.active(300).ticks().count());
        System.in.readAllBytes();
    }

    /** Prints how far a replay of recording 0 gets, and the error that says why. */
    public void replayToDamage() {
        final int count = client.replayAll(0).messages.size();
        Check.await("an error", () -> {
            final String error = archive.pollForErrorResponse();
            if (error != null) {
                System.out.println(count + " messages, then: " + error);
            }
            return error != null;
        });
    }

    public void extendTheFirst() {
        client.finish(client.append(client.extend(reopen(0)), 100));
    }
}
