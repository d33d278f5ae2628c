package bench;

import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** The commonest interceptor: it leaves out what is not JSON, and copies the time into a header. */
public final class JsonFilter implements Interceptor, Interceptor.Builder {
    private final Gson gson = new Gson();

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
        try {
            JsonObject record = gson.fromJson(new String(event.getBody(), StandardCharsets.UTF_8), JsonObject.class);
            event.getHeaders().put("timestamp", record.get("ts").getAsString());
            return event;
        } catch (JsonParseException notJson) {
            return null;
        }
    }

    @Override
    public List<Event> intercept(List<Event> events) {
        List<Event> passed = new ArrayList<>(events.size());
        for (Event event : events) {
            if (intercept(event) != null) {
                passed.add(event);
            }
        }
        return passed;
    }

    @Override
    public void close() {}
}
