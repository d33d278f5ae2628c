package flumen.host;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.apache.flume.Event;

/** Finds the events that an interceptor keeps in its fields for a later call. Flume's API has no way to ask. */
final class HeldEvents {
    /** Matches a type such as {@code Map<String, List<Event>>}. Other fields may be large tables, and are not read. */
    private static final Pattern NAMES_AN_EVENT = Pattern.compile("org\\.apache\\.flume\\.[\\w.]*Event\\b");

    private final Object interceptor;
    private final List<Field> fields = new ArrayList<>();
    /** Events that are not waiting, though a field may have them: many classes keep the list that they return. */
    private final Set<Event> settled = newSet();
    private List<Event> held = Collections.emptyList();
    private boolean hasThrown;

    HeldEvents(Object interceptor) {
        this.interceptor = interceptor;
        for (Class<?> type = interceptor.getClass(); type != null; type = type.getSuperclass()) {
            try {
                addFieldsOf(type);
            } catch (LinkageError | RuntimeException unreadable) {
                // A field's type may be in a jar that is absent. The class runs all the same while it does not use it.
            }
        }
    }

    private void addFieldsOf(Class<?> type) {
        for (Field field : type.getDeclaredFields()) {
            if (NAMES_AN_EVENT.matcher(field.getGenericType().getTypeName()).find()) {
                field.setAccessible(true);
                fields.add(field);
            }
        }
    }

    /** For an event that the interceptor has returned or thrown on. */
    void settle(Event event) {
        if (!fields.isEmpty()) {
            settled.add(event);
        }
    }

    /** Events that vanish are usually merged into others. After a throw they may be lost with an unfinished list. */
    void noteThrow() {
        hasThrown = true;
    }

    /** What the interceptor has before its first call is not from this source. */
    void settleAll() {
        settled.addAll(find());
    }

    /** As of the last {@link #report}. */
    boolean contains(Event event) {
        return held.stream().anyMatch(other -> other == event);
    }

    /** Writes the events that are held now, and then those that a throw has made the interceptor drop. */
    void report(Output result) {
        List<Event> dropped = new ArrayList<>(hasThrown ? held : Collections.emptyList());
        dropped.removeIf(settled::contains);
        Set<Event> inFields = newSet();
        held = new ArrayList<>();
        for (Event event : find()) {
            if (inFields.add(event) && !settled.contains(event)) {
                held.add(event);
            }
        }
        dropped.removeIf(inFields::contains);
        settled.retainAll(inFields);
        hasThrown = false;
        result.events(held).events(dropped);
    }

    private List<Event> find() {
        List<Event> found = new ArrayList<>();
        for (Field field : fields) {
            try {
                collect(field.get(interceptor), found);
            } catch (IllegalAccessException impossible) {
                throw new IllegalStateException(impossible);
            }
        }
        return found;
    }

    private static void collect(Object value, List<Event> found) {
        if (value instanceof Event) {
            found.add((Event) value);
        } else if (value instanceof Map) {
            collect(((Map<?, ?>) value).values(), found);
        } else if (value instanceof Collection) {
            collect(((Collection<?>) value).toArray(), found);
        } else if (value instanceof Object[]) {
            for (Object element : (Object[]) value) {
                collect(element, found);
            }
        }
    }

    private static Set<Event> newSet() {
        return Collections.newSetFromMap(new IdentityHashMap<>());
    }
}
