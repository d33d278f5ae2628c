package oldest;

import java.util.Collections;
import java.util.List;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.AbstractChannelSelector;

/** Sends a digit to the channel "even" or "odd". */
public final class Parity extends AbstractChannelSelector {
    @Override
    public void configure(Context context) {}

    @Override
    public List<Channel> getRequiredChannels(Event event) {
        return Collections.singletonList(getChannelNameMap().get(event.getBody()[0] % 2 == 0 ? "even" : "odd"));
    }

    @Override
    public List<Channel> getOptionalChannels(Event event) {
        return Collections.emptyList();
    }
}
