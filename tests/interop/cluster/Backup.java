import io.aeron.archive.client.AeronArchive;
import io.aeron.cluster.ClusterBackup;
import io.aeron.cluster.ClusterBackupEventsListener;
import io.aeron.cluster.ClusterMember;
import io.aeron.cluster.RecordingLog;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.concurrent.SleepingMillisIdleStrategy;

/**
 * Stock's Cluster Backup, which tells of its progress and stops at the end of its input.
 *
 * <p>Usage: Backup CLUSTER_CONSENSUS_ENDPOINT OWN_CONSENSUS_ENDPOINT OWN_CATCH_UP_ENDPOINT
 */
public final class Backup implements ClusterBackupEventsListener {
    @Override
    public void onBackupQuery() {}

    @Override
    public void onPossibleFailure(Exception failure) {
        System.out.println("failure: " + failure);
    }

    @Override
    public void onBackupResponse(
            ClusterMember[] members, ClusterMember source, List<RecordingLog.Snapshot> wanted) {}

    @Override
    public void onUpdatedRecordingLog(RecordingLog log, List<RecordingLog.Snapshot> retrieved) {
        System.out.println("snapshots: " + retrieved.size());
    }

    @Override
    public void onLiveLogProgress(long recordingId, long counterId, long position) {
        System.out.println("log: " + position);
    }

    public static void main(String[] args) throws Exception {
        final AeronArchive.Context source =
                new AeronArchive.Context()
                        .controlRequestChannel("aeron:udp?endpoint=localhost:1")
                        .controlResponseChannel("aeron:udp?endpoint=localhost:0");
        final ClusterBackup.Context context =
                new ClusterBackup.Context()
                        .clusterConsensusEndpoints(args[0])
                        .consensusChannel("aeron:udp?term-length=64k|endpoint=" + args[1])
                        .catchupEndpoint(args[2])
                        .clusterArchiveContext(source)
                        .clusterBackupIntervalNs(TimeUnit.SECONDS.toNanos(1))
                        .idleStrategySupplier(SleepingMillisIdleStrategy::new)
                        .errorHandler(failure -> System.out.println("failure: " + failure))
                        .eventsListener(new Backup());
        final ClusterBackup backup = ClusterBackup.launch(context);
        System.in.readAllBytes();
        backup.close();
    }
}
