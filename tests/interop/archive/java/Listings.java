package archive;

import static archive.Client.IPC;
import static io.aeron.archive.client.ArchiveException.ACTIVE_LISTING;
import static io.aeron.archive.client.ArchiveException.UNKNOWN_RECORDING;
import static io.aeron.archive.codecs.RecordingSignal.DELETE;
import static io.aeron.archive.codecs.SourceLocation.LOCAL;

import archive.Client.Recording;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.client.RecordingDescriptorPoller;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Listing and searching the catalog and the recording subscriptions. */
final class Listings extends Scenarios {
    private final int streamId = Client.newStreamId();

    private long record(String alias, int stream) {
        return client.finish(client.startRecording(IPC + "|alias=" + alias, stream)).id();
    }

    public void listingsGoUpByIdAndSkipPurgedEntries() {
        final long a = record("a", streamId);
        final long b = record("b", streamId);
        final long c = record("c", streamId);
        Check.equal(
                List.of(a, b, c), Descriptor.ids(to -> archive.listRecordings(a, 10, to)), "all");
        Check.equal(List.of(a, b), Descriptor.ids(to -> archive.listRecordings(a, 2, to)), "two");
        Check.equal(List.of(), Descriptor.ids(to -> archive.listRecordings(c + 1, 9, to)), "none");

        archive.purgeRecording(b);
        client.awaitSignal(DELETE, b);
        Check.equal(
                List.of(a, c), Descriptor.ids(to -> archive.listRecordings(a, 2, to)), "the rest");
        Check.equal(
                List.of(c), Descriptor.ids(to -> archive.listRecordings(b, 2, to)), "from the gap");
        Check.equal(
                List.of(), Descriptor.ids(to -> archive.listRecording(b, to)), "the purged one");
        Check.equal(
                List.of(), Descriptor.ids(to -> archive.listRecording(UNKNOWN_ID, to)), "unknown");
    }

    private List<Long> search(int count, String text) {
        return Descriptor.ids(to -> archive.listRecordingsForUri(0, count, text, streamId, to));
    }

    public void aSearchMatchesTheStreamAndTheOriginalChannel() {
        final long first = record("prices", streamId);
        final long orders = record("orders", streamId);
        record("prices", Client.newStreamId());
        final long last = record("prices", streamId);
        Check.equal(List.of(first, last), search(2, "alias=prices"), "the matches");
        Check.equal(List.of(first), search(1, "alias=prices"), "the first match");
        Check.equal(List.of(first, orders, last), search(9, "term-length=64k"), "the stream's");
        Check.equal(List.of(), search(9, "Prices"), "matches in another case");
    }

    public void theLastMatchingRecordingIsFound() {
        final String channel = IPC + "|session-id=77|alias=find";
        final Recording first = client.startRecording(channel, streamId);
        final String overlapping = "aeron:ipc?alias=find";
        final long last = client.awaitStart(archive.startRecording(overlapping, streamId, LOCAL))
                                  .recordingId();
        Check.equal(last, archive.findLastMatchingRecording(0, "find", streamId, 77), "the last");
        Check.equal(
                first.id(), archive.findLastMatchingRecording(0, "64k", streamId, 77), "by text");
        Check.equal(-1, archive.findLastMatchingRecording(last + 1, "find", streamId, 77), "later");
        Check.equal(
                -1, archive.findLastMatchingRecording(0, "find", streamId, 78), "another session");
        Check.refused(
                UNKNOWN_RECORDING, () -> archive.findLastMatchingRecording(-1, "", streamId, 77));
    }

    private Map<Long, String> subscriptions(int skip, int count, String text, boolean byStream) {
        final Map<Long, String> found = new HashMap<>();
        archive.listRecordingSubscriptions(skip, count, text, streamId, byStream,
                (session, correlationId, id, stream, channel) -> found.put(id, channel));
        return found;
    }

    public void subscriptionsAreListedWithTheChannelSubscribedTo() {
        final String udp = "aeron:udp?endpoint=" + newEndpoint() + "|alias=listed";
        final String ipc = "aeron:ipc?alias=listed";
        final long spy = archive.startRecording(udp + "|mtu=4k", streamId, LOCAL);
        final long other = archive.startRecording(ipc, Client.newStreamId(), LOCAL);

        Check.equal(Map.of(spy, "aeron-spy:" + udp, other, ipc),
                subscriptions(0, 9, "listed", false), "both");
        Check.equal(Map.of(spy, "aeron-spy:" + udp), subscriptions(0, 9, "", true), "the stream's");
        Check.equal(1, subscriptions(0, 1, "listed", false).size(), "the number within the count");
        Check.equal(Map.of(), subscriptions(1000, 9, "", false), "those past the end");
    }

    public void theChannelOfARecordingCanBeUpdated() {
        final long id = record("old", streamId);
        archive.updateChannel(id, "aeron:ipc?alias=a-much-longer-name-than-before|mtu=1408");
        final Descriptor updated = client.describe(id);
        Check.equal("aeron:ipc?alias=a-much-longer-name-than-before", updated.strippedChannel(),
                "stripped");
        Check.equal(List.of(id), search(9, "longer-name-than-before|mtu"), "the search result");
    }

    /** The descriptors overfill the response window, so the first listing is still under way. */
    public void aLongListingSurvivesBackPressureAndRefusesASecond() {
        final String channel = IPC + "|alias="
                + "x".repeat(1500);
        final long subscriptionId = archive.startRecording(channel, streamId, LOCAL);
        final List<Long> ids = new ArrayList<>();
        for (int i = 0; i < 30; i++) {
            client.aeron.addExclusivePublication(IPC, streamId);
            ids.add(client.awaitStart(subscriptionId).recordingId());
        }
        try (AeronArchive lister = AeronArchive.connect(client.context())) {
            final long session = lister.controlSessionId();
            Check.that(lister.archiveProxy().listRecordings(ids.get(0), 30, 1, session), "room");
            Check.that(lister.archiveProxy().listRecordings(0, 1, 2, session), "room");
            final RecordingDescriptorPoller poller = lister.recordingDescriptorPoller();
            Check.equal(ids, Descriptor.ids(to -> {
                poller.reset(1, 30, to);
                Check.await("the listing", () -> poller.poll() > 0 && poller.isDispatchComplete());
            }),
                    "the listing");
            Check.await("the refusal",
                    () -> !client.errors.isEmpty() || lister.pollForRecordingSignals() < 0);
            client.awaitError(ACTIVE_LISTING);
        }
    }
}
