import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import io.aeron.logbuffer.Header;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * The replicated service: a count of entries, and a hash that depends on each one and their order.
 *
 * <p>An entry is two longs: its number, counted from 1, and an amount. The reply is the count.
 */
final class Ledger implements ClusteredService {
    private static final int ENTRIES_PER_REPORT = 1000;

    private final UnsafeBuffer buffer = new UnsafeBuffer(new byte[2 * Long.BYTES]);
    private Cluster cluster;
    private long entries;
    private long hash;

    @Override
    public void onStart(Cluster cluster, Image snapshot) {
        this.cluster = cluster;
        if (snapshot == null) {
            return;
        }
        while (snapshot.poll(this::load, 1) == 0) {
            if (snapshot.isClosed()) {
                throw new IllegalStateException("the snapshot is empty");
            }
            cluster.idleStrategy().idle();
        }
        report("loaded a snapshot");
    }

    private void load(DirectBuffer state, int offset, int length, Header header) {
        entries = state.getLong(offset);
        hash = state.getLong(offset + Long.BYTES);
    }

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot) {
        buffer.putLong(0, entries);
        buffer.putLong(Long.BYTES, hash);
        while (snapshot.offer(buffer) < 0) {
            cluster.idleStrategy().idle();
        }
        report("took a snapshot");
    }

    @Override
    public void onSessionMessage(ClientSession session, long timestamp, DirectBuffer entry,
            int offset, int length, Header header) {
        // A client sends again whatever a failed leader left unanswered, so repeats are skipped.
        if (entry.getLong(offset) == entries + 1) {
            entries++;
            hash = hash * 31 + entry.getLong(offset + Long.BYTES);
            if (entries % ENTRIES_PER_REPORT == 0) {
                report("reached");
            }
        }
        // A reply that finds no room is dropped: the next one says as much.
        buffer.putLong(0, entries);
        session.offer(buffer, 0, Long.BYTES);
    }

    private void report(String event) {
        System.out.println(String.format("%s: %d entries, hash %016x", event, entries, hash));
    }

    @Override
    public void onRoleChange(Cluster.Role role) {
        System.out.println("role: " + role);
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp) {}

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason) {}

    @Override
    public void onTimerEvent(long correlationId, long timestamp) {}

    @Override
    public void onTerminate(Cluster cluster) {}
}
