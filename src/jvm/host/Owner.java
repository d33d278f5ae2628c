package flumen.host;

/** The instance for which a thread works. A new thread has the owner of the thread that made it. */
final class Owner {
    static final Owner NOBODY = new Owner(0, "");

    private static final ThreadLocal<Owner> OF_THREAD = new InheritableThreadLocal<Owner>() {
        @Override
        protected Owner initialValue() {
            return NOBODY;
        }
    };

    final int instance;
    /** Its name in the agent's log, such as "sink k1". */
    final String label;

    private volatile long stoppedAt;
    private volatile int stopSeconds;
    private volatile boolean isStopped;

    Owner(int instance, String label) {
        this.instance = instance;
        this.label = label;
    }

    static Owner current() {
        return OF_THREAD.get();
    }

    void adoptThisThread() {
        OF_THREAD.set(this);
    }

    /** From now on, all of its work has to end within so many seconds. */
    void beginStop(int seconds) {
        stopSeconds = seconds;
        stoppedAt = System.nanoTime();
        isStopped = true;
    }

    boolean isStopped() {
        return isStopped;
    }

    int stopSeconds() {
        return stopSeconds;
    }

    long stoppedAt() {
        return stoppedAt;
    }
}
