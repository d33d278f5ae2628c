package sinks;

import java.util.ArrayList;
import java.util.List;
import org.apache.flume.Event;
import org.apache.flume.EventDeliveryException;
import org.apache.flume.Transaction;

/** Sinks with odd habits, which work in Flume. */
public final class Odd {
    private Odd() {}

    /** Takes until it gets an event. */
    public static final class Insists extends Lines {
        @Override
        protected Event next() {
            Event event = null;
            while (event == null) {
                event = getChannel().take();
            }
            return event;
        }
    }

    /** Learns of an empty channel by a NullPointerException, and rolls back. */
    public static final class UsesNull extends Lines {
        @Override
        public Status process() throws EventDeliveryException {
            Transaction transaction = getChannel().getTransaction();
            transaction.begin();
            try {
                write(line(next()));
                transaction.commit();
                return Status.READY;
            } catch (RuntimeException failure) {
                transaction.rollback();
                append(getName() + ".life", "empty\n");
                throw new EventDeliveryException(failure);
            } finally {
                transaction.close();
            }
        }
    }

    /** Takes on two threads of its own, which are no daemons and are never stopped. */
    public static class OwnThreads extends Lines {
        @Override
        public synchronized void start() {
            super.start();
            new Thread(this::drain).start();
            new Thread(this::drain).start();
        }

        @Override
        public Status process() {
            return Status.BACKOFF;
        }

        private void drain() {
            while (true) {
                try {
                    super.process();
                } catch (EventDeliveryException failure) {
                    sleep(10);
                }
            }
        }
    }

    /** Leaves all to its own threads, and stays in process until it is interrupted. */
    public static final class Blocks extends OwnThreads {
        @Override
        public Status process() {
            sleep(Long.MAX_VALUE);
            return Status.BACKOFF;
        }
    }

    /** Takes one event in each call, and keeps its transaction open between them. */
    public static final class AcrossCalls extends Lines {
        private final StringBuilder lines = new StringBuilder();
        private Transaction transaction;
        private int count;

        @Override
        public Status process() {
            if (transaction == null) {
                transaction = getChannel().getTransaction();
                transaction.begin();
            }
            Event event = next();
            if (event != null) {
                lines.append(line(event));
            }
            if (event == null || ++count % batchSize == 0) {
                write(lines.toString());
                lines.setLength(0);
                transaction.commit();
                transaction.close();
                transaction = null;
            }
            return event == null ? Status.BACKOFF : Status.READY;
        }
    }

    /** Commits at once, and writes only in a later call that finds nothing. */
    public static final class FlushesWhenIdle extends Lines {
        private final List<String> unwritten = new ArrayList<>();

        @Override
        protected void write(String lines) {
            unwritten.add(lines);
        }

        @Override
        public Status process() throws EventDeliveryException {
            int before = unwritten.size();
            Status status = super.process();
            if (unwritten.size() == before) {
                unwritten.forEach(super::write);
                unwritten.clear();
            }
            return status;
        }
    }

    /** Changes each event that it takes, and fails on its first batch. */
    public static final class Scribbles extends Lines {
        @Override
        protected String line(Event event) {
            String line = event.getHeaders().put("seen", "yes") == null ? super.line(event) : "seen before\n";
            event.getBody()[0] = '?';
            return line;
        }

        @Override
        protected void write(String lines) {
            if (isFirstTime()) {
                throw new IllegalStateException("not this time");
            }
            super.write(lines);
        }
    }

    /** Stays in a write for as long as there is a file NAME.busy, and fails if it is interrupted there. */
    public static final class Busy extends Lines {
        @Override
        protected void write(String lines) {
            while (has("busy")) {
                sleep(20);
                if (Thread.currentThread().isInterrupted()) {
                    throw new IllegalStateException("interrupted");
                }
            }
            super.write(lines);
        }
    }
}
