package flumen.host;

import java.util.HashMap;
import org.apache.flume.Event;
import org.apache.flume.event.SimpleEvent;

/** An event that came from the agent, and was not made by a plug-in. It is public for those that use reflection. */
public final class AgentEvent extends SimpleEvent {
    /** A plug-in that gets one event at a time may use the same event or map again in its next call. */
    static Event copyOf(Event event) {
        Event copy = new AgentEvent();
        copy.setHeaders(event.getHeaders() == null ? null : new HashMap<>(event.getHeaders()));
        copy.setBody(event.getBody());
        return copy;
    }
}
