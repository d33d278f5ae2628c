package flumen.host;

import java.util.List;
import org.apache.flume.Event;

/** Events that the agent has handed to a sink at once. It knows them by the parcel's number and their places. */
final class Parcel {
    /** Neighbours in one parcel. */
    static final class Part {
        private final int parcel;
        private final int start;
        private int end;

        private Part(int parcel, int start, int end) {
            this.parcel = parcel;
            this.start = start;
            this.end = end;
        }
    }

    private final int number;
    private final List<Event> events;
    private int next;

    Parcel(Input reply) {
        number = reply.number();
        events = reply.events();
    }

    static void write(List<Part> parts, Output request) {
        request.number(parts.size());
        for (Part part : parts) {
            request.number(part.parcel).number(part.start).number(part.end);
        }
    }

    boolean isEmpty() {
        return next == events.size();
    }

    /** Gives up the next event, and adds its place to the parts that a transaction has. */
    Event takeInto(List<Part> taken) {
        Part last = taken.isEmpty() ? null : taken.get(taken.size() - 1);
        if (last != null && last.parcel == number && last.end == next) {
            last.end++;
        } else {
            taken.add(new Part(number, next, next + 1));
        }
        return events.set(next++, null);
    }

    Part rest() {
        return new Part(number, next, events.size());
    }
}
