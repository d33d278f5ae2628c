package kills;

import java.io.OutputStream;
import org.apache.flume.Context;
import org.apache.flume.serialization.BodyTextEventSerializer;
import org.apache.flume.serialization.EventSerializer;

/** Flume's serializer for text, under a name that is not built in. */
public final class Lines implements EventSerializer.Builder {
    @Override
    public EventSerializer build(Context context, OutputStream out) {
        return new BodyTextEventSerializer.Builder().build(context, out);
    }
}
