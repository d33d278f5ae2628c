package flumen.host;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flume.Event;
import org.apache.flume.event.EventBuilder;

/**
 * Writes some events to a file, and flushes it. An event that throws is tried again on a serializer whose bytes go
 * nowhere. That tells whether the event is at fault, and what it has left in the file.
 */
final class SerializedPiece {
    private final Definition definition;
    private final SerializedFile file;
    private final Input arguments;
    private final boolean mayHoldBack;
    private final Map<Integer, Throwable> failures = new TreeMap<>();
    /** Read again after a failure, since the serializer may change what it is given. */
    private List<Event> unchanged;
    /** One on which the serializer does not throw. */
    private Event goodEvent;
    /** An event has brought no bytes, and no flush since has either. */
    private boolean hasSilentWrite;

    private boolean isSpoiled;

    /** The arguments are the events, and others that may serve to show that the serializer works. */
    SerializedPiece(Definition definition, SerializedFile file, Input arguments, boolean mayHoldBack) {
        this.definition = definition;
        this.file = file;
        this.arguments = arguments;
        this.mayHoldBack = mayHoldBack;
    }

    /** Answers with the bytes, three flags, and the place and the exception of each event that threw. */
    void write(HoldBackTrial holdBackTrial, Output result) throws Exception {
        Input events = arguments.copy();
        int index = 0;
        for (Event event : arguments.copy().events()) {
            int before = file.size();
            Throwable thrown = file.write(event);
            if (thrown == null) {
                hasSilentWrite |= file.size() == before;
            } else {
                setAside(index, thrown);
            }
            index++;
        }
        flush();
        boolean throwsOnAll = !failures.isEmpty() && goodEvent == null;
        boolean seemsToHoldBack = hasSilentWrite || !failures.containsKey(0) && holdBackTrial.holdsBack(events);
        result.bytes(file.take()).flag(seemsToHoldBack).flag(throwsOnAll).flag(isSpoiled).number(failures.size());
        failures.forEach((place, thrown) -> result.number(place).thrown(thrown));
    }

    private void flush() throws IOException {
        int before = file.size();
        file.flush();
        hasSilentWrite &= file.size() == before;
    }

    private void setAside(int index, Throwable thrown) throws Exception {
        if (unchanged == null) {
            unchanged = arguments.events();
            goodEvent = findGoodEvent(index);
        }
        SerializedFile trial = beginTrial();
        int before = trial.size();
        if (trial.write(copy(unchanged.get(index))) == null) {
            trial.end();
            throw new IOException("write() threw, but not when it was given the same event again", thrown);
        }
        failures.put(index, thrown);
        trial.flush();
        int left = trial.size() - before;
        if (left > 0) {
            flush();
            isSpoiled |= !Arrays.equals(file.takeLast(left), trial.takeLast(left));
        }
        int length = trial.end().length;
        if (mayHoldBack || hasSilentWrite) {
            // What the event left may not come out before the end.
            isSpoiled |= length != beginTrial().end().length;
        }
    }

    /** Few serializers treat their first event as they do the others, so a good one comes first. */
    private SerializedFile beginTrial() throws Exception {
        SerializedFile trial = new SerializedFile(definition);
        Throwable thrown = goodEvent == null ? null : trial.write(copy(goodEvent));
        if (thrown != null) {
            trial.end();
            throw new IOException("write() threw on an event that it had taken before", thrown);
        }
        trial.flush();
        return trial;
    }

    private Event findGoodEvent(int firstFailure) throws Exception {
        List<Event> candidates = new ArrayList<>(unchanged.subList(Math.max(0, firstFailure - 1), unchanged.size()));
        candidates.addAll(arguments.events());
        SerializedFile trial = new SerializedFile(definition);
        Event found = null;
        for (Event candidate : candidates) {
            if (trial.write(copy(candidate)) == null) {
                found = candidate;
                break;
            }
        }
        trial.end();
        return found;
    }

    private static Event copy(Event event) {
        return EventBuilder.withBody(event.getBody().clone(), event.getHeaders());
    }
}
