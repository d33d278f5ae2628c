package oldest;

import java.nio.charset.StandardCharsets;
import java.util.Collections;
import org.apache.flume.Event;
import org.apache.flume.EventDrivenSource;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractSource;

/** Gives one batch, from a thread of its own. */
public final class Driven extends AbstractSource implements EventDrivenSource {
    @Override
    public synchronized void start() {
        Event event = EventBuilder.withBody("driven", StandardCharsets.UTF_8);
        new Thread(() -> getChannelProcessor().processEventBatch(Collections.singletonList(event))).start();
        super.start();
    }
}
