package archive;

import static io.aeron.archive.codecs.RecordingSignal.STOP;

import archive.Client.Recording;
import java.util.Scanner;

/** A stock client's part beside a standing recording of stream 7 on the property "channel". */
final class Capture extends Scenarios
{
    private static final int STREAM_ID = 7;

    private final String channel = System.getProperty("channel");

    /** Publishes as many ticks as each line of its input says. */
    public void publishOnRequest()
    {
        final Ticks ticks = new Ticks(client.aeron.addExclusivePublication(channel, STREAM_ID));
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            final long position = ticks.publish(input.nextInt());
            System.out.println("published " + ticks.count() + " up to " + position);
        }
        ticks.publication.close();
    }

    /** Asks for a recording as if there were no standing one, and publishes on after its stop. */
    public void recordItToo()
    {
        final Recording recording = client.append(client.startRecording(channel, STREAM_ID), 100);
        archive.stopRecording(recording.subscriptionId());
        Check.equal(recording.position(), client.awaitSignal(STOP, recording.id()).position(),
                    "the position in STOP");
        recording.ticks().publish(100);
        recording.ticks().publication.close();
    }
}
