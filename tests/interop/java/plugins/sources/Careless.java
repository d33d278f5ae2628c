package sources;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.List;
import org.apache.flume.ChannelException;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.PollableSource;

/**
 * Reads numbers as from a broker, and acknowledges each batch with its size in the file `acknowledged`. It is careless:
 * it also acknowledges a batch that was refused.
 */
public final class Careless extends Base implements PollableSource {
    private final File acknowledged = new File("acknowledged");

    @Override
    public Status process() throws EventDeliveryException {
        long first = acknowledged.length();
        if (first >= settings.getLong("total")) {
            nap();
            return Status.BACKOFF;
        }
        List<Event> batch = new ArrayList<>();
        while (batch.size() < settings.getInteger("batchSize")) {
            batch.add(event(first + batch.size()));
        }
        try {
            getChannelProcessor().processEventBatch(batch);
        } catch (ChannelException full) {
            System.err.println("dropped a batch");
        }
        try (OutputStream out = new FileOutputStream(acknowledged, true)) {
            out.write(new byte[batch.size()]);
        } catch (IOException failed) {
            throw new EventDeliveryException(failed);
        }
        return Status.READY;
    }
}
