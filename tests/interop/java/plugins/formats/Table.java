package formats;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.serialization.EventSerializer;

/**
 * Writes a title, a line for each event, and a trailer. With `buffer = flushed` or `held` it writes through a buffer,
 * which it empties at each flush or only at the end. Some bodies, and some files in the working directory, upset it.
 */
public final class Table implements EventSerializer {
    public static final class Builder implements EventSerializer.Builder {
        private boolean isUsed;

        @Override
        public EventSerializer build(Context context, OutputStream out) {
            if (isUsed) {
                throw new IllegalStateException("the builder has served another file");
            }
            isUsed = true;
            return new Table(context, out);
        }
    }

    private final OutputStream out;
    private final String title;
    private final boolean holdsBack;
    private final String trailer;
    private int rows;

    private Table(Context context, OutputStream out) {
        String buffer = context.getString("buffer", "none");
        this.out = buffer.equals("none") ? out : new BufferedOutputStream(out, 64);
        holdsBack = buffer.equals("held");
        trailer = context.getString("trailer", "count");
        title = context.getString("title");
        if (title == null) {
            throw new IllegalArgumentException("a table needs a title");
        }
    }

    @Override
    public void afterCreate() throws IOException {
        print("<" + title + ">\n");
    }

    @Override
    public void afterReopen() {
        throw new UnsupportedOperationException();
    }

    @Override
    public void write(Event event) throws IOException {
        String body = new String(event.getBody(), StandardCharsets.UTF_8);
        if (body.startsWith("bad") || new File("broken").exists()) {
            throw new IOException("cannot write " + body);
        }
        if (body.equals("skip")) {
            return;
        }
        if (body.equals("hang") && new File("hung").createNewFile()) {
            try {
                Thread.sleep(Long.MAX_VALUE);
            } catch (InterruptedException interrupted) {
                throw new IOException(interrupted);
            }
        }
        print(body);
        if (body.startsWith("torn")) {
            throw new IllegalStateException("cannot finish " + body);
        }
        print("\n");
        rows++;
    }

    @Override
    public void flush() throws IOException {
        if (!holdsBack) {
            out.flush();
        }
    }

    @Override
    public void beforeClose() throws IOException {
        if (!trailer.equals("none")) {
            print(trailer.equals("count") ? "</" + rows + ">\n" : "</>\n");
        }
        out.flush();
    }

    @Override
    public boolean supportsReopen() {
        return false;
    }

    private void print(String text) throws IOException {
        for (byte one : text.getBytes(StandardCharsets.UTF_8)) {
            out.write(one);
        }
    }
}
