import io.aeron.cluster.ConsensusModule;
import io.aeron.cluster.service.ClusteredServiceContainer;
import org.agrona.SystemUtil;

/**
 * The Java half of a node: stock's consensus module and service container. They are clients of the
 * node's Longeron, which must be running. The arguments are properties files.
 */
public final class Node {
    private Node() {}

    public static void main(String[] args) {
        SystemUtil.loadPropertiesFiles(args);
        // Both start threads of their own, which keep the process alive.
        ConsensusModule.launch(
                new ConsensusModule.Context().errorHandler(Throwable::printStackTrace));
        ClusteredServiceContainer.launch(new ClusteredServiceContainer.Context()
                                                 .clusteredService(new Ledger())
                                                 .errorHandler(Throwable::printStackTrace));
    }
}
