package sinks;

import org.apache.flume.EventDeliveryException;
import org.apache.flume.Transaction;
import org.apache.flume.conf.BatchSizeSupported;

/** Sinks with mistakes that stop them for good in Flume, or that Flume does not show. */
public final class Broken {
    private Broken() {}

    /** Throws once with its transaction open. */
    public static final class LeavesOpen extends Lines {
        @Override
        public Status process() {
            Transaction transaction = getChannel().getTransaction();
            transaction.begin();
            copyBatch();
            transaction.commit();
            transaction.close();
            return Status.READY;
        }

        @Override
        protected void write(String lines) {
            if (isFirstTime()) {
                throw new IllegalStateException("not this time");
            }
            super.write(lines);
        }
    }

    /** Throws an Error once, with events in its hands. */
    public static final class LacksClass extends Lines {
        @Override
        public Status process() throws EventDeliveryException {
            if (isFirstTime()) {
                getChannel().getTransaction().begin();
                while (next() == null) {
                    sleep(10);
                }
                throw new NoClassDefFoundError("com/acme/Driver");
            }
            return super.process();
        }
    }

    /** Its first start fails, and that instance can never start again. */
    public static final class StartsBadly extends Lines {
        private boolean wasStarted;

        @Override
        public synchronized void start() {
            boolean isAgain = wasStarted;
            wasStarted = true;
            if (isAgain || isFirstTime()) {
                throw new IllegalStateException("there is no table");
            }
            super.start();
        }
    }

    /** Its first instance fails to connect in start, says nothing, and so can never write. */
    public static final class NeverConnects extends Lines {
        private boolean isConnected;

        @Override
        public synchronized void start() {
            isConnected = !isFirstTime();
            super.start();
        }

        @Override
        protected void write(String lines) {
            if (!isConnected) {
                throw new IllegalStateException("not connected");
            }
            super.write(lines);
        }
    }

    /** Rolls back, and tells nobody why. */
    public static final class Swallows extends Lines {
        @Override
        public Status process() {
            try {
                return super.process();
            } catch (EventDeliveryException failure) {
                return Status.BACKOFF;
            }
        }
    }

    /** Takes nothing while there is a file NAME.down. */
    public static final class BacksOff extends Lines {
        @Override
        public Status process() throws EventDeliveryException {
            return has("down") ? Status.BACKOFF : super.process();
        }
    }

    /** Tells its batch size, which may be too large. */
    public static final class Tells extends Lines implements BatchSizeSupported {
        @Override
        public long getBatchSize() {
            return batchSize;
        }
    }
}
