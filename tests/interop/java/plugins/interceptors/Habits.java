package interceptors;

import java.io.File;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.interceptor.Interceptor;

/** Has one of the habits that real interceptors have. Each treats a body with "bad" in it as a bad event. */
public final class Habits implements Interceptor {
    private static Event heldBack;

    private final String habit;
    private final List<Event> reused = new ArrayList<>();
    private final List<Event> copies = new ArrayList<>();
    private final Map<String, String> reusedHeaders = new HashMap<>();
    private final Set<String> seen = new HashSet<>();

    private Habits(String habit) {
        this.habit = habit;
    }

    @Override
    public void initialize() {
        System.out.println("initialized " + habit);
    }

    @Override
    public Event intercept(Event event) {
        // In the default charset, as many plug-ins have it.
        String body = new String(event.getBody());
        if (habit.equals("throws") && (body.contains("bad") || new File("down").exists())) {
            throw new IllegalStateException("cannot take " + body);
        }
        if (habit.equals("drops-repeats") && !seen.add(body) || habit.equals("throws") && body.startsWith("#")) {
            return null;
        }
        if (habit.equals("drops-repeats") && body.contains("bad")) {
            throw new IllegalStateException();
        }
        if (habit.equals("reuses-map")) {
            reusedHeaders.put("body", body);
            event.setHeaders(reusedHeaders);
            return event;
        }
        event.getHeaders().merge("seen", habit, (earlier, later) -> earlier + "+" + later);
        event.setBody((body + "!").getBytes());
        return body.contains("bad") && !habit.equals("keeps-all") ? null : event;
    }

    @Override
    public List<Event> intercept(List<Event> events) {
        switch (habit) {
            case "no-list":
                return null;
            case "removes":
                events.removeIf(event -> intercept(event) == null);
                return events;
            case "holds-back":
                return holdBack(events);
            case "holds-copies":
                return holdCopies(events);
            default:
                reused.clear();
                for (Event event : events) {
                    Event result = intercept(event);
                    if (result != null || habit.equals("keeps-nulls")) {
                        reused.add(result);
                    }
                }
                return reused;
        }
    }

    @Override
    public void close() {
        System.out.println("closed " + habit);
    }

    private static List<Event> holdBack(List<Event> events) {
        List<Event> earlier = new ArrayList<>();
        for (Event event : events) {
            if (new String(event.getBody()).contains("poison")) {
                throw new IllegalArgumentException();
            }
            if (heldBack != null) {
                earlier.add(heldBack);
            }
            heldBack = event;
        }
        return earlier;
    }

    private List<Event> holdCopies(List<Event> events) {
        if (events.stream().anyMatch(event -> new String(event.getBody()).contains("poison"))) {
            throw new IllegalArgumentException();
        }
        events.forEach(event -> copies.add(EventBuilder.withBody(event.getBody())));
        List<Event> allButLast = copies.subList(0, copies.size() - 1);
        List<Event> earlier = new ArrayList<>(allButLast);
        allButLast.clear();
        return earlier;
    }

    /** Builders need not be called Builder. */
    public static final class Maker implements Interceptor.Builder {
        private String habit;

        @Override
        public void configure(Context context) {
            habit = context.getString("habit");
        }

        @Override
        public Interceptor build() {
            return new Habits(habit);
        }
    }
}
