package oldest;

import java.io.IOException;
import java.io.OutputStream;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.serialization.EventSerializer;

/** Writes each body in brackets. */
public final class Brackets implements EventSerializer {
    private final OutputStream out;

    private Brackets(OutputStream out) {
        this.out = out;
    }

    @Override
    public void write(Event event) throws IOException {
        out.write('[');
        out.write(event.getBody());
        out.write(']');
    }

    @Override
    public void afterCreate() {}

    @Override
    public void afterReopen() {}

    @Override
    public void flush() {}

    @Override
    public void beforeClose() {}

    @Override
    public boolean supportsReopen() {
        return false;
    }

    public static final class Builder implements EventSerializer.Builder {
        @Override
        public EventSerializer build(Context context, OutputStream out) {
            return new Brackets(out);
        }
    }
}
