package oldest;

import org.apache.flume.PollableSource;
import org.apache.flume.event.EventBuilder;
import org.apache.flume.source.AbstractSource;

/** Gives four digits, one at each poll. */
public final class Polled extends AbstractSource implements PollableSource {
    private byte digit = '0';

    @Override
    public Status process() {
        if (digit == '4') {
            return Status.BACKOFF;
        }
        getChannelProcessor().processEvent(EventBuilder.withBody(new byte[] {digit}));
        digit++;
        return Status.READY;
    }
}
