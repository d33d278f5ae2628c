package flumen.host;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.flume.Channel;
import org.apache.flume.Event;
import org.apache.flume.Transaction;
import org.apache.flume.channel.AbstractChannel;

/** Stands for one of a source's channels, which are in the agent. It has a name, and holds no events. */
final class NamedChannel extends AbstractChannel {
    /** In the source's list of channels. */
    final int place;

    private NamedChannel(int place) {
        this.place = place;
    }

    /**
     * One for each name in a list that is separated by blanks. Flume passes the names through two hash sets, and a
     * selector that picks channels by their index depends on the order which that gives.
     */
    static List<Channel> allOf(String list) {
        List<String> names = Arrays.asList(list.trim().split("\\s+"));
        Set<String> shuffled = new HashSet<>();
        shuffled.addAll(new HashSet<>(names));
        List<Channel> channels = new ArrayList<>();
        for (String name : shuffled) {
            Channel channel = new NamedChannel(names.indexOf(name));
            channel.setName(name);
            channel.start();
            channels.add(channel);
        }
        return channels;
    }

    @Override
    public void put(Event event) {
        throw outOfReach();
    }

    @Override
    public Event take() {
        throw outOfReach();
    }

    @Override
    public Transaction getTransaction() {
        throw outOfReach();
    }

    private RuntimeException outOfReach() {
        return new UnsupportedOperationException(
                "the channel " + getName() + " is outside the JVM; only a ChannelProcessor can put events into it");
    }
}
