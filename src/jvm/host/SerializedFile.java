package flumen.host;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Arrays;
import java.util.Objects;
import org.apache.flume.Event;
import org.apache.flume.serialization.EventSerializer;

/** A serializer for one file, with the bytes that it has written and that the agent has not had yet. */
final class SerializedFile {
    private static final class Buffer extends ByteArrayOutputStream {
        synchronized byte[] takeFrom(int start) {
            byte[] taken = Arrays.copyOfRange(buf, start, count);
            // Thousands of files may be open, so none keeps spare room.
            buf = Arrays.copyOf(buf, start);
            count = start;
            return taken;
        }
    }

    private final Buffer buffer = new Buffer();
    private final EventSerializer serializer;

    SerializedFile(Definition definition) throws ReflectiveOperationException, IOException {
        EventSerializer.Builder builder = definition.newObject(EventSerializer.Builder.class);
        serializer = Objects.requireNonNull(builder.build(definition.context(), buffer), "build() returned null");
        serializer.afterCreate();
    }

    /** What it threw, or null. */
    Throwable write(Event event) {
        try {
            serializer.write(event);
            return null;
        } catch (OutOfMemoryError notTheEventsFault) {
            throw notTheEventsFault;
        } catch (Throwable thrown) {
            return thrown;
        }
    }

    void flush() throws IOException {
        serializer.flush();
    }

    /** Gives the last bytes. */
    byte[] end() throws IOException {
        serializer.flush();
        serializer.beforeClose();
        return take();
    }

    int size() {
        return buffer.size();
    }

    byte[] take() {
        return buffer.takeFrom(0);
    }

    /** Removes so many bytes from the end, and gives them. */
    byte[] takeLast(int length) {
        return buffer.takeFrom(Math.max(0, size() - length));
    }
}
