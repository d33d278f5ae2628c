package flumen.host;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A stretch of a plug-in's work on one thread, which is a hang if it lasts too long. hangs.rs has the limits.
 *
 * <p>Each of the agent's calls is one. A component marks those on its own threads with {@link #begin} and, in a
 * {@code finally}, {@link #end}. Waiting for the agent is not counted, and each answer starts the clock anew.
 */
final class Work {
    private static final AtomicInteger LAST_ID = new AtomicInteger();
    private static final Map<Integer, Work> UNDER_WAY = new ConcurrentHashMap<>();
    private static final ThreadLocal<Work> OF_THREAD = new ThreadLocal<>();

    private final int id = LAST_ID.incrementAndGet();
    private final Thread thread = Thread.currentThread();
    private final Owner owner = Owner.current();
    private final Work outer = OF_THREAD.get();
    private final String method;

    private long since = System.nanoTime();
    private boolean isExempt;
    private boolean isPaused;
    private boolean wasInterrupted;
    private boolean hasEnded;

    private Work(String method) {
        this.method = method;
    }

    /** The method is the plug-in's, such as "process". */
    static Work begin(String method) {
        pause();
        Work work = new Work(method);
        OF_THREAD.set(work);
        UNDER_WAY.put(work.id, work);
        return work;
    }

    void end() {
        UNDER_WAY.remove(id);
        OF_THREAD.set(outer);
        synchronized (this) {
            hasEnded = true;
            // The interrupt was meant for this work alone, unless the component is stopping.
            if (wasInterrupted && !owner.isStopped()) {
                Thread.interrupted();
            }
        }
        resume();
    }

    /** The rest of this thread's call or work may rightly block. It still has to end once its instance is stopped. */
    static void exempt() {
        Work work = current();
        if (work != null) {
            synchronized (work) {
                work.isExempt = true;
            }
        }
    }

    /** Stops this thread's clock, until {@link #resume} starts it anew. */
    static void pause() {
        setPaused(true);
    }

    static void resume() {
        setPaused(false);
    }

    /** This thread's clock starts only after so long. */
    static void allowRest(long seconds) {
        Work work = current();
        if (work != null) {
            synchronized (work) {
                work.since = System.nanoTime() + TimeUnit.SECONDS.toNanos(seconds);
            }
        }
    }

    /** For work that waits for other threads, when one of those has shown life. */
    synchronized void restartClock() {
        since = System.nanoTime();
    }

    /** Null on a thread that has none. */
    static Work current() {
        return OF_THREAD.get();
    }

    static void interrupt(int id) {
        Work work = UNDER_WAY.get(id);
        if (work != null) {
            work.interrupt();
        }
    }

    /** Once only, since a second interrupt would break the plug-in's clean-up. */
    synchronized void interrupt() {
        if (!hasEnded && !wasInterrupted) {
            wasInterrupted = true;
            thread.interrupt();
        }
    }

    /** Lists what has lasted so long, and all that a stopped instance still does. */
    static void reportLong(int millis, Output report) {
        for (Work work : UNDER_WAY.values()) {
            work.reportIfLong(millis, report);
        }
        report.flag(false);
    }

    private synchronized void reportIfLong(int millis, Output report) {
        boolean isStopped = owner.isStopped();
        int lasted = millisSince(isStopped ? owner.stoppedAt() : since);
        if (!hasEnded && (isStopped || !isExempt && !isPaused && lasted >= millis)) {
            report.flag(true).number(id).number(owner.instance).text(owner.label).text(method);
            report.flag(isStopped).number(owner.stopSeconds()).number(lasted).stack(thread.getStackTrace());
        }
    }

    private static void setPaused(boolean isPaused) {
        Work work = current();
        if (work != null) {
            synchronized (work) {
                work.isPaused = isPaused;
                work.since = System.nanoTime();
            }
        }
    }

    private static int millisSince(long nanoTime) {
        return (int) Math.min(Integer.MAX_VALUE, TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - nanoTime));
    }
}
