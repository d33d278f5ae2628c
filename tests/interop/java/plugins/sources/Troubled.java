package sources;

import org.apache.flume.EventDeliveryException;
import org.apache.flume.PollableSource;

/** While it is broken it fails in the way that `trouble` names. Otherwise it puts one event. */
public final class Troubled extends Base implements PollableSource {
    private int failures;
    private boolean wasStarted;
    private boolean hasPut;

    @Override
    public void start() {
        if (wasStarted) {
            throw new IllegalStateException("call stop before calling start");
        }
        wasStarted = true;
        if (has("start")) {
            throw new IllegalStateException("the table is missing");
        }
        if (has("thread")) {
            Runnable work = () -> {
                throw new IllegalStateException("a private record");
            };
            new Thread(work).start();
        }
    }

    @Override
    public Status process() throws EventDeliveryException {
        if (has("delivery")) {
            if (++failures == 50) {
                put("was polled without a pause");
            }
            throw new EventDeliveryException("a private record");
        }
        if (has("error")) {
            throw new NoClassDefFoundError("a/Driver");
        }
        if (has("exit")) {
            System.exit(7);
        }
        if (!hasPut && !isBroken()) {
            hasPut = true;
            put("works");
        }
        nap();
        return null;
    }

    private boolean has(String trouble) {
        return trouble.equals(settings.getString("trouble")) && isBroken();
    }
}
