package flumen.host;

import java.util.ArrayList;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flume.Event;

/** What an interceptor has returned for a batch, and which event of the batch each one is. */
final class PassedEvents {
    /** The place of an event that the interceptor has made, or has kept from another call. */
    private static final int NOT_GIVEN = -1;

    private final List<Event> events = new ArrayList<>();
    private final List<Integer> places = new ArrayList<>();

    boolean isEmpty() {
        return events.isEmpty();
    }

    /** Adds the results of a call with the whole batch. */
    void addAll(List<Event> results, List<Event> given) {
        Map<Event, Integer> placeOf = new IdentityHashMap<>(given.size());
        for (int place = 0; place < given.size(); place++) {
            placeOf.put(given.get(place), place);
        }
        for (Event result : results) {
            events.add(result);
            places.add(placeOf.getOrDefault(result, NOT_GIVEN));
        }
    }

    /** Adds a result of a call with one event. What intercept(Event) makes anew takes the place of that event. */
    void add(Event result, Event given, int place, boolean takesList) {
        boolean isReplacement = !takesList && !(result instanceof AgentEvent);
        events.add(AgentEvent.copyOf(result));
        places.add(result == given || isReplacement ? place : NOT_GIVEN);
    }

    /** Writes the events, and then the place of each. */
    void write(Output result) {
        result.events(events);
        places.forEach(result::number);
    }
}
