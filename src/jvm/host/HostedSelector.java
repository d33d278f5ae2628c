package flumen.host;

import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import org.apache.flume.Channel;
import org.apache.flume.ChannelSelector;
import org.apache.flume.Event;

/** Asks a selector about each event of a batch. Few are written for several threads, so it has one. */
final class HostedSelector implements Component {
    private final ChannelSelector selector;
    private final List<Channel> channels;

    HostedSelector(Definition definition, Input extra) throws ReflectiveOperationException {
        channels = NamedChannel.allOf(extra.text());
        selector = definition.newObject(ChannelSelector.class);
        selector.setChannels(new ArrayList<>(channels));
        selector.configure(definition.context());
    }

    @Override
    public void start() {}

    /** Answers with the channels or the exception of each event, and then with the events, which it may have changed. */
    @Override
    public synchronized void handle(String method, Input arguments, Output result) {
        List<Event> events = new ArrayList<>();
        for (Event event : arguments.events()) {
            try {
                select(event, result);
            } catch (OutOfMemoryError notTheEventsFault) {
                throw notTheEventsFault;
            } catch (Throwable thrown) {
                result.flag(false).thrown(thrown);
            }
            events.add(AgentEvent.copyOf(event));
        }
        result.events(events);
    }

    @Override
    public void stop() {}

    /** A channel gets the event once, however often it is named. */
    private void select(Event event, Output result) {
        List<Channel> chosen = selector.getRequiredChannels(event);
        Set<Integer> required = placesOf(Objects.requireNonNull(chosen, "getRequiredChannels returned null"));
        chosen = selector.getOptionalChannels(event);
        Set<Integer> optional = chosen == null ? new TreeSet<>() : placesOf(chosen);
        optional.removeAll(required);
        result.flag(true).number(required.size());
        required.forEach(result::number);
        result.number(optional.size());
        optional.forEach(result::number);
    }

    private Set<Integer> placesOf(List<Channel> chosen) {
        Set<Integer> places = new TreeSet<>();
        for (Channel channel : chosen) {
            if (!channels.contains(channel)) {
                String name = channel == null ? "null" : channel.getName();
                throw new IllegalArgumentException("it chose " + name + ", which is no channel of the source");
            }
            places.add(((NamedChannel) channel).place);
        }
        return places;
    }
}
