package flumen.host;

import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Sink;
import org.apache.flume.conf.Configurables;

/** Runs a sink. One thread calls process() for as long as events flow, and then asks the agent when to go on. */
final class HostedSink implements Component {
    private static final String BATCH_SIZE_SUPPORTED = "org.apache.flume.conf.BatchSizeSupported";
    /** At a stop, process() gets this long to return before it is interrupted, and as long again after that. */
    private static final long RETURN_MILLIS = 1000;

    private final Definition definition;
    private final Sink sink;
    private final AgentChannel channel;
    private final CountDownLatch runEnded = new CountDownLatch(1);
    private Thread runner;
    private boolean runnerTakes;
    private volatile Work processing;

    HostedSink(Definition definition) throws ReflectiveOperationException {
        this.definition = definition;
        channel = new AgentChannel(definition, this::noteTake);
        sink = definition.newObject(Sink.class);
        sink.setName(definition.name);
        Configurables.configure(sink, definition.context());
    }

    @Override
    public void start() {
        sink.start();
    }

    @Override
    public void handle(String method, Input arguments, Output result) throws ReflectiveOperationException {
        switch (method) {
            case "attach":
                channel.setName(arguments.text());
                channel.start();
                sink.setChannel(channel);
                result.number(batchSize());
                break;
            case "run":
                run();
                break;
            case "release":
                channel.giveBackSpares();
                break;
            default:
                throw new IllegalArgumentException(method);
        }
    }

    @Override
    public void stop() throws InterruptedException {
        channel.close();
        if (isRunning() && !runEnded.await(RETURN_MILLIS, TimeUnit.MILLISECONDS)) {
            interruptRunner();
            runEnded.await(RETURN_MILLIS, TimeUnit.MILLISECONDS);
        }
        sink.stop();
    }

    /** Zero if the sink does not tell. The interface came with Flume 1.9. */
    private int batchSize() throws ReflectiveOperationException {
        Class<?> contract;
        try {
            contract = Class.forName(BATCH_SIZE_SUPPORTED);
        } catch (ClassNotFoundException olderFlume) {
            return 0;
        }
        long size = contract.isInstance(sink) ? (Long) contract.getMethod("getBatchSize").invoke(sink) : 0;
        return (int) Math.max(0, Math.min(size, Integer.MAX_VALUE));
    }

    private void run() {
        setRunner(Thread.currentThread());
        try {
            definition.callAgent(turn("started"));
            while (true) {
                definition.callAgent(processWhileEventsFlow());
            }
        } catch (Link.Refusal stopping) {
            // That is how the agent ends the run.
        } finally {
            setRunner(null);
            runEnded.countDown();
        }
    }

    /** Returns the request for the next turn, which says how this one has ended. An Error ends the run. */
    private Output processWhileEventsFlow() {
        while (true) {
            AgentChannel.Activity activity = channel.watchThisThread();
            Sink.Status status;
            try {
                status = process();
            } catch (Exception thrown) {
                Ending.haltIfOutOfMemory(thrown);
                channel.giveBackSpares();
                if (channel.hasUnclosedTransaction()) {
                    return turn("leftOpen").thrown(thrown);
                }
                boolean foundNothing = activity.hasMissed && !activity.hasTaken;
                return foundNothing && isNullPointer(thrown) ? turn("idle") : turn("threw").thrown(thrown);
            }
            if (!activity.hasTaken || activity.hasRolledBack) {
                return turn("idle");
            }
            if (status == Sink.Status.BACKOFF) {
                return turn(activity.hasMissed ? "idle" : "rests");
            }
        }
    }

    private Sink.Status process() throws EventDeliveryException {
        processing = Work.begin("process");
        try {
            return sink.process();
        } finally {
            processing.end();
        }
    }

    /** A process() that leaves all taking to other threads may block for as long as those are at work. */
    private synchronized void noteTake() {
        runnerTakes |= Thread.currentThread() == runner;
        if (!runnerTakes && processing != null) {
            processing.restartClock();
        }
    }

    /** Many a sink learns that the channel is empty by using the null that it has taken. */
    private static boolean isNullPointer(Exception thrown) {
        return thrown instanceof NullPointerException || thrown.getCause() instanceof NullPointerException;
    }

    private static Output turn(String ending) {
        return Output.calling("turn").text(ending);
    }

    private synchronized void setRunner(Thread thread) {
        runner = thread;
    }

    private synchronized boolean isRunning() {
        return runner != null;
    }

    /** Under the lock, since the thread serves other calls once the run has ended. */
    private synchronized void interruptRunner() {
        if (runner != null) {
            runner.interrupt();
        }
    }
}
