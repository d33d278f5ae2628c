package flumen.host;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** Runs each of the agent's calls on a thread of its own, and knows the instances. */
final class Host implements Link.Receiver {
    private interface Method {
        void run(Output result) throws Exception;
    }

    private final Link link;
    private final Map<Integer, Instance> instances = new ConcurrentHashMap<>();
    private final ExecutorService threads = Executors.newCachedThreadPool(work -> new Thread(work, "flumen-call"));

    Host(Link link) {
        this.link = link;
    }

    @Override
    public void receive(Link.Call call) {
        Method method = find(call);
        threads.execute(() -> {
            try {
                Output result = new Output();
                method.run(result);
                call.reply(result);
            } catch (Throwable thrown) {
                call.fail(thrown);
            }
        });
    }

    /** Runs in the order of the calls, so a stop always finds the instance that is still being made. */
    private Method find(Link.Call call) {
        if (call.method.equals("hello")) {
            return result -> result.text(System.getProperty("java.version"));
        }
        if (call.method.equals("create")) {
            instances.put(call.instance, new Instance(link, call.instance));
        }
        Instance instance = call.method.equals("stop") ? instances.remove(call.instance) : instances.get(call.instance);
        return result -> instance.handle(call.method, call.arguments, result);
    }
}
