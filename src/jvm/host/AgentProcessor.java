package flumen.host;

import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.flume.ChannelException;
import org.apache.flume.ChannelSelector;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.ChannelProcessor;
import org.apache.flume.channel.ReplicatingChannelSelector;

/**
 * A source's way out. The agent runs the interceptors and the selector, and answers once the events are stored. It
 * waits for room, since many sources drop the events on a ChannelException, or die of it.
 */
final class AgentProcessor extends ChannelProcessor {
    private final Definition definition;
    private final ThreadLocal<Boolean> wasRefused = ThreadLocal.withInitial(() -> false);
    private volatile boolean hasPut;

    AgentProcessor(Definition definition) {
        super(allChannelsOf(definition));
        this.definition = definition;
    }

    @Override
    public void processEvent(Event event) {
        put(false, Collections.singletonList(event));
    }

    @Override
    public void processEventBatch(List<Event> events) {
        if (!events.isEmpty()) {
            put(true, events);
        }
    }

    /** The agent has the interceptors, so none is made here. */
    @Override
    public void configure(Context context) {}

    /** Whether the source has put anything since the last time that this was asked. */
    boolean takeHasPut() {
        boolean answer = hasPut;
        hasPut = false;
        return answer;
    }

    private void put(boolean isList, List<Event> events) {
        hasPut = true;
        boolean isStored;
        try {
            isStored = definition.callAgent(Output.calling("put").flag(isList).events(events)).flag();
        } catch (Link.Refusal stopped) {
            throw refuse(stopped);
        }
        if (!isStored) {
            throw new ChannelException("a channel of " + definition.name + " could not store the events");
        }
    }

    /** A thread that outlives its source is told once. If it comes back it would only take input and drop it. */
    private ChannelException refuse(Link.Refusal cause) {
        String thread = "the thread " + Thread.currentThread().getName();
        if (wasRefused.get()) {
            Log.write(Log.WARN, thread + " goes on after the source has stopped, and is halted", null);
            while (true) {
                // An interrupt would end each park at once.
                Thread.interrupted();
                LockSupport.park(this);
            }
        }
        wasRefused.set(true);
        Log.write(Log.WARN, thread + " has its events refused: " + cause.getMessage(), null);
        return new ChannelException(cause.getMessage());
    }

    /** For a source that asks which channels it feeds. */
    private static ChannelSelector allChannelsOf(Definition definition) {
        ChannelSelector selector = new ReplicatingChannelSelector();
        selector.setChannels(NamedChannel.allOf(definition.context().getString("channels", "")));
        selector.configure(new Context());
        return selector;
    }
}
