package sources;

import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** Notes which of its two methods an event came through. */
public final class Way implements Interceptor, Interceptor.Builder {
    @Override
    public void configure(Context context) {}

    @Override
    public Interceptor build() {
        return this;
    }

    @Override
    public void initialize() {}

    @Override
    public Event intercept(Event event) {
        event.getHeaders().put("way", "one");
        return event;
    }

    @Override
    public List<Event> intercept(List<Event> events) {
        events.forEach(event -> event.getHeaders().put("way", "list"));
        return events;
    }

    @Override
    public void close() {}
}
