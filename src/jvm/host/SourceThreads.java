package flumen.host;

/** The threads of all sources, and those that they start. One that ends with an exception is a fault of its source. */
final class SourceThreads extends ThreadGroup {
    private static final SourceThreads GROUP = new SourceThreads();
    private static final ThreadLocal<SourceReports> OWNER = new InheritableThreadLocal<>();

    private SourceThreads() {
        super("sources");
    }

    static Thread newThread(String name, SourceReports reports, Runnable work) {
        Runnable owned = () -> {
            OWNER.set(reports);
            work.run();
        };
        return new Thread(GROUP, owned, name);
    }

    /** Runs on the thread that ends. */
    @Override
    public void uncaughtException(Thread thread, Throwable thrown) {
        SourceReports owner = OWNER.get();
        if (owner == null) {
            super.uncaughtException(thread, thrown);
        } else {
            owner.threadFailed(thrown);
        }
    }
}
