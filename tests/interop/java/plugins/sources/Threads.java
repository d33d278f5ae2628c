package sources;

import org.apache.flume.EventDrivenSource;

/** Puts from many threads at once, and also as it starts and as it stops. */
public final class Threads extends Base implements EventDrivenSource {
    @Override
    public void start() {
        put("starts");
        for (int index = 0; index < 8; index++) {
            int first = index * 50;
            Runnable work = () -> {
                for (int number = first; number < first + 50; number++) {
                    put(number);
                }
            };
            new Thread(work).start();
        }
        super.start();
    }

    @Override
    public void stop() {
        put("stops");
        super.stop();
    }
}
