package archive;

import io.aeron.Publication;
import java.util.ArrayList;
import java.util.List;
import org.agrona.concurrent.UnsafeBuffer;

/** Publishes numbered messages, about half of them fragmented, and remembers where each ends. */
final class Ticks {
    final List<Long> ends = new ArrayList<>();
    Publication publication;

    Ticks(Publication publication) {
        this.publication = publication;
    }

    /** The same rule as tick() in contents.py. */
    static byte[] message(int index) {
        final byte[] bytes = new byte[16 + index * 131 % 3000];
        new UnsafeBuffer(bytes).putLong(0, index);
        for (int k = 8; k < bytes.length; k++) {
            bytes[k] = (byte) ((index + k) % 251);
        }
        return bytes;
    }

    int count() {
        return ends.size();
    }

    /** The position from which a replay begins with this message. */
    long positionOf(int index) {
        return ends.get(index - 1);
    }

    boolean offer() {
        final long position = publication.offer(new UnsafeBuffer(message(count())));
        if (position > 0) {
            ends.add(position);
        }
        return position > 0;
    }

    long publish(int count) {
        for (int i = 0; i < count; i++) {
            Check.await("room in " + publication.channel(), this::offer);
        }
        return publication.position();
    }
}
