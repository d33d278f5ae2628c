package sinks;

import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Transaction;
import org.apache.flume.conf.Configurable;
import org.apache.flume.sink.AbstractSink;

/**
 * Appends bodies to a file in a directory that has the sink's name, as the guides write a sink. It throws on a body
 * that begins with "poison" while there is a file NAME.picky, and on any while there is NAME.down. Each start and stop
 * adds a line to NAME.life, and a stop throws while there is NAME.unclosable.
 */
public class Lines extends AbstractSink implements Configurable {
    protected int batchSize;
    private boolean marksCommits;

    @Override
    public void configure(Context context) {
        batchSize = context.getInteger("batchSize", 10);
        marksCommits = context.getBoolean("marksCommits", false);
    }

    @Override
    public synchronized void start() {
        new File(getName()).mkdirs();
        append(getName() + ".life", "start\n");
        super.start();
    }

    @Override
    public synchronized void stop() {
        append(getName() + ".life", "stop\n");
        if (has("unclosable")) {
            throw new IllegalStateException("the upload has failed");
        }
        super.stop();
    }

    @Override
    public Status process() throws EventDeliveryException {
        Transaction transaction = getChannel().getTransaction();
        transaction.begin();
        try {
            int count = copyBatch();
            transaction.commit();
            return count < batchSize ? Status.BACKOFF : Status.READY;
        } catch (RuntimeException failure) {
            transaction.rollback();
            throw new EventDeliveryException(failure);
        } finally {
            transaction.close();
        }
    }

    protected Event next() {
        return getChannel().take();
    }

    protected final int copyBatch() {
        StringBuilder lines = new StringBuilder();
        int count = 0;
        for (Event event; count < batchSize && (event = next()) != null; count++) {
            lines.append(line(event));
        }
        if (count > 0) {
            write(lines + (marksCommits ? "commit\n" : ""));
        }
        return count;
    }

    protected String line(Event event) {
        String body = new String(event.getBody(), StandardCharsets.UTF_8);
        if (body.startsWith("poison") && has("picky")) {
            throw new IllegalArgumentException("cannot digest " + body);
        }
        return body + "\n";
    }

    protected void write(String lines) {
        if (has("down")) {
            throw new IllegalStateException("the store is down");
        }
        append(getName() + "/lines", lines);
    }

    protected final boolean has(String flag) {
        return new File(getName() + "." + flag).exists();
    }

    /** True for the first caller only, whichever instance or JVM that is in. */
    protected final boolean isFirstTime() {
        return new File(getName() + ".once").mkdir();
    }

    protected static void append(String file, String text) {
        try (OutputStream out = new FileOutputStream(file, true)) {
            out.write(text.getBytes(StandardCharsets.UTF_8));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    protected static void sleep(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
    }
}
