package archive;

import io.aeron.archive.client.AeronArchive;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;

/**
 * The base and the runner of a group of scenarios: each public method of a subclass is one, and
 * gets a client of its own. They hold for stock Aeron as they do for Longeron.
 *
 * <p>Usage: Scenarios GROUP [SCENARIO]
 */
public abstract class Scenarios {
    static final long UNKNOWN_ID = 1_000_000;

    private static int portsUsed;

    Client client;
    AeronArchive archive;

    /** The next of the free UDP ports in the property "ports". */
    static String newEndpoint() {
        return "127.0.0.1:" + System.getProperty("ports").split(",")[portsUsed++];
    }

    /** Releases what a scenario holds beside its client. */
    void close() {}

    private static boolean passes(Class<?> group, Method scenario) throws Exception {
        final Scenarios instance = (Scenarios) group.getDeclaredConstructor().newInstance();
        final long startMs = System.currentTimeMillis();
        try (Client client = new Client("server")) {
            instance.client = client;
            instance.archive = client.archive;
            scenario.invoke(instance);
            instance.close();
        } catch (InvocationTargetException | AssertionError | RuntimeException failure) {
            System.err.println("FAILED " + scenario.getName());
            (failure instanceof InvocationTargetException ? failure.getCause() : failure)
                    .printStackTrace();
            return false;
        }
        System.err.printf(
                "ok %s (%d ms)%n", scenario.getName(), System.currentTimeMillis() - startMs);
        return true;
    }

    public static void main(String[] args) throws Exception {
        Check.exitOnUncaughtFailure();
        final Class<?> group = Class.forName("archive." + args[0]);
        final List<Method> scenarios =
                Arrays.stream(group.getDeclaredMethods())
                        .filter(method -> Modifier.isPublic(method.getModifiers()))
                        .filter(method -> args.length == 1 || method.getName().equals(args[1]))
                        .sorted(Comparator.comparing(Method::getName))
                        .toList();
        Check.that(!scenarios.isEmpty(), "a scenario named " + String.join(".", args));
        boolean passed = true;
        for (Method scenario : scenarios) {
            passed &= passes(group, scenario);
        }
        System.exit(passed ? 0 : 1);
    }
}
