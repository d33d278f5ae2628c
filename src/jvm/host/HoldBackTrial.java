package flumen.host;

import java.util.List;
import org.apache.flume.Event;

/**
 * Finds a serializer that writes most of an event and keeps the rest past flush(), as a buffer or a cipher does. It
 * compares the ending of a file of one event with that of an empty file. Neither goes anywhere.
 */
final class HoldBackTrial {
    /** A count or a short checksum in a trailer changes no more. */
    private static final int MAX_CHANGED_TRAILER_BYTES = 8;

    private final Definition definition;
    private boolean hasRun;
    private boolean holdsBack;

    HoldBackTrial(Definition definition) {
        this.definition = definition;
    }

    /** Runs once, on the first event that it is given. The serializer must have taken that event. */
    boolean holdsBack(Input events) throws Exception {
        if (!hasRun) {
            List<Event> all = events.events();
            if (!all.isEmpty()) {
                holdsBack = differ(endingAfter(all.subList(0, 1)), endingAfter(all.subList(0, 0)));
                hasRun = true;
            }
        }
        return holdsBack;
    }

    private byte[] endingAfter(List<Event> events) throws Exception {
        SerializedFile file = new SerializedFile(definition);
        for (Event event : events) {
            file.write(event);
        }
        file.flush();
        file.take();
        return file.end();
    }

    private static boolean differ(byte[] one, byte[] other) {
        if (one.length != other.length) {
            return true;
        }
        int changed = 0;
        for (int index = 0; index < one.length; index++) {
            if (one[index] != other[index]) {
                changed++;
            }
        }
        return changed > MAX_CHANGED_TRAILER_BYTES;
    }
}
