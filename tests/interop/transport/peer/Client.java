import io.aeron.Aeron;
import io.aeron.Counter;
import io.aeron.status.PublicationErrorFrame;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.agrona.concurrent.SleepingMillisIdleStrategy;
import org.agrona.concurrent.status.CountersReader;

/** One connection to a driver, and what its callbacks have reported. */
final class Client implements Peer.Handle {
    private final List<Object> errors = new CopyOnWriteArrayList<>();
    private final List<Object> publicationErrors = new CopyOnWriteArrayList<>();
    private final List<Object> counterEvents = new CopyOnWriteArrayList<>();
    private final Aeron aeron;

    Client(final String directory, final long timeoutMs) {
        final Aeron.Context context = new Aeron.Context();
        context.aeronDirectoryName(directory);
        context.driverTimeoutMs(timeoutMs);
        context.idleStrategy(new SleepingMillisIdleStrategy(4));
        context.errorHandler(error -> errors.add(error.toString()));
        context.availableCounterHandler((reader, registration, id) -> onCounter(id, true));
        context.unavailableCounterHandler((reader, registration, id) -> onCounter(id, false));
        try {
            ErrorFrames.collect(context, publicationErrors);
        } catch (final LinkageError olderClient) {
            // Error frames came with 1.47.
        }
        aeron = Aeron.connect(context);
    }

    @Override
    public Map<String, Object> obey(final String verb, final String[] arguments) {
        switch (verb) {
        case "publish":
            return Peer.register(new Publisher(aeron, arguments), this);
        case "subscribe":
            return Peer.register(new Subscriber(aeron, arguments), this);
        case "add-counter":
            return Peer.register(new UserCounter(addCounter(arguments)), this);
        case "counters":
            return Json.object("counters", counters());
        case "status":
            return Json.object("id", aeron.clientId(), "closed", aeron.isClosed(), "errors", errors,
                               "publication_errors", publicationErrors, "counter_events",
                               counterEvents);
        default:
            throw new IllegalArgumentException(verb);
        }
    }

    @Override
    public void close() {
        aeron.close();
    }

    private void onCounter(final int id, final boolean available) {
        counterEvents.add(List.of(id, available));
    }

    private Counter addCounter(final String[] arguments) {
        final int typeId = Integer.parseInt(arguments[0]);
        return arguments.length > 2
            ? aeron.addStaticCounter(typeId, arguments[1], Long.parseLong(arguments[2]))
            : aeron.addCounter(typeId, arguments[1]);
    }

    private List<Object> counters() {
        final CountersReader reader = aeron.countersReader();
        final List<Object> all = new ArrayList<>();
        reader.forEach((id, typeId, key, label) -> {
            all.add(Json.object("id", id, "type_id", typeId, "label", label, "value",
                                reader.getCounterValue(id), "registration_id",
                                reader.getCounterRegistrationId(id), "owner_id",
                                reader.getCounterOwnerId(id)));
        });
        return all;
    }

    /** A class of its own, so that an older client fails to link only this. */
    private static final class ErrorFrames {
        static void collect(final Aeron.Context context, final List<Object> into) {
            context.publicationErrorFrameHandler(frame -> into.add(describe(frame)));
        }

        static Object describe(final PublicationErrorFrame frame) {
            return Json.object("stream_registration_id", frame.registrationId(), "destination_id",
                               frame.destinationRegistrationId(), "session_id", frame.sessionId(),
                               "group_tag", frame.groupTag(), "code", frame.errorCode(), "reason",
                               frame.errorMessage());
        }
    }

    private static final class UserCounter implements Peer.Handle {
        private final Counter counter;

        UserCounter(final Counter counter) {
            this.counter = counter;
        }

        @Override
        public Map<String, Object> obey(final String verb, final String[] arguments) {
            if (verb.equals("set")) {
                counter.set(Long.parseLong(arguments[0]));
            }
            return Json.object("id", counter.id(), "value", counter.get());
        }

        @Override
        public void close() {
            counter.close();
        }
    }
}
