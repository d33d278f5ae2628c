package sources;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.apache.flume.Channel;
import org.apache.flume.Event;
import org.apache.flume.EventDrivenSource;
import org.apache.flume.PollableSource;

/** Is of both kinds, leaves out super.start(), and then waits in process() for input that never comes. */
public final class BothKinds extends Base implements PollableSource, EventDrivenSource {
    @Override
    public void start() {}

    @Override
    public Status process() {
        List<String> names = new ArrayList<>();
        for (Channel channel : getChannelProcessor().getSelector().getAllChannels()) {
            names.add(channel.getName());
        }
        Event event = event("feeds " + names);
        event.getHeaders().put("city", settings.getString("city"));
        getChannelProcessor().processEventBatch(Collections.singletonList(event));
        getChannelProcessor().processEventBatch(Collections.emptyList());
        try {
            Thread.sleep(Long.MAX_VALUE);
        } catch (InterruptedException stopped) {
            put("was interrupted");
        }
        return Status.READY;
    }
}
