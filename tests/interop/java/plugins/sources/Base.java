package sources;

import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.conf.Configurable;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractSource;

/** What the sources here share. */
abstract class Base extends AbstractSource implements Configurable {
    Context settings;

    @Override
    public void configure(Context context) {
        settings = context;
    }

    /** It begins with the source's name. */
    Event event(Object text) {
        return EventBuilder.withBody(getName() + " " + text, StandardCharsets.UTF_8);
    }

    void put(Object text) {
        getChannelProcessor().processEvent(event(text));
    }

    /** A test breaks a source by making a file of this name. */
    boolean isBroken() {
        return new File("broken/" + getName()).exists();
    }

    /** The getters of a pollable source, as an editor writes them. */
    public long getBackOffSleepIncrement() {
        return 0;
    }

    public long getMaxBackOffSleepInterval() {
        return 0;
    }

    static void nap() {
        LockSupport.parkNanos(20_000_000);
    }
}
