package flumen.host;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Runs each of the agent's calls on a thread of its own, and knows the instances. */
final class Host implements Link.Receiver {
    /** The number to which calls go that are for no instance. */
    private static final int THE_HOST = 0;
    /** The shutdown hooks get the rest of the time that the agent allows for an exit. */
    private static final int STOP_SECONDS = 3;

    private interface Method {
        void run(Output result) throws Exception;
    }

    private final Link link;
    private final Map<Integer, Instance> instances = new ConcurrentHashMap<>();
    private final ExecutorService threads = Executors.newCachedThreadPool(work -> new Thread(work, "flumen-call"));
    /** Its parties are the exit and each stop that is under way. */
    private final Phaser stops = new Phaser(1);

    Host(Link link) {
        this.link = link;
    }

    @Override
    public void receive(Link.Call call) {
        Method method = call.instance == THE_HOST ? findOwn(call) : find(call);
        threads.execute(() -> {
            Output result = new Output();
            Throwable thrown = attempt(method, result);
            if (thrown == null) {
                call.reply(result);
            } else {
                call.fail(thrown);
            }
        });
    }

    private Method findOwn(Link.Call call) {
        switch (call.method) {
            case "hello":
                return Figures::introduce;
            case "report":
                return result -> {
                    Log.flush();
                    Figures.memory(result);
                    Work.reportLong(call.arguments.number(), result);
                };
            case "beans":
                return Figures::beans;
            case "interrupt":
                return result -> Work.interrupt(call.arguments.number());
            case "exit":
                for (int id : instances.keySet()) {
                    Method stop = stop(id, STOP_SECONDS);
                    threads.execute(() -> attempt(stop, new Output()));
                }
                return result -> exit();
            default:
                throw new IllegalArgumentException(call.method);
        }
    }

    /** Runs in the order of the calls, so a stop always finds the instance that is still being made. */
    private Method find(Link.Call call) {
        if (call.method.equals("stop")) {
            return stop(call.instance, call.arguments.number());
        }
        if (call.method.equals("create")) {
            instances.put(call.instance, new Instance(link, new Owner(call.instance, call.arguments.text())));
        }
        Instance instance = instances.get(call.instance);
        return result -> {
            if (instance == null) {
                throw new IllegalStateException("the component has been stopped");
            }
            instance.handle(call.method, call.arguments, result);
        };
    }

    private Method stop(int id, int seconds) {
        Instance instance = instances.remove(id);
        if (instance == null) {
            return result -> {};
        }
        instance.beginStop(seconds);
        stops.register();
        return result -> {
            try {
                instance.handle("stop", null, result);
            } catch (Throwable thrown) {
                // Nobody may be waiting for the answer.
                Log.write(Log.WARN, "it threw as it stopped", thrown);
                throw thrown;
            } finally {
                stops.arriveAndDeregister();
            }
        };
    }

    private void exit() throws InterruptedException {
        try {
            stops.awaitAdvanceInterruptibly(stops.arrive(), STOP_SECONDS, TimeUnit.SECONDS);
        } catch (TimeoutException late) {
            Log.write(Log.WARN, "the JVM exits while a component is still stopping", null);
        } finally {
            Log.flush();
            System.exit(0);
        }
    }

    /** What the method threw, or null. */
    private static Throwable attempt(Method method, Output result) {
        try {
            method.run(result);
            return null;
        } catch (Throwable thrown) {
            Ending.haltIfOutOfMemory(thrown);
            return thrown;
        } finally {
            Owner.NOBODY.adoptThisThread();
        }
    }
}
