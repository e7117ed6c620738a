import io.aeron.Publication;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.util.Random;
import org.agrona.BufferUtil;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** One numbered sequence of messages: its sender, and a receiver that checks every one. */
final class Messages implements FragmentHandler {
    private static final int[] LENGTHS = lengths(System.getProperty("bench.length", "256"));

    private final UnsafeBuffer buffer = new UnsafeBuffer(BufferUtil.allocateDirectAligned(2048, 64));
    long sent;
    long sentBytes;
    long received;
    long receivedBytes;

    Messages() {
        final byte[] noise = new byte[buffer.capacity()];
        new Random(2).nextBytes(noise);
        buffer.putBytes(0, noise);
    }

    private static int[] lengths(final String length) {
        return length.equals("mixed")
            ? new Random(1).ints(4096, 32, 1301).toArray()
            : new int[] {Integer.parseInt(length)};
    }

    private static int lengthOf(final long number) {
        return LENGTHS[(int)number & (LENGTHS.length - 1)];
    }

    /** Offers up to {@code count} messages, and returns how many were taken. */
    int send(final Publication publication, final int count) {
        for (int i = 0; i < count; i++) {
            final int length = lengthOf(sent);
            buffer.putLong(0, sent);
            buffer.putLong(length - Long.BYTES, ~sent);
            if (publication.offer(buffer, 0, length) < 0) {
                return i;
            }
            sent++;
            sentBytes += length;
        }
        return count;
    }

    @Override
    public void onFragment(final DirectBuffer bytes, final int offset, final int length,
        final Header header) {
        if (length != lengthOf(received) || bytes.getLong(offset) != received
            || bytes.getLong(offset + length - Long.BYTES) != ~received) {
            // Aeron would only log an exception and go on.
            System.err.println("message " + received + " is missing or damaged");
            Runtime.getRuntime().halt(1);
        }
        received++;
        receivedBytes += length;
    }
}
