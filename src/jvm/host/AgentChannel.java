package flumen.host;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.flume.ChannelException;
import org.apache.flume.Event;
import org.apache.flume.channel.BasicChannelSemantics;
import org.apache.flume.channel.BasicTransactionSemantics;

/**
 * The agent's channel, as one sink sees it. Events come in parcels, and wait here as spares until they are taken.
 * sink/java/calls.rs describes the requests. It is public for sinks that use reflection.
 */
public final class AgentChannel extends BasicChannelSemantics {
    /** Keeps a thread that outlives its sink from spinning. */
    private static final long CLOSED_PAUSE_MILLIS = 100;
    /** Some sinks sleep in process() when they find nothing, which is no hang. */
    private static final long IDLE_SLEEP_SECONDS = 60;

    /** What one thread has done since {@link #watchThisThread}. */
    static final class Activity {
        boolean hasTaken;
        boolean hasMissed;
        boolean hasRolledBack;
    }

    private final Definition definition;
    private final Runnable onTake;
    /** Its lock is held while spares go back, so that no later parcel can overtake them. */
    private final Deque<Parcel> spares = new ArrayDeque<>();

    private final ThreadLocal<Activity> activity = ThreadLocal.withInitial(Activity::new);
    /** From its begin to its close. */
    private final ThreadLocal<Taking> unclosed = new ThreadLocal<>();

    private volatile int transactionCapacity = Integer.MAX_VALUE;
    private volatile boolean isClosed;

    /** The listener runs on each thread that asks the agent for events. */
    AgentChannel(Definition definition, Runnable onTake) {
        this.definition = definition;
        this.onTake = onTake;
    }

    @Override
    protected BasicTransactionSemantics createTransaction() {
        return new Taking();
    }

    Activity watchThisThread() {
        activity.set(new Activity());
        return activity.get();
    }

    boolean hasUnclosedTransaction() {
        return unclosed.get() != null;
    }

    void giveBackSpares() {
        giveBack(new ArrayList<>());
    }

    /** From now on a transaction finds nothing, and one that insists gets an exception. It can still commit. */
    void close() {
        isClosed = true;
    }

    private void giveBack(List<Parcel.Part> taken) {
        synchronized (spares) {
            List<Parcel.Part> untaken = new ArrayList<>();
            while (!spares.isEmpty()) {
                untaken.add(spares.remove().rest());
            }
            if (!taken.isEmpty() || !untaken.isEmpty()) {
                Output request = Output.calling("giveBack");
                Parcel.write(taken, request);
                Parcel.write(untaken, request);
                try {
                    definition.callAgent(request);
                } catch (Link.Refusal stopped) {
                    // The agent has taken everything back already.
                }
            }
        }
    }

    private final class Taking extends BasicTransactionSemantics {
        private final List<Parcel.Part> taken = new ArrayList<>();
        private int count;
        private boolean hasMissed;
        private long firstTakenAt;

        @Override
        protected void doBegin() {
            unclosed.set(this);
        }

        @Override
        protected void doPut(Event event) {
            throw new ChannelException("a sink cannot put events into its channel");
        }

        @Override
        protected Event doTake() {
            if (count >= transactionCapacity) {
                throw new ChannelException("the sink takes more than " + transactionCapacity
                        + " events at once, which is the transactionCapacity of " + getName());
            }
            Event event = isClosed ? takeFromClosed() : takeSpare();
            if (event == null && !isClosed) {
                event = fetch();
            }
            if (event == null) {
                hasMissed = true;
                activity.get().hasMissed = true;
                if (!activity.get().hasTaken) {
                    Work.allowRest(IDLE_SLEEP_SECONDS);
                }
            } else {
                activity.get().hasTaken = true;
                if (count++ == 0) {
                    firstTakenAt = System.nanoTime();
                }
            }
            return event;
        }

        @Override
        protected void doCommit() {
            if (count > 0) {
                long micros = TimeUnit.NANOSECONDS.toMicros(System.nanoTime() - firstTakenAt);
                Output request = Output.calling("commit");
                Parcel.write(taken, request);
                request.flag(hasMissed).number((int) Math.min(micros, Integer.MAX_VALUE));
                try {
                    definition.callAgent(request);
                } catch (Link.Refusal refusal) {
                    throw new ChannelException("cannot commit: " + refusal.getMessage());
                }
            }
        }

        @Override
        protected void doRollback() {
            if (count > 0) {
                activity.get().hasRolledBack = true;
                giveBack(taken);
            }
        }

        @Override
        protected void doClose() {
            unclosed.remove();
        }

        private Event takeSpare() {
            synchronized (spares) {
                if (spares.isEmpty()) {
                    return null;
                }
                Event event = spares.element().takeInto(taken);
                if (spares.element().isEmpty()) {
                    spares.remove();
                }
                return event;
            }
        }

        private Event fetch() {
            onTake.run();
            Input reply;
            try {
                reply = definition.callAgent(Output.calling("take").number(count).flag(hasMissed));
            } catch (Link.Refusal stopping) {
                close();
                return null;
            }
            transactionCapacity = reply.number();
            Parcel parcel = new Parcel(reply);
            Event event = parcel.isEmpty() ? null : parcel.takeInto(taken);
            if (!parcel.isEmpty()) {
                synchronized (spares) {
                    spares.add(parcel);
                }
            }
            return event;
        }

        private Event takeFromClosed() {
            boolean wasInterrupted = Thread.interrupted();
            try {
                Thread.sleep(CLOSED_PAUSE_MILLIS);
            } catch (InterruptedException interrupted) {
                wasInterrupted = true;
            }
            if (wasInterrupted) {
                Thread.currentThread().interrupt();
            }
            if (hasMissed) {
                throw new ChannelException("the sink is being stopped");
            }
            return null;
        }
    }
}
