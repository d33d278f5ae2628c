package flumen.host;

/** The life of one component: it is created, started, called and stopped, each time at the agent's word. */
final class Instance {
    private final Link link;
    private final int id;
    private volatile Component component;
    private boolean wasStarted;
    private boolean isStopped;

    Instance(Link link, int id) {
        this.link = link;
        this.id = id;
    }

    void handle(String method, Input arguments, Output result) throws Exception {
        switch (method) {
            case "create":
                create(arguments);
                break;
            case "start":
                start();
                break;
            case "stop":
                stop();
                break;
            default:
                component.handle(method, arguments, result);
        }
    }

    private synchronized void create(Input arguments) throws Exception {
        if (!isStopped) {
            component = configure(arguments.text(), new Definition(link, id, arguments), arguments);
        }
    }

    private synchronized void start() throws Exception {
        if (!isStopped) {
            // One that fails halfway may hold something too.
            wasStarted = true;
            component.start();
        }
    }

    private synchronized void stop() throws Exception {
        isStopped = true;
        if (wasStarted) {
            component.stop();
        }
    }

    private static Component configure(String extensionPoint, Definition definition, Input extra) throws Exception {
        switch (extensionPoint) {
            case "interceptor":
                return new HostedInterceptor(definition);
            case "sink":
                return new HostedSink(definition);

            case "source":
                return new HostedSource(definition);

            default:
                throw new IllegalArgumentException(extensionPoint);
        }
    }
}
