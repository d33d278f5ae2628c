package oldest;

import java.nio.charset.StandardCharsets;
import java.util.TreeMap;
import org.apache.flume.Event;
import org.apache.flume.Transaction;
import org.apache.flume.sink.AbstractSink;

/** Prints each event, in a transaction of its own. */
public final class Printing extends AbstractSink {
    @Override
    public Status process() {
        Transaction transaction = getChannel().getTransaction();
        transaction.begin();
        Event event = getChannel().take();
        if (event != null) {
            String body = new String(event.getBody(), StandardCharsets.UTF_8);
            System.out.println("took " + new TreeMap<>(event.getHeaders()) + " " + body);
        }
        transaction.commit();
        transaction.close();
        return event == null ? Status.BACKOFF : Status.READY;
    }
}
