package selectors;

import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import org.apache.flume.Channel;
import org.apache.flume.Context;
import org.apache.flume.Event;
import org.apache.flume.channel.AbstractChannelSelector;

/**
 * Goes by an event's first word. That is a channel's name, an index among all channels, or `nowhere`. The channel that
 * `policy` names is optional for all others. It throws on every event while there is a file `broken`.
 */
public final class ByWord extends AbstractChannelSelector {
    private List<Channel> optional;

    @Override
    public void configure(Context context) {
        optional = getChannelListFromNames(context.getString("policy"), getChannelNameMap());
    }

    @Override
    public List<Channel> getRequiredChannels(Event event) {
        if (new File("broken").exists()) {
            throw new IllegalStateException("the table is away");
        }
        String word = firstWord(event);
        while (word.equals("hang")) {
            System.out.println("it hangs");
            LockSupport.parkNanos(Long.MAX_VALUE);
        }
        event.getHeaders().put("word", word);
        if (word.equals("nowhere")) {
            return Collections.emptyList();
        }
        if (word.matches("[0-9]+")) {
            return Collections.singletonList(getAllChannels().get(Integer.parseInt(word)));
        }
        String name = new File("mended").exists() ? "north" : word;
        return Collections.singletonList(getChannelNameMap().get(name));
    }

    @Override
    public List<Channel> getOptionalChannels(Event event) {
        return firstWord(event).matches("[0-9]+|nowhere") ? Collections.emptyList() : optional;
    }

    private static String firstWord(Event event) {
        return new String(event.getBody(), StandardCharsets.UTF_8).split(" ")[0];
    }
}
