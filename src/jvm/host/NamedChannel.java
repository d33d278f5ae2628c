package flumen.host;

import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Channel;
import org.apache.flume.Event;
import org.apache.flume.Transaction;
import org.apache.flume.channel.AbstractChannel;

/** Stands for one of a source's channels, which are in the agent. It has a name, and holds no events. */
final class NamedChannel extends AbstractChannel {
    /** One for each name in a list that is separated by blanks. */
    static List<Channel> allOf(String names) {
        List<Channel> channels = new ArrayList<>();
        for (String name : names.trim().split("\\s+")) {
            Channel channel = new NamedChannel();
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
