package sources;

import org.apache.flume.PollableSource;

/** Its read ignores an interrupt, as one from a socket does, and brings an event four seconds after that. */
public final class SlowPoll extends Base implements PollableSource {
    @Override
    public Status process() {
        put("polls");
        while (!Thread.interrupted()) {
            nap();
        }
        long end = System.currentTimeMillis() + 4000;
        while (System.currentTimeMillis() < end) {
            nap();
        }
        put("has read");
        return Status.READY;
    }
}
