package uploading;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import org.apache.flume.Event;
import org.apache.flume.Transaction;
import org.apache.flume.sink.AbstractSink;

/** Like a sink for an object store: it commits at once, and writes the file "uploaded" only in a slow stop. */
public final class Uploads extends AbstractSink {
    /** Longer than most components get to stop. */
    private static final long UPLOAD_MILLIS = 12_000;

    private final ByteArrayOutputStream bodies = new ByteArrayOutputStream();

    @Override
    public Status process() {
        Transaction transaction = getChannel().getTransaction();
        transaction.begin();
        Event event = getChannel().take();
        if (event != null) {
            bodies.write(event.getBody(), 0, event.getBody().length);
        }
        transaction.commit();
        transaction.close();
        return event == null ? Status.BACKOFF : Status.READY;
    }

    @Override
    public synchronized void stop() {
        try {
            Thread.sleep(UPLOAD_MILLIS);
            Files.write(Paths.get("uploaded"), bodies.toByteArray());
        } catch (InterruptedException | IOException failure) {
            throw new IllegalStateException(failure);
        }
        super.stop();
    }
}
