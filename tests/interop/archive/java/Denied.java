package archive;

import io.aeron.archive.client.ArchiveException;

/** With DENY_ALL, a stock client is refused the archive id that it asks for while connecting. */
public final class Denied {
    private Denied() {}

    public static void main(String[] args) {
        Check.exitOnUncaughtFailure();
        Check.refused(ArchiveException.UNAUTHORISED_ACTION, () -> new Client("server"));
        System.exit(0);
    }
}
