package flumen.host;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.apache.flume.Event;
import org.apache.flume.interceptor.Interceptor;

/** Runs an interceptor, and finds the events on which it throws. Few are written for several threads, so it has one. */
final class HostedInterceptor implements Component {
    private final Interceptor interceptor;
    private final HeldEvents held;
    /** Then each list has one event, so that none has to be given twice. */
    private boolean dropsRepeats;

    HostedInterceptor(Definition definition) throws ReflectiveOperationException {
        Interceptor.Builder builder = definition.newObject(Interceptor.Builder.class);
        builder.configure(definition.context());
        interceptor = Objects.requireNonNull(builder.build(), "build() returned null");
        held = new HeldEvents(interceptor);
    }

    @Override
    public void start() {
        interceptor.initialize();
        held.settleAll();
    }

    /** Each answer ends with a report of the events that the interceptor holds back. */
    @Override
    public synchronized void handle(String method, Input arguments, Output result) {
        boolean takesList = arguments.flag();
        if (method.equals("test")) {
            test(takesList, arguments.events().get(0), result);
        } else {
            intercept(takesList, arguments, result);
        }
        held.report(result);
    }

    @Override
    public void stop() {
        interceptor.close();
    }

    /** Answers with the events that pass, and then with the place and the exception of each that threw. */
    private void intercept(boolean takesList, Input arguments, Output result) {
        PassedEvents passed = new PassedEvents();
        Map<Integer, Throwable> failures = new TreeMap<>();
        boolean triesAllAtOnce = takesList && !dropsRepeats && arguments.copy().number() > 1;
        Throwable ofList = triesAllAtOnce ? attempt(() -> interceptAll(arguments.copy().events(), passed)) : null;
        if (!triesAllAtOnce || ofList != null) {
            // Read again, since the call that threw may have changed some events.
            int leftOutFirst = interceptEach(takesList, arguments.copy().events(), passed, failures);
            if (ofList != null && leftOutFirst > 0 && mayDropRepeats(arguments.events(), leftOutFirst, failures)) {
                for (int index = 0; index < leftOutFirst; index++) {
                    failures.put(index, new IllegalStateException("left out when its batch was tried again", ofList));
                }
            }
        }
        passed.write(result);
        result.number(failures.size());
        failures.forEach((index, thrown) -> result.number(index).thrown(thrown));
    }

    private void interceptAll(List<Event> events, PassedEvents passed) {
        List<Event> results = new ArrayList<>();
        // The interceptor may change the list that it gets.
        interceptList(new ArrayList<>(events), results);
        passed.addAll(results, events);
    }

    /** Tells how many events were left out before the first that passed or threw. */
    private int interceptEach(
            boolean takesList, List<Event> events, PassedEvents passed, Map<Integer, Throwable> failures) {
        int leftOutFirst = 0;
        for (int index = 0; index < events.size(); index++) {
            Event event = events.get(index);
            List<Event> results = new ArrayList<>();
            Throwable thrown = attempt(() -> interceptOne(takesList, event, results));
            if (thrown != null) {
                failures.put(index, thrown);
                held.settle(event);
            } else {
                for (Event result : results) {
                    passed.add(result, event, index, takesList);
                }
            }
            if (passed.isEmpty() && failures.isEmpty()) {
                leftOutFirst++;
            }
        }
        return leftOutFirst;
    }

    /**
     * An interceptor that removes duplicates has seen the events before the one that threw, and so leaves them out.
     * One that passes a later event once more is only a filter.
     */
    private boolean mayDropRepeats(List<Event> events, int firstLater, Map<Integer, Throwable> failures) {
        List<Event> passed = new ArrayList<>();
        for (int index = firstLater; index < events.size() && passed.isEmpty(); index++) {
            Event event = events.get(index);
            if (!failures.containsKey(index)) {
                attempt(() -> interceptOne(true, event, passed));
            }
        }
        dropsRepeats = passed.isEmpty();
        return dropsRepeats;
    }

    /** Repeats an event that has passed before. Answers only with earlier events that the interceptor had held back. */
    private void test(boolean takesList, Event repeated, Output result) {
        List<Event> passed = new ArrayList<>();
        held.settle(repeated);
        // It follows a throw, and what the interceptor merges with the repeated event is discarded.
        held.noteThrow();
        interceptOne(takesList, repeated, passed);
        passed.removeIf(event -> event == repeated || !(event instanceof AgentEvent || held.contains(event)));
        result.events(passed);
    }

    private void interceptList(List<Event> events, List<Event> passed) {
        for (Event event : Objects.requireNonNull(interceptor.intercept(events), "intercept(List) returned null")) {
            // Many lists are filled with whatever intercept(Event) returns, and there null leaves an event out.
            if (event != null) {
                passed.add(event);
                held.settle(event);
            }
        }
    }

    private void interceptOne(boolean takesList, Event event, List<Event> passed) {
        if (takesList) {
            interceptList(new ArrayList<>(Collections.singleton(event)), passed);
            return;
        }
        Event result = interceptor.intercept(event);
        if (result != null) {
            passed.add(result);
            held.settle(result);
        }
    }

    /** What the work threw, or null. */
    private Throwable attempt(Runnable work) {
        try {
            work.run();
            return null;
        } catch (OutOfMemoryError notTheEventsFault) {
            throw notTheEventsFault;
        } catch (Throwable thrown) {
            held.noteThrow();
            return thrown;
        }
    }
}
