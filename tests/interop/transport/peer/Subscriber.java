import io.aeron.Aeron;
import io.aeron.FragmentAssembler;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.logbuffer.Header;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.Collectors;
import org.agrona.DirectBuffer;

/** A subscription, and a tally of what each writer has delivered to it. */
final class Subscriber implements Peer.Handle {
    private final FragmentAssembler assembler = new FragmentAssembler(this::onMessage);
    private final Map<Integer, Tally> tallies = new HashMap<>();
    private final List<Object> departed = new CopyOnWriteArrayList<>();
    private final Subscription subscription;
    private List<Long> stamps = List.of();
    private long damaged;
    private boolean paused;

    Subscriber(final Aeron aeron, final String[] arguments) {
        subscription = aeron.addSubscription(arguments[0], Integer.parseInt(arguments[1]), null,
                                             image -> departed.add(describe(image)));
    }

    int poll() {
        return paused ? 0 : subscription.poll(assembler, 256);
    }

    @Override
    public Map<String, Object> obey(final String verb, final String[] arguments) {
        switch (verb) {
        case "status":
            return status();
        case "pause":
            paused = !arguments[0].equals("0");
            break;
        case "reject":
            subscription.imageAtIndex(0).reject(arguments[0]);
            break;
        case "add-destination":
            subscription.addDestination(arguments[0]);
            break;
        case "remove-destination":
            subscription.removeDestination(arguments[0]);
            break;
        default:
            throw new IllegalArgumentException(verb);
        }
        return Json.object();
    }

    @Override
    public void close() {
        subscription.close();
    }

    private void onMessage(final DirectBuffer buffer, final int offset, final int length,
                           final Header header) {
        if (!Pattern.isIntact(buffer, offset, length)) {
            damaged++;
            return;
        }
        final long sequence = buffer.getLong(offset + Pattern.SEQUENCE);
        tallies.computeIfAbsent(buffer.getInt(offset + Pattern.WRITER), id -> new Tally(sequence))
            .add(sequence);
        stamps = List.of(header.reservedValue(), buffer.getLong(offset + Pattern.STAMPS),
                         buffer.getLong(offset + Pattern.STAMPS + Long.BYTES));
    }

    private Map<String, Object> status() {
        final List<Object> writers = new ArrayList<>();
        tallies.forEach((id, tally) -> writers.add(tally.describe(id)));
        final List<Object> images =
            subscription.images().stream().map(Subscriber::describe).collect(Collectors.toList());
        return Json.object("registration_id", subscription.registrationId(), "images", images,
                           "departed", departed, "writers", writers, "damaged", damaged, "stamps",
                           stamps, "address", subscription.resolvedEndpoint());
    }

    private static Object describe(final Image image) {
        return Json.object("correlation_id", image.correlationId(), "session_id", image.sessionId(),
                           "initial_term_id", image.initialTermId(), "term_length",
                           image.termBufferLength(), "mtu", image.mtuLength(), "source",
                           image.sourceIdentity(), "join_position", image.joinPosition(),
                           "position", image.position(), "at_end", image.isEndOfStream(), "revoked",
                           isRevoked(image), "transports", image.activeTransportCount());
    }

    private static boolean isRevoked(final Image image) {
        try {
            return image.isPublicationRevoked();
        } catch (final NoSuchMethodError olderClient) {
            return false;
        }
    }

    private static final class Tally {
        private final long first;
        private long next;
        private long count;
        private long reordered;

        Tally(final long first) {
            this.first = first;
        }

        void add(final long sequence) {
            reordered += sequence < next ? 1 : 0;
            next = sequence + 1;
            count++;
        }

        Object describe(final int id) {
            return Json.object("id", id, "first", first, "next", next, "count", count, "reordered",
                               reordered);
        }
    }
}
