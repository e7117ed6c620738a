import io.aeron.CommonContext;
import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * A stock Aeron client under remote control. peers.py describes the commands, and transport_peer.c
 * is its twin. The main thread obeys commands and, between them, polls every subscription.
 */
public final class Peer {
    /** Anything that a command can address by number. */
    interface Handle {
        Map<String, Object> obey(String verb, String[] arguments);

        void close();
    }

    private static final Map<Integer, Handle> HANDLES = new HashMap<>();
    private static final Map<Integer, Handle> OWNERS = new HashMap<>();
    private static int lastHandle;

    private Peer() {}

    public static void main(final String[] args) throws InterruptedException {
        final BlockingQueue<String> commands = new LinkedBlockingQueue<>();
        new Thread(() -> readCommands(commands)).start();
        while (true) {
            final long waitUs = HANDLES.isEmpty() ? Long.MAX_VALUE : pollAll() > 0 ? 0 : 1000;
            final String command = commands.poll(waitUs, TimeUnit.MICROSECONDS);
            if (command != null) {
                System.out.println(Json.write(reply(command.split(" "))));
            }
        }
    }

    /** Numbers a handle, which is closed with its owner. */
    static Map<String, Object> register(final Handle handle, final Handle owner) {
        HANDLES.put(++lastHandle, handle);
        OWNERS.put(lastHandle, owner);
        return Json.object("handle", lastHandle);
    }

    private static void readCommands(final BlockingQueue<String> commands) {
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
            .lines()
            .forEach(commands::add);
        System.exit(0);
    }

    private static int pollAll() {
        int fragments = 0;
        for (final Handle handle : HANDLES.values()) {
            if (handle instanceof Subscriber) {
                fragments += ((Subscriber)handle).poll();
            }
        }
        return fragments;
    }

    private static Map<String, Object> reply(final String[] words) {
        try {
            return obey(words[0], Integer.parseInt(words[1]),
                        Arrays.copyOfRange(words, 2, words.length));
        } catch (final RuntimeException failure) {
            return Json.object("error", failure.toString());
        }
    }

    private static Map<String, Object> obey(final String verb, final int id, final String[] rest) {
        switch (verb) {
        case "connect":
            return register(new Client(rest[0], Long.parseLong(rest[1])), null);
        case "terminate":
            return terminate(rest[0], rest[1].getBytes(StandardCharsets.UTF_8));
        case "close":
            close(id);
            return Json.object();
        default:
            return HANDLES.get(id).obey(verb, rest);
        }
    }

    private static Map<String, Object> terminate(final String directory, final byte[] token) {
        final UnsafeBuffer buffer = new UnsafeBuffer(token);
        if (!CommonContext.requestDriverTermination(new File(directory), buffer, 0, token.length)) {
            throw new IllegalStateException("no driver in " + directory);
        }
        return Json.object();
    }

    private static void close(final int id) {
        final Handle handle = HANDLES.remove(id);
        OWNERS.remove(id);
        for (final Map.Entry<Integer, Handle> entry : new HashMap<>(OWNERS).entrySet()) {
            if (entry.getValue() == handle) {
                close(entry.getKey());
            }
        }
        handle.close();
    }
}
