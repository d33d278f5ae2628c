package sources;

import java.io.File;
import java.nio.charset.StandardCharsets;
import org.apache.flume.Context;
import org.apache.flume.FlumeException;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractEventDrivenSource;

/** Is built on Flume's class that only logs a start which fails. */
public final class QuietFailure extends AbstractEventDrivenSource {
    @Override
    protected void doConfigure(Context context) {}

    @Override
    protected void doStart() {
        if (new File("broken/" + getName()).exists()) {
            throw new FlumeException("the broker is away");
        }
        getChannelProcessor().processEvent(EventBuilder.withBody(getName() + " works", StandardCharsets.UTF_8));
    }

    @Override
    protected void doStop() {}
}
