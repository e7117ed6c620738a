import org.agrona.DirectBuffer;
import org.agrona.MutableDirectBuffer;

/** Messages that show any damage, laid out as pattern.h describes. */
final class Pattern {
    static final int WRITER = 0;
    static final int LENGTH = 4;
    static final int SEQUENCE = 8;
    static final int STAMPS = 16;
    static final int BODY = 32;

    private Pattern() {}

    static int length(final long sequence, final int min, final int max) {
        return min + (int)(sequence * 7919 % (max - min + 1));
    }

    static void write(final MutableDirectBuffer buffer, final int offset, final int length,
                      final int writer, final long sequence) {
        buffer.putInt(offset + WRITER, writer);
        buffer.putInt(offset + LENGTH, length);
        buffer.putLong(offset + SEQUENCE, sequence);
        buffer.setMemory(offset + STAMPS, BODY - STAMPS, (byte)0);
        for (int i = BODY; i < length; i++) {
            buffer.putByte(offset + i, byteAt(i, writer, sequence));
        }
    }

    static boolean isIntact(final DirectBuffer buffer, final int offset, final int length) {
        if (length < BODY || buffer.getInt(offset + LENGTH) != length) {
            return false;
        }
        final int writer = buffer.getInt(offset + WRITER);
        final long sequence = buffer.getLong(offset + SEQUENCE);
        for (int i = BODY; i < length; i++) {
            if (buffer.getByte(offset + i) != byteAt(i, writer, sequence)) {
                return false;
            }
        }
        return true;
    }

    private static byte byteAt(final int index, final int writer, final long sequence) {
        return (byte)(index + (index >> 8) + writer * 101 + sequence * 31);
    }
}
