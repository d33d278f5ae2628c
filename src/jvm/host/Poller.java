package flumen.host;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.PollableSource;

/** Calls a source's process() again and again, with Flume's pauses, but never spins on one that fails or is idle. */
final class Poller {
    /** What Flume 1.6 uses for every source, in milliseconds. */
    private static final long DEFAULT_INCREMENT = 1000;

    private static final long DEFAULT_LONGEST_PAUSE = 5000;

    /** Short, since some sources throw once for each bad record. */
    private static final long FIRST_PAUSE_AFTER_FAILURE = 1;

    private final PollableSource source;
    private final AgentProcessor processor;
    private final SourceReports reports;
    private final CountDownLatch stopping;
    private long backOffs;
    /** Zero unless the last call threw. */
    private long pauseAfterFailure;

    Poller(PollableSource source, AgentProcessor processor, SourceReports reports, CountDownLatch stopping) {
        this.source = source;
        this.processor = processor;
        this.reports = reports;
        this.stopping = stopping;
    }

    /** Returns at a stop. An Error ends it too. */
    void run() {
        while (stopping.getCount() > 0) {
            long pause;
            try {
                pause = afterReturn(source.process());
            } catch (Exception thrown) {
                pause = afterFailure(thrown);
            }
            if (pause > 0) {
                sleep(pause);
            }
        }
    }

    /** Many sources return null where they have nothing to say, and many have getters that give 0. */
    private long afterReturn(PollableSource.Status status) {
        if (pauseAfterFailure > 0) {
            pauseAfterFailure = 0;
            reports.works();
        }
        boolean hasPut = processor.takeHasPut();
        if (status == PollableSource.Status.READY) {
            backOffs = 0;
            return 0;
        }
        backOffs++;
        long pause = Math.min(backOffs * ask("getBackOffSleepIncrement", DEFAULT_INCREMENT), longestPause());
        return hasPut ? pause : Math.max(pause, 1);
    }

    private long afterFailure(Exception thrown) {
        if (stopping.getCount() == 0) {
            return 0;
        }
        boolean isFirst = processor.takeHasPut() || pauseAfterFailure == 0;
        pauseAfterFailure =
                isFirst ? FIRST_PAUSE_AFTER_FAILURE : Math.min(2 * pauseAfterFailure, DEFAULT_LONGEST_PAUSE);
        long pause = Math.max(pauseAfterFailure, thrown instanceof EventDeliveryException ? 0 : longestPause());
        reports.pollFailed(thrown, pause);
        return pause;
    }

    private long longestPause() {
        return ask("getMaxBackOffSleepInterval", DEFAULT_LONGEST_PAUSE);
    }

    /** The getters came with Flume 1.7. A source that was built before lacks them, whatever it runs on. */
    private long ask(String getter, long otherwise) {
        try {
            return (Long) PollableSource.class.getMethod(getter).invoke(source);
        } catch (ReflectiveOperationException | AbstractMethodError lacking) {
            return otherwise;
        }
    }

    private void sleep(long millis) {
        try {
            stopping.await(millis, TimeUnit.MILLISECONDS);
        } catch (InterruptedException byTheSource) {
            // A stop shows in the latch.
        }
    }
}
