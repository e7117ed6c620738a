package archive;

import io.aeron.archive.client.RecordingDescriptorConsumer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;

/** One entry of a listing. */
record Descriptor(long id, long startTime, long stopTime, long start, long stop, int initialTermId,
        int segmentLength, int termLength, int mtu, int sessionId, int streamId,
        String strippedChannel, String channel, String source) {
    static List<Descriptor> collect(Consumer<RecordingDescriptorConsumer> listing) {
        final List<Descriptor> found = new ArrayList<>();
        listing.accept((controlSessionId, correlationId, id, startTime, stopTime, start, stop,
                               initialTermId, segmentLength, termLength, mtu, sessionId, streamId,
                               strippedChannel, channel, source)
                               -> found.add(new Descriptor(id, startTime, stopTime, start, stop,
                                       initialTermId, segmentLength, termLength, mtu, sessionId,
                                       streamId, strippedChannel, channel, source)));
        return found;
    }

    static List<Long> ids(Consumer<RecordingDescriptorConsumer> listing) {
        return collect(listing).stream().map(Descriptor::id).toList();
    }
}
