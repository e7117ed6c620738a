package archive;

import io.aeron.archive.client.ArchiveException;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/** Assertions, and waiting for a condition. */
final class Check {
    static final long TIMEOUT_NS = TimeUnit.SECONDS.toNanos(Long.getLong("patience.s", 30));

    private Check() {}

    /** A client's threads would otherwise keep a failed program alive. */
    static void exitOnUncaughtFailure() {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
    }

    static void that(boolean condition, String what) {
        if (!condition) {
            throw new AssertionError("expected " + what);
        }
    }

    static void equal(long expected, long actual, String what) {
        that(expected == actual, what + " to be " + expected + ", but it is " + actual);
    }

    static void equal(Object expected, Object actual, String what) {
        that(Objects.equals(expected, actual), what + " to be " + expected + ", not " + actual);
    }

    static void refused(int errorCode, Runnable request) {
        try {
            request.run();
        } catch (ArchiveException refusal) {
            code(errorCode, refusal);
            return;
        }
        throw new AssertionError("expected " + ArchiveException.errorCodeAsString(errorCode));
    }

    /** A position out of range is GENERIC up to Aeron 1.50, and INVALID_POSITION (16) since. */
    static void refusedPosition(Runnable request) {
        try {
            request.run();
        } catch (ArchiveException refusal) {
            if (refusal.errorCode() != 16) {
                code(ArchiveException.GENERIC, refusal);
            }
            return;
        }
        throw new AssertionError("expected the position to be refused");
    }

    static void code(int expected, ArchiveException refusal) {
        equal(expected, refusal.errorCode(), "the code of '" + refusal.getMessage() + "'");
    }

    static void await(String what, BooleanSupplier condition) {
        final long deadlineNs = System.nanoTime() + TIMEOUT_NS;
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() - deadlineNs > 0) {
                throw new AssertionError("timed out waiting for " + what);
            }
            LockSupport.parkNanos(500_000);
        }
    }
}
