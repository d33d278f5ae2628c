package flumen.host;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Event;

/** Reads the fields of a message from the agent. message.rs describes them. */
final class Input {
    private final ByteBuffer buffer;

    Input(byte[] bytes) {
        this(ByteBuffer.wrap(bytes));
    }

    private Input(ByteBuffer buffer) {
        this.buffer = buffer;
    }

    /** Another reader of what is left. */
    Input copy() {
        return new Input(buffer.duplicate());
    }

    boolean isAtEnd() {
        return !buffer.hasRemaining();
    }

    int tag() {
        return buffer.get();
    }

    boolean flag() {
        return tag() != 0;
    }

    int number() {
        return buffer.getInt();
    }

    byte[] bytes() {
        byte[] bytes = new byte[number()];
        buffer.get(bytes);
        return bytes;
    }

    String text() {
        return new String(bytes(), StandardCharsets.UTF_8);
    }

    Map<String, String> pairs() {
        Map<String, String> pairs = new HashMap<>();
        for (int left = number(); left > 0; left--) {
            pairs.put(text(), text());
        }
        return pairs;
    }

    /** The list, and each event's headers and body, are the caller's own to change. */
    List<Event> events() {
        int count = number();
        List<Event> events = new ArrayList<>(count);
        Map<String, String> headers = Collections.emptyMap();
        for (int index = 0; index < count; index++) {
            if (flag()) {
                headers = pairs();
            }
            Event event = new AgentEvent();
            event.getHeaders().putAll(headers);
            event.setBody(bytes());
            events.add(event);
        }
        return events;
    }
}
