package archive;

import io.aeron.archive.client.ArchiveException;
import java.time.Duration;
import java.time.Instant;

/** Under a minimum hold of seven years, a stock client is told when it may purge. */
public final class Held {
    private Held() {}

    public static void main(String[] args) {
        Check.exitOnUncaughtFailure();
        final Client client = new Client("server");
        final long id = client.stopped(10).id();
        try {
            client.archive.purgeRecording(id);
            Check.that(false, "the purge to be refused");
        } catch (ArchiveException refusal) {
            Check.code(ArchiveException.GENERIC, refusal);
            final Instant until = Instant.parse(refusal.getMessage().split("held until ")[1]);
            Check.equal(2557, Duration.between(Instant.now(), until).plusHours(1).toDays(), "days");
        }
        System.exit(0);
    }
}
