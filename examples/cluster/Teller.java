import io.aeron.cluster.client.AeronCluster;
import io.aeron.exceptions.AeronException;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;
import org.agrona.SystemUtil;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.SleepingMillisIdleStrategy;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * The client: brings the ledger up to a number of entries, through whichever node leads.
 *
 * <p>Usage: Teller ENTRIES FILE.properties
 */
public final class Teller {
    private static final int ENTRIES_IN_FLIGHT = 100;
    private static final long PATIENCE_MS = 2000;
    private static final int ATTEMPTS = 30;

    private final UnsafeBuffer entry = new UnsafeBuffer(new byte[2 * Long.BYTES]);
    private final IdleStrategy idle = new SleepingMillisIdleStrategy();
    private long confirmed;
    private long lastReplyMs;

    private void onReply(long sessionId, long timestamp, DirectBuffer reply, int offset, int length,
            Header header) {
        confirmed = reply.getLong(offset);
        lastReplyMs = System.currentTimeMillis();
    }

    private boolean offer(AeronCluster cluster, long number) {
        entry.putLong(0, number);
        entry.putLong(Long.BYTES, number * number);
        return cluster.offer(entry, 0, entry.capacity()) > 0;
    }

    /** Returns when all entries are confirmed, or when the leader has gone quiet. */
    private void post(AeronCluster cluster, long total) {
        long sent = confirmed;
        lastReplyMs = System.currentTimeMillis();
        while (confirmed < total && System.currentTimeMillis() - lastReplyMs < PATIENCE_MS) {
            sent = Math.max(sent, confirmed);
            while (sent < Math.min(total, confirmed + ENTRIES_IN_FLIGHT)
                    && offer(cluster, sent + 1)) {
                sent++;
            }
            idle.idle(cluster.pollEgress());
        }
    }

    public static void main(String[] args) {
        final long total = Long.parseLong(args[0]);
        SystemUtil.loadPropertiesFiles(args[1]);
        final Teller teller = new Teller();
        for (int attempt = 0; attempt < ATTEMPTS && teller.confirmed < total; attempt++) {
            try (AeronCluster cluster =
                            AeronCluster.connect(new AeronCluster.Context()
                                                         .idleStrategy(teller.idle)
                                                         .egressListener(teller::onReply))) {
                teller.post(cluster, total);
            } catch (AeronException failure) {
                System.err.println("no leader yet: " + failure.getMessage());
            }
        }
        System.out.println("The cluster has confirmed " + teller.confirmed + " entries.");
        System.exit(teller.confirmed < total ? 1 : 0);
    }
}
