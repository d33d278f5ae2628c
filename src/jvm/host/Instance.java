package flumen.host;

/** The life of one component: it is created, started, called and stopped, each time at the agent's word. */
final class Instance {
    private final Link link;
    private final Owner owner;
    private volatile Component component;
    /** The call that creates or starts it, for which a stop has to wait. */
    private volatile Work preparation;

    private boolean wasStarted;
    private boolean isStopped;

    Instance(Link link, Owner owner) {
        this.link = link;
        this.owner = owner;
    }

    /** Comes before the call "stop", and says how long that may take. */
    void beginStop(int seconds) {
        owner.beginStop(seconds);
    }

    void handle(String method, Input arguments, Output result) throws Exception {
        owner.adoptThisThread();
        Work work = Work.begin(method.equals("create") ? "configure" : method);
        try {
            dispatch(method, arguments, result);
        } finally {
            work.end();
        }
    }

    private void dispatch(String method, Input arguments, Output result) throws Exception {
        switch (method) {
            case "create":
                preparation = Work.current();
                create(arguments);
                break;
            case "start":
                preparation = Work.current();
                start();
                break;
            case "stop":
                if (preparation != null) {
                    preparation.interrupt();
                }
                stop();
                break;
            default:
                component.handle(method, arguments, result);
        }
    }

    private synchronized void create(Input arguments) throws Exception {
        if (!isStopped) {
            String extensionPoint = arguments.text();
            Slf4j.startFor(extensionPoint);
            component = configure(extensionPoint, new Definition(link, owner.instance, arguments), arguments);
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

            case "serializer":
                return new HostedSerializer(definition, extra);

            case "handler":
                return new HostedHandler(definition);

            case "selector":
                return new HostedSelector(definition, extra);

            default:
                throw new IllegalArgumentException(extensionPoint);
        }
    }
}
