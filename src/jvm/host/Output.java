package flumen.host;

import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.flume.Event;

/** Builds a message for the agent. message.rs describes the fields. */
final class Output {
    /** Room for the frame's length, kind, call and instance, so that it goes out in one write. */
    private static final int FRAME_HEAD_BYTES = 13;

    private static final int MAX_MESSAGE_BYTES = 1 << 30;
    private static final int USUAL_HEADER_BYTES = 32;
    private static final int MAX_CAUSES = 16;

    private ByteBuffer buffer = ByteBuffer.allocate(256).put(new byte[FRAME_HEAD_BYTES]);

    /** Begins a request. */
    static Output calling(String method) {
        return new Output().text(method);
    }

    Output flag(boolean value) {
        reserve(1).put((byte) (value ? 1 : 0));
        return this;
    }

    Output number(int value) {
        reserve(Integer.BYTES).putInt(value);
        return this;
    }

    Output bytes(byte[] value) {
        number(value.length).reserve(value.length).put(value);
        return this;
    }

    Output text(String value) {
        return bytes(value.getBytes(StandardCharsets.UTF_8));
    }

    /**
     * A null value is left out, as a reader of the map cannot tell it from none. Plug-ins also put objects that are no
     * strings into such maps, through raw types.
     */
    Output pairs(Map<?, ?> pairs) {
        int countAt = buffer.position();
        int count = 0;
        number(count);
        for (Map.Entry<?, ?> pair : pairs.entrySet()) {
            if (pair.getValue() != null) {
                text(String.valueOf(pair.getKey())).text(pair.getValue().toString());
                count++;
            }
        }
        buffer.putInt(countAt, count);
        return this;
    }

    Output events(List<Event> events) {
        number(events.size());
        reserveFor(events);
        Map<String, String> previous = Collections.emptyMap();
        for (Event event : events) {
            Map<String, String> headers = event.getHeaders() == null ? Collections.emptyMap() : event.getHeaders();
            boolean differs = !headers.equals(previous);
            flag(differs);
            if (differs) {
                pairs(headers);
                previous = headers;
            }
            byte[] body = event.getBody();
            bytes(body == null ? new byte[0] : body);
        }
        return this;
    }

    /** Each exception from the outermost to the root cause, with its class and message, and then the root's stack. */
    Output thrown(Throwable thrown) {
        Throwable root = thrown;
        int depth = 0;
        for (Throwable cause = thrown; cause != null && depth < MAX_CAUSES; cause = cause.getCause(), depth++) {
            flag(true).text(cause.getClass().getName()).text(cause.getMessage() == null ? "" : cause.getMessage());
            root = cause;
        }
        return flag(false).stack(root.getStackTrace());
    }

    /** The frames from the innermost, without those of the host and below. */
    Output stack(StackTraceElement[] frames) {
        int count = frames.length;
        while (count > 0 && isOfHostOrJdk(frames[count - 1].getClassName())) {
            count--;
        }
        number(count);
        for (int index = 0; index < count; index++) {
            StackTraceElement frame = frames[index];
            // Made anew, since later releases of Java print a class loader and a module too.
            String className = frame.getClassName();
            text(new StackTraceElement(className, frame.getMethodName(), frame.getFileName(), frame.getLineNumber())
                    .toString());
        }
        return this;
    }

    void writeFrame(int kind, int call, int instance, OutputStream out) throws IOException {
        int length = buffer.position();
        buffer.putInt(0, length - Integer.BYTES).put(4, (byte) kind).putInt(5, call).putInt(9, instance);
        out.write(buffer.array(), 0, length);
    }

    private static boolean isOfHostOrJdk(String className) {
        return className.matches("(flumen\\.host|java|jdk|sun)\\..*");
    }

    /** Growing piece by piece would copy the message many times. */
    private void reserveFor(List<Event> events) {
        long bytes = 0;
        for (Event event : events) {
            byte[] body = event.getBody();
            bytes += USUAL_HEADER_BYTES + (body == null ? 0 : body.length);
        }
        reserve((int) Math.min(bytes, MAX_MESSAGE_BYTES / 2));
    }

    private ByteBuffer reserve(int bytes) {
        if (buffer.remaining() < bytes) {
            long needed = (long) buffer.position() + bytes;
            if (needed > MAX_MESSAGE_BYTES) {
                throw new IllegalArgumentException("more than 1 GiB in one call");
            }
            // Doubling a large message would hold its events several times over.
            long spare = Math.max(Math.min(needed, 1 << 14), needed / 8);
            int capacity = (int) Math.min(MAX_MESSAGE_BYTES, needed + spare);
            buffer = ByteBuffer.allocate(capacity).put(buffer.array(), 0, buffer.position());
        }
        return buffer;
    }
}
