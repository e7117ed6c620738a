package archive;

import io.aeron.FragmentAssembler;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.agrona.DirectBuffer;

/** Collects the whole messages of one image, to compare them with what was published. */
final class Reader {
    final List<byte[]> messages = new ArrayList<>();
    final List<Long> ends = new ArrayList<>();
    final FragmentHandler handler = new FragmentAssembler(this::onMessage);
    Subscription subscription;
    Image image;

    Reader() {}

    Reader(Subscription subscription) {
        Check.await("an image of " + subscription.channel(), () -> subscription.imageCount() > 0);
        this.subscription = subscription;
        image = subscription.imageAtIndex(0);
    }

    private void onMessage(DirectBuffer buffer, int offset, int length, Header header) {
        final Image source = (Image) header.context();
        Check.equal(source.sessionId(), header.sessionId(), "a frame's session id");
        Check.equal(source.subscription().streamId(), header.streamId(), "a frame's stream id");
        final byte[] bytes = new byte[length];
        buffer.getBytes(offset, bytes);
        messages.add(bytes);
        ends.add(header.position());
    }

    void drain() {
        while (image.poll(handler, 256) > 0) {
            continue;
        }
    }

    Reader readTo(long position) {
        Check.await("position " + position + " in " + subscription.channel(), () -> {
            drain();
            Check.that(image.position() >= position || !image.isClosed(),
                    "position " + position + ", but the image closed at " + image.position());
            return image.position() >= position;
        });
        return this;
    }

    Reader readToEnd() {
        Check.await("the end of " + subscription.channel(), () -> {
            drain();
            return image.isEndOfStream() || image.isClosed();
        });
        subscription.close();
        return this;
    }

    /** Expects messages [first, end), each at the position that it was published at. */
    void expect(Ticks ticks, int first, int end) {
        Check.equal(end - first, messages.size(), "the number of messages");
        for (int i = first; i < end; i++) {
            Check.that(Arrays.equals(Ticks.message(i), messages.get(i - first)), "message " + i);
            Check.equal(ticks.ends.get(i), ends.get(i - first), "the end of message " + i);
        }
    }

    void expect(Ticks ticks) {
        expect(ticks, 0, ticks.count());
    }
}
