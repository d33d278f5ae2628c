package old;

import java.util.List;
import java.util.Map;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;
import org.apache.flume.interceptor.TimestampInterceptor;

/** Sets headers. It uses a field that Flume 1.8 removed, and a method whose type Flume 1.10 changed. */
public final class Stamp implements Interceptor {
    private final Map<String, String> headers;

    private Stamp(Map<String, String> headers) {
        this.headers = headers;
    }

    @Override
    public void initialize() {}

    @Override
    public Event intercept(Event event) {
        event.getHeaders().putAll(headers);
        event.getHeaders().put(TimestampInterceptor.Constants.TIMESTAMP, "1500000000000");
        return event;
    }

    @Override
    public List<Event> intercept(List<Event> events) {
        events.forEach(this::intercept);
        return events;
    }

    @Override
    public void close() {}

    public static final class Builder implements Interceptor.Builder {
        private Map<String, String> headers;

        @Override
        public void configure(Context context) {
            headers = context.getSubProperties("headers.");
        }

        @Override
        public Interceptor build() {
            return new Stamp(headers);
        }
    }
}
