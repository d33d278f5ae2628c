package kills;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractPollableSource;

/** Counts, and saves how far it is as soon as a put returns. Like a queue, it never gives those numbers again. */
public final class Acknowledging extends AbstractPollableSource {
    private static final Path SAVED = Paths.get("acknowledged");

    @Override
    protected void doConfigure(Context context) {}

    @Override
    protected void doStart() {}

    @Override
    protected Status doProcess() throws EventDeliveryException {
        try {
            int next = Integer.parseInt(Files.readAllLines(SAVED).get(0));
            List<Event> events = new ArrayList<>();
            while (events.size() < 50) {
                events.add(EventBuilder.withBody(String.format("line %09d", next++), StandardCharsets.UTF_8));
            }
            getChannelProcessor().processEventBatch(events);
            Path draft = Files.write(Paths.get("draft"), String.valueOf(next).getBytes(StandardCharsets.UTF_8));
            Files.move(draft, SAVED, StandardCopyOption.ATOMIC_MOVE);
            return Status.READY;
        } catch (IOException error) {
            throw new EventDeliveryException(error);
        }
    }

    @Override
    protected void doStop() {}
}
