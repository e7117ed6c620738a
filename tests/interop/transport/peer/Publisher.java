import io.aeron.Aeron;
import io.aeron.DirectBufferVector;
import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.logbuffer.BufferClaim;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import org.agrona.concurrent.UnsafeBuffer;

/** A publication, and the threads that write to it. */
final class Publisher implements Peer.Handle {
    private final Publication publication;
    private final List<Thread> writers = new ArrayList<>();
    private final AtomicLong sent = new AtomicLong();
    private volatile long lastResult;
    private volatile boolean closing;

    Publisher(final Aeron aeron, final String[] arguments) {
        final int stream = Integer.parseInt(arguments[1]);
        publication = arguments[2].equals("exclusive")
                          ? aeron.addExclusivePublication(arguments[0], stream)
                          : aeron.addPublication(arguments[0], stream);
    }

    @Override
    public Map<String, Object> obey(final String verb, final String[] arguments) {
        switch (verb) {
        case "status":
            return status();
        case "send":
            writers.add(new Writer(arguments));
            writers.get(writers.size() - 1).start();
            break;
        case "claim":
            return Json.object("claimed",
                               publication.tryClaim(Pattern.BODY, new BufferClaim()) > 0);
        case "revoke-on-close":
            ((ExclusivePublication)publication).revokeOnClose();
            break;
        case "add-destination":
            publication.addDestination(arguments[0]);
            break;
        case "add-destination-for-id":
            return Json.object("id", publication.asyncAddDestination(arguments[0]));
        case "remove-destination":
            publication.removeDestination(arguments[0]);
            break;
        case "remove-destination-by-id":
            publication.removeDestination(Long.parseLong(arguments[0]));
            break;
        default:
            throw new IllegalArgumentException(verb);
        }
        return Json.object();
    }

    @Override
    public void close() {
        closing = true;
        for (final Thread writer : writers) {
            while (writer.isAlive()) {
                Thread.yield();
            }
        }
        publication.close();
    }

    private Map<String, Object> status() {
        final List<String> addresses = publication.localSocketAddresses();
        return Json.object("registration_id", publication.registrationId(),
                           "stream_registration_id", publication.originalRegistrationId(),
                           "session_id", publication.sessionId(), "initial_term_id",
                           publication.initialTermId(), "term_length",
                           publication.termBufferLength(), "sent", sent.get(), "position",
                           publication.position(), "connected", publication.isConnected(),
                           "refusal", refusal(lastResult), "address",
                           addresses.isEmpty() ? null : addresses.get(0));
    }

    private static String refusal(final long result) {
        if (result == Publication.NOT_CONNECTED) {
            return "not connected";
        }
        if (result == Publication.BACK_PRESSURED) {
            return "back pressure";
        }
        return result <= Publication.CLOSED ? "ended" : null;
    }

    private final class Writer extends Thread {
        private final BufferClaim claim = new BufferClaim();
        private final int id;
        private final long first;
        private final long count;
        private final int minLength;
        private final int maxLength;
        private final UnsafeBuffer message;

        Writer(final String[] arguments) {
            id = Integer.parseInt(arguments[0]);
            first = Long.parseLong(arguments[1]);
            count = Long.parseLong(arguments[2]);
            minLength = Integer.parseInt(arguments[3]);
            maxLength = Integer.parseInt(arguments[4]);
            message = new UnsafeBuffer(new byte[maxLength]);
        }

        @Override
        public void run() {
            for (long sequence = first; sequence < first + count && !closing; sequence++) {
                final int length = Pattern.length(sequence, minLength, maxLength);
                Pattern.write(message, 0, length, id, sequence);
                if (appendPatiently(length, sequence)) {
                    sent.incrementAndGet();
                }
            }
        }

        private boolean appendPatiently(final int length, final long sequence) {
            while (!closing) {
                final long result = append(length, sequence);
                lastResult = result;
                if (result > 0) {
                    return true;
                }
                LockSupport.parkNanos(result == Publication.ADMIN_ACTION ? 0 : 500_000);
            }
            return false;
        }

        /** Takes turns among the three ways to append. */
        private long append(final int length, final long sequence) {
            if (sequence % 3 == 0) {
                final DirectBufferVector[] parts = {
                    new DirectBufferVector(message, 0, Pattern.STAMPS),
                    new DirectBufferVector(message, Pattern.STAMPS, length - Pattern.STAMPS)};
                return publication.offer(parts, (term, offset, frameLength) -> sequence);
            }
            if (sequence % 3 == 1 || length > publication.maxPayloadLength()) {
                return publication.offer(message, 0, length);
            }
            final long result = publication.tryClaim(length, claim);
            if (result > 0) {
                claim.putBytes(message, 0, length).commit();
            }
            return result;
        }
    }
}
