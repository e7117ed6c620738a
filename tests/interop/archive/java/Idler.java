package archive;

import java.io.IOException;

/** A culprit for `longeron doctor` to find. */
final class Idler extends Scenarios {
    public void subscribeAndReadNothingUntilInputEnds() throws IOException {
        client.aeron.addSubscription("aeron:ipc", 7);
        System.out.println("subscribed");
        System.in.readAllBytes();
    }
}
