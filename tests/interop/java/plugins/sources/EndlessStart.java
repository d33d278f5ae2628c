package sources;

import java.util.concurrent.Semaphore;
import org.apache.flume.EventDrivenSource;

/** Does its work in start(), which only returns after stop(). */
public final class EndlessStart extends Base implements EventDrivenSource {
    private final Semaphore stopped = new Semaphore(0);

    @Override
    public void start() {
        put("is in start");
        stopped.acquireUninterruptibly();
        put("leaves start");
    }

    @Override
    public void stop() {
        stopped.release();
    }
}
