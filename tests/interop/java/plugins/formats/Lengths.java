package formats;

import java.io.OutputStream;
import org.apache.avro.Schema;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.serialization.AbstractAvroEventSerializer;
import org.apache.flume.serialization.EventSerializer;

/** An Avro file with the length of each body, made as most Avro serializers are. */
public final class Lengths extends AbstractAvroEventSerializer<Integer> {
    public static final class Builder implements EventSerializer.Builder {
        @Override
        public EventSerializer build(Context context, OutputStream out) {
            Lengths serializer = new Lengths(out);
            serializer.configure(context);
            return serializer;
        }
    }

    private final OutputStream out;

    private Lengths(OutputStream out) {
        this.out = out;
    }

    @Override
    protected OutputStream getOutputStream() {
        return out;
    }

    @Override
    protected Schema getSchema() {
        return Schema.create(Schema.Type.INT);
    }

    @Override
    protected Integer convert(Event event) {
        return event.getBody().length;
    }
}
