package sources16;

import java.nio.charset.StandardCharsets;
import org.apache.flume.PollableSource;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractSource;

/** Backs off before each event, and has none of the getters for that which Flume 1.7 added. */
public final class Unhurried extends AbstractSource implements PollableSource {
    private int calls;

    @Override
    public Status process() {
        calls++;
        if (calls == 2 || calls == 4) {
            getChannelProcessor().processEvent(EventBuilder.withBody("call " + calls, StandardCharsets.UTF_8));
            return Status.READY;
        }
        return Status.BACKOFF;
    }
}
