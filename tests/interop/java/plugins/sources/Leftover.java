package sources;

import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flume.ChannelException;
import org.apache.flume.EventDrivenSource;

/** Leaves a thread behind, which begins to put once the next instance has started, and ignores every refusal. */
public final class Leftover extends Base implements EventDrivenSource {
    private static final AtomicInteger STARTS = new AtomicInteger();

    @Override
    public void start() {
        int own = STARTS.incrementAndGet();
        put("start " + own);
        Runnable work = () -> {
            while (STARTS.get() == own) {
                nap();
            }
            while (true) {
                try {
                    put("is left over");
                } catch (ChannelException refused) {
                    System.err.println("dropped an event");
                }
            }
        };
        new Thread(work, "leftover").start();
    }
}
