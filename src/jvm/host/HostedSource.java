package flumen.host;

import java.lang.reflect.Method;
import java.util.concurrent.CountDownLatch;
import org.apache.flume.EventDrivenSource;
import org.apache.flume.PollableSource;
import org.apache.flume.Source;
import org.apache.flume.conf.Configurables;
import org.apache.flume.source.BasicSourceSemantics;

/**
 * Starts a source, and polls it if it is pollable. Both happen on a thread of its own, and not in a call of the agent's,
 * since either may wait for input for ever.
 */
final class HostedSource implements Component {
    /** An interrupt could keep the source from acknowledging what it has just put, so it first gets this long. */
    private static final long MILLIS_BEFORE_INTERRUPT = 250;

    private static final long MILLIS_AFTER_INTERRUPT = 1500;
    /** A read from a socket ignores an interrupt, and what it brings may be gone from its server. */
    private static final long MILLIS_FOR_POLL = 6000;

    private final Source source;
    private final AgentProcessor processor;
    private final SourceReports reports;
    private final Thread thread;
    private final CountDownLatch stopping = new CountDownLatch(1);
    private volatile boolean wasStopCalled;

    HostedSource(Definition definition) throws ReflectiveOperationException {
        source = definition.newObject(Source.class);
        if (!(source instanceof PollableSource || source instanceof EventDrivenSource)) {
            throw new ClassCastException("it implements neither PollableSource nor EventDrivenSource");
        }
        source.setName(definition.name);
        Configurables.configure(source, definition.context());
        processor = new AgentProcessor(definition);
        source.setChannelProcessor(processor);
        reports = new SourceReports(definition);
        thread = SourceThreads.newThread("source-" + definition.name, reports, this::run);
    }

    @Override
    public void start() {
        thread.start();
    }

    /** The one call asks where the source's thread is. */
    @Override
    public void handle(String method, Input arguments, Output result) {
        result.stack(thread.getStackTrace());
    }

    @Override
    public void stop() throws InterruptedException {
        stopping.countDown();
        thread.join(MILLIS_BEFORE_INTERRUPT);
        thread.interrupt();
        thread.join(source instanceof PollableSource ? MILLIS_FOR_POLL : MILLIS_AFTER_INTERRUPT);
        wasStopCalled = true;
        try {
            source.stop();
        } finally {
            // A thread that waited in a read ends only now, and may still have events to put.
            thread.join(MILLIS_AFTER_INTERRUPT);
            if (thread.isAlive()) {
                Log.write(Log.WARN, "its thread has not ended, and what it puts from now on is refused", null);
            }
        }
    }

    private void run() {
        // It is never a hang, unless it outlasts a stop.
        Work work = Work.begin("its thread");
        Work.exempt();
        try {
            source.start();
            throwSwallowedFailure();
            if (wasStopCalled && !processor.takeHasPut()) {
                // The start was slow, so what it has opened was not there to be closed.
                source.stop();
                return;
            }
            reports.started();
            if (source instanceof PollableSource) {
                new Poller((PollableSource) source, processor, reports, stopping).run();
            }
        } catch (Throwable thrown) {
            reports.failed(thrown);
        } finally {
            work.end();
        }
    }

    /** Flume's own base class only logs a start that fails, and the source then stays dead. */
    private void throwSwallowedFailure() throws Exception {
        if (source instanceof BasicSourceSemantics) {
            Method getter = BasicSourceSemantics.class.getDeclaredMethod("getStartException");
            getter.setAccessible(true);
            Exception failure = (Exception) getter.invoke(source);
            if (failure != null) {
                throw failure;
            }
        }
    }
}
